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
  struct Head {
    Time time;
    std::uint64_t arrival;
    std::shared_ptr<Lane> lane;
  };

  void push_head(std::shared_ptr<Lane> lane);
  void release_one_stretch(Time until);
  template <class Item>
  Span stretch_of(const std::vector<Item>& items, const Entry& entry, Time until);

  Output output_;
  std::map<Cpu, std::shared_ptr<Lane>> lanes_;
  std::vector<Head> heads_;  // A heap, with one for each lane that holds something.
  std::uint64_t arrivals_ = 0;
  Time released_ = kNoTime;
  std::size_t memory_ = 0;
  std::uint64_t late_samples_ = 0;
};

}  // namespace tracepipe
