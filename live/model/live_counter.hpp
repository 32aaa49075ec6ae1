#pragma once

#include <optional>

#include "live/model/rolling_profile.hpp"
#include "sinks/analysis/aggregator.hpp"

namespace tracepipe {

// What is counted in one pass: see Aggregator.
struct LiveGroupings {
  Grouping profile;
  std::optional<Grouping> details;
};

// A stretch of the input, counted by_second().
struct Counted {
  ProfilePtr profile;  // Never null.
  ProfilePtr details;  // Null unless they were asked for.
  std::vector<TimedBlocks> blocks;
  Seconds seconds;

  [[nodiscard]] std::size_t memory() const;
};

// Counts for a viewer, on a worker or on the thread that runs the sinks.
class LiveCounter {
 public:
  // `bytes` is what a viewer has for each profile.
  LiveCounter(const LiveGroupings& groupings, std::size_t bytes);

  [[nodiscard]] bool needs_time_order() const { return counts_.needs_time_order(); }
  // A run counts in the second in which it starts.
  [[nodiscard]] bool takes_marks() const { return !needs_time_order(); }

  void begin() { counts_.begin(); }
  void consume(const Batch& batch, const Span& span);
  [[nodiscard]] bool empty() const { return empty_; }
  [[nodiscard]] std::size_t size() const { return counts_.size(); }
  // Whether it is time to take(), if this many counters share the memory.
  [[nodiscard]] bool is_full(std::size_t counters) const;
  [[nodiscard]] Counted take();

 private:
  Aggregator counts_;
  std::size_t bytes_;
  std::size_t profiles_;
  Seconds seconds_;
  bool empty_ = true;
};

// Keeps what has been counted in bounded memory, however long the viewer takes to ask.
class Backlog {
 public:
  Backlog(const LiveGroupings& groupings, std::size_t bytes);

  void add(Counted counted);
  [[nodiscard]] bool empty() const { return !newest_; }
  // What it holds was counted on the clock of an earlier recording.
  void forget_times();
  // It must not be empty.
  [[nodiscard]] Counted take();

 private:
  std::size_t bytes_;
  std::optional<Counted> newest_;  // Mostly there is no other, and then it is passed on as it is.
  ProfileSum earlier_;
  ProfileSum earlier_details_;
  BlockHoard blocks_;
};

}  // namespace tracepipe
