#include "live/model/seconds.hpp"

namespace tracepipe {
namespace {

void add_plain_counts(Measures& sum, const Measures& part) {
  for (std::size_t index = 0; index < kMeasures; ++index) sum.counts[index] += part.counts[index];
}

}  // namespace

SecondTotals& Seconds::at(Time time) {
  if (!totals_.empty())
    totals_.erase(totals_.begin(), totals_.lower_bound(minus(totals_.rbegin()->first, kKept)));
  return totals_[second_of(time)];
}

void Seconds::add(const Profile& by_second) {
  if (by_second.last_time == kNoTime) return;
  for (const Row& row : by_second.rows) {
    const Time second = by_second[row.key.context].time;
    if (second + kKept >= second_of(by_second.last_time)) add_plain_counts(at(second).measures, row.measures);
  }
}

void Seconds::add(const Gap& gap) {
  if (gap.time == kNoTime && totals_.empty()) return;
  SecondTotals& totals = at(gap.time == kNoTime ? totals_.rbegin()->first : gap.time);
  ++totals.gaps;
  if (gap.cause == GapCause::lost_records) totals.lost_records += gap.amount;
}

void Seconds::add(const Seconds& other) {
  for (const auto& [second, part] : other.totals_) {
    SecondTotals& sum = at(second);
    add_plain_counts(sum.measures, part.measures);
    sum.gaps += part.gaps;
    sum.lost_records += part.lost_records;
    sum.input_bytes += part.input_bytes;
  }
}

void Seconds::spread_input(std::uint64_t bytes) {
  const auto weight = [](const SecondTotals& totals) {
    return static_cast<double>(totals.measures[Measure::samples] + 1);
  };
  double whole = 0;
  for (const auto& [second, totals] : totals_) whole += weight(totals);
  for (auto& [second, totals] : totals_)
    totals.input_bytes += static_cast<double>(bytes) * weight(totals) / whole;
}

}  // namespace tracepipe
