// perf delivers in bursts, so the live views go by the second in which each sample was taken.
#pragma once

#include <map>

#include "decode/model/batch.hpp"
#include "sinks/analysis/profile.hpp"

namespace tracepipe {

inline constexpr Time kLiveQuantum = std::chrono::seconds(1);
inline constexpr Time kRecent = std::chrono::seconds(5);

[[nodiscard]] constexpr Time second_of(Time time) { return time - (time % kLiveQuantum); }
// Whether `second` is among the last few, which end with that of `newest`.
[[nodiscard]] constexpr bool is_recent(Time second, Time newest) {
  return second + kRecent > second_of(newest);
}

[[nodiscard]] constexpr Grouping by_second(Grouping grouping) {
  grouping.time_quantum = kLiveQuantum;
  return grouping;
}

struct SecondTotals {
  Measures measures;  // The plain counts only.
  std::uint64_t gaps = 0;
  std::uint64_t lost_records = 0;
  double input_bytes = 0;
};

// The totals of each second in the last minutes.
class Seconds {
 public:
  static constexpr Time kKept = std::chrono::minutes(5);

  void add(const Profile& by_second);
  void add(const Gap& gap);
  void add(const Seconds& other);
  // Bytes have no times, so they are shared out as the samples are.
  void spread_input(std::uint64_t bytes);

  [[nodiscard]] SecondTotals& at(Time time);
  [[nodiscard]] const std::map<Time, SecondTotals>& all() const { return totals_; }

 private:
  std::map<Time, SecondTotals> totals_;
};

}  // namespace tracepipe
