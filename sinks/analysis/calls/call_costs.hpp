// How long calls took, in bounded memory.
#pragma once

#include "sinks/analysis/measures.hpp"
#include "sinks/stages/calls/call_tracker.hpp"

namespace tracepipe {

// What "slow" goes by: the best that the trace has.
enum class CallMeasure : std::uint8_t { time, cycles, instructions };

[[nodiscard]] inline CallMeasure best_measure(const CallTracker& tracker) {
  if (tracker.has_timestamps()) return CallMeasure::time;
  return tracker.has_cycles() ? CallMeasure::cycles : CallMeasure::instructions;
}

[[nodiscard]] inline std::uint64_t measured(const Cost& cost, CallMeasure measure) {
  if (measure == CallMeasure::time) return cost.duration.count();
  return measure == CallMeasure::cycles ? cost.cycles : cost.instructions;
}

// Values up to 128 are counted exactly, and larger ones in buckets that are 1/64 of their size wide.
class Distribution {
 public:
  // From `from` up to, but without, `to`.
  struct Bar {
    std::uint64_t from;
    std::uint64_t to;
    std::uint64_t count;
  };

  void add(std::uint64_t value);
  Distribution& operator+=(const Distribution& other);

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::uint64_t sum() const { return sum_; }
  [[nodiscard]] std::uint64_t largest() const { return largest_; }
  // The value that `percent` of all do not exceed, to within 0.8%. Only if there are any.
  [[nodiscard]] std::uint64_t percentile(unsigned percent) const;
  // A bar for each power of two, from the least value to the largest.
  [[nodiscard]] std::vector<Bar> bars() const;

 private:
  SparseCounts buckets_;
  std::uint64_t count_ = 0;
  std::uint64_t sum_ = 0;
  std::uint64_t least_ = ~std::uint64_t{0};
  std::uint64_t largest_ = 0;
};

// Of one function.
struct CallCosts {
  std::array<Distribution, 3> by_measure;  // Of the complete calls. Once time is known, only that is kept up.
  std::uint64_t calls = 0;
  std::uint64_t with_gap = 0;
  std::uint64_t unfinished = 0;

  void add(const Cost& cost, CallEnd end, CallMeasure best);
};

}  // namespace tracepipe
