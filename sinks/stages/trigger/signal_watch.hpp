#pragma once

#include <optional>

#include "ingest/recording.hpp"

namespace tracepipe {

// Catches SIGUSR2 from its construction on, and dates it on the recording's clock. A handler that was there
// before, as that of `record --snapshot`, is still called.
class SignalWatch {
 public:
  SignalWatch();

  void begin(const Recording& recording);
  void anchor(const ClockAnchor& anchor) { anchor_ = anchor; }

  // The time of a signal that has come since the last call. `newest` is the newest time read.
  [[nodiscard]] std::optional<Time> take(Time newest);

 private:
  std::uint64_t seen_;
  bool is_recording_here_ = false;
  std::optional<ClockAnchor> anchor_;
};

}  // namespace tracepipe
