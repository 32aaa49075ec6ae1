#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/quoting.hpp"
#include "decode/model/trigger.hpp"
#include "sinks/analysis/history/summary.hpp"

namespace tracepipe {

// Samples, gaps and triggers over time, in bounded memory: bars get wider as there come to be too many.
class Timeline {
 public:
  explicit Timeline(Time least_width) : width_(std::max(least_width, Time{100})) {}

  // Another recording starts, with a clock of its own.
  void begin();
  void anchor(const ClockAnchor& anchor);

  void add_samples(Time time, std::uint64_t samples) {
    if (time != kNoTime) bar_at(time).samples += samples;
  }
  // They are shared out evenly.
  void add_samples(Time from, Time to, std::uint64_t samples);
  void add_gap(Time time);
  void add_trigger(const Trigger& trigger);
  // Its profile must tell the steps apart.
  void add(const Summary& summary);

  // The members of page/types.js's `Timeline`.
  void add_to(JsonList& answer);

 private:
  using Offset = std::optional<std::int64_t>;  // From perf's clock to the wall clock.

  struct Bar {
    Time from{};
    Time to{};
    Offset offset;
    std::uint64_t samples = 0;
    std::uint64_t gaps = 0;
  };
  struct Stretch {
    Time first = kEndOfTime;
    Time last{};
    Offset first_offset;
    Offset offset;
  };
  struct Marked {
    Trigger trigger;
    std::size_t stretch = 0;
    Offset offset;
  };

  Bar& bar_at(Time time) {
    Stretch& stretch = stretches_.back();
    stretch.first = std::min(stretch.first, time);
    stretch.last = std::max(stretch.last, time);
    return latest_ != nullptr && time - latest_->from < width_ ? *latest_ : find_bar(time);
  }
  Bar& find_bar(Time time);
  void widen();
  void join_steps();

  Time width_;
  std::vector<Stretch> stretches_;                    // One for each recording.
  std::map<std::pair<std::size_t, Time>, Bar> bars_;  // By stretch and start.
  Bar* latest_ = nullptr;
  std::vector<Bar> steps_;
  std::vector<Marked> triggers_;
  std::uint64_t triggers_left_out_ = 0;
};

}  // namespace tracepipe
