// The flight recorder: only the trace around a call, a slow call, a fault or a signal is passed on.
#pragma once

#include <memory>

#include "decode/model/sink.hpp"
#include "sinks/stages/trigger/trigger_options.hpp"

namespace tracepipe {

struct TriggerSetup {
  std::size_t memory = 0;            // For the look-back.
  std::chrono::nanoseconds flush{};  // How often the next sink is flushed.
  bool reports = true;               // Of several stages with the same options, one is to count and to warn.
};

// With a rule for it, SIGUSR2 is caught from here on.
[[nodiscard]] std::unique_ptr<Sink> triggered(const TriggerOptions& options, const TriggerSetup& setup,
                                              std::unique_ptr<Sink> next);

}  // namespace tracepipe
