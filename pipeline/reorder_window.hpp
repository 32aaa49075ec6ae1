// Merges the CPUs' samples by time.
//
// Each CPU's trace is a lane whose own order is never changed, and so is each batch of ordinary
// samples. Only the lanes' heads are compared, and whole stretches of one lane leave at a time:
//
//   CPU 0:  1 2 3 . . 6 7          release(6) gives  [1 2 3] [4 5] [6]
//   CPU 1:  . . . 4 5 . . 8
//
// A sample that is older than one already released leaves at once, marked late.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "decode/batch.hpp"

namespace tracepipe {

class ReorderWindow {
 public:
  using Output = std::function<void(const Batch&, const Span&)>;

  explicit ReorderWindow(Output output) : output_(std::move(output)) {}

  // A time above `ceiling` is damage, and is kept from holding up its lane or making all others late.
  void add(std::unique_ptr<Batch> batch, std::size_t memory, Time ceiling = kEndOfTime);

  void release(Time until);
  // Releases the oldest samples until what is held fits.
  void shrink_to(std::size_t memory);
  // Releases all, and forgets the time: the next stream's clock may start afresh.
  void restart();

  [[nodiscard]] bool empty() const { return heads_.empty(); }
  // The time of what would leave next. Only if not empty().
  [[nodiscard]] Time next_time() const { return heads_.front().time; }
  [[nodiscard]] Time released_until() const { return released_; }
  [[nodiscard]] std::size_t memory() const { return memory_; }
  [[nodiscard]] std::uint64_t late_samples() const { return late_samples_; }

 private:
  struct Held {
    std::unique_ptr<Batch> batch;
    std::size_t memory;
    Time ceiling;
  };
  struct Entry {
    std::shared_ptr<Held> held;
    Span span;
    std::uint64_t arrival;
  };
  using Lane = std::deque<Entry>;
  using LaneId = std::int64_t;  // A CPU, or below kNoCpu a batch's own lane.
  using Lanes = std::map<LaneId, Lane>;
  struct Head {
    Time time;
    std::uint64_t arrival;
    Lanes::value_type* lane;

    [[nodiscard]] bool precedes(const Head& other) const {
      return time < other.time || (time == other.time && arrival < other.arrival);
    }
  };

  [[nodiscard]] static Head head_of(Lanes::value_type& lane);
  void replace_first_head(Head head);
  void release_one_stretch(Time until);
  template <class Item>
  Time release_from(const std::vector<Item>& items, Entry& entry, Time until);

  Output output_;
  Lanes lanes_;
  LaneId last_own_lane_ = raw(kNoCpu);
  std::vector<Head> heads_;  // A heap, with one for each lane that holds something.
  std::uint64_t arrivals_ = 0;
  Time released_ = kNoTime;
  std::size_t memory_ = 0;
  std::uint64_t late_samples_ = 0;
};

}  // namespace tracepipe
