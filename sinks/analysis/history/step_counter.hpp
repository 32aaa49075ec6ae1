// Counts items by steps of time. Each worker has a counter, and the summariser adds up their parts.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "decode/model/sink.hpp"
#include "sinks/analysis/aggregator.hpp"
#include "sinks/analysis/history/summary.hpp"

namespace tracepipe {

// How long a step waits for the samples of other CPUs.
inline constexpr Time kStepGrace = std::chrono::seconds(2);

// Steps are written in this order.
struct StepKey {
  static constexpr std::uint32_t kTimeless = 0;

  std::uint32_t setting = kTimeless;  // Rises each time that the steps move with the wall clock.
  Time from{};
  Time to{};

  auto operator<=>(const StepKey&) const = default;
};

// Where the steps of one run of perf begin, and which of them are over. Any thread may use it.
class StepGrid {
 public:
  explicit StepGrid(Time length) : length_(length) {}

  [[nodiscard]] Time length() const { return length_; }
  void note(const ClockAnchor& anchor);
  [[nodiscard]] std::uint32_t setting() const { return setting_; }
  [[nodiscard]] StepKey around(Time time) const;
  // For a setting from before the first anchor, that anchor's.
  [[nodiscard]] std::optional<std::int64_t> wall_offset(std::uint32_t setting) const;

  std::atomic<Time> passed{};  // The summariser waits for the steps that end by then.

 private:
  const Time length_;
  mutable std::mutex mutex_;
  std::atomic<std::uint32_t> setting_ = 1;
  std::map<std::uint32_t, std::int64_t> offsets_;  // By setting, for the last few.
  Time anchored_at_{};
};

struct StepPart {
  StepKey key;
  StepSummary counts;  // Without its times.
};

// What a counter has to tell since it was last asked.
struct StepProgress {
  std::vector<StepPart> parts;
  std::vector<StepKey> open;  // It still has counts for these.
  Time newest = kNoTime;
};

class StepCounter {
 public:
  StepCounter(std::shared_ptr<StepGrid> grid, const Grouping& grouping, std::size_t most_memory)
      : grid_(std::move(grid)), grouping_(grouping), most_memory_(most_memory) {}

  void consume(const Batch& batch, const Span& span);
  [[nodiscard]] bool has_parts() const { return !parts_.empty(); }
  [[nodiscard]] StepProgress hand_over(Pause pause);

 private:
  using Clock = std::chrono::steady_clock;

  struct Open {
    Aggregator counts;
    bool late = false;
    Clock::time_point opened = Clock::now();
    std::uint64_t deferred = 0;
    std::uint64_t lost_records = 0;
    std::uint64_t lost_samples = 0;
  };
  using Steps = std::map<StepKey, Open>;

  template <class Item>
  void split(const Batch& batch, const Span& span, const std::vector<Item>& items);
  void count(const Batch& batch, const Span& span);
  void close_if_full();
  void enter_step_of(Time time);
  Steps::iterator close(Steps::iterator step);

  std::shared_ptr<StepGrid> grid_;
  Grouping grouping_;
  std::size_t most_memory_;  // Of one step.
  Steps open_;
  Steps::value_type* current_ = nullptr;
  std::optional<Aggregator> spare_;
  std::vector<StepPart> parts_;
  Time newest_ = kNoTime;
  bool closed_in_stripe_ = false;
};

}  // namespace tracepipe
