#include "sinks/analysis/calls/call_costs.hpp"

#include <bit>

namespace tracepipe {
namespace {

constexpr unsigned kExactBits = 7;
constexpr std::uint64_t kPerOctave = std::uint64_t{1} << (kExactBits - 1);

std::uint16_t bucket_of(std::uint64_t value) {
  const unsigned shift = std::max(static_cast<unsigned>(std::bit_width(value)), kExactBits) - kExactBits;
  return static_cast<std::uint16_t>((shift * kPerOctave) + (value >> shift));
}

std::uint64_t middle_of(std::uint64_t bucket) {
  const std::uint64_t shift = std::max(bucket / kPerOctave, std::uint64_t{1}) - 1;
  return ((bucket - (shift * kPerOctave)) << shift) + ((std::uint64_t{1} << shift) / 2);
}

}  // namespace

void Distribution::add(std::uint64_t value) {
  buckets_.add(bucket_of(value));
  ++count_;
  sum_ += value;
  least_ = std::min(least_, value);
  largest_ = std::max(largest_, value);
}

Distribution& Distribution::operator+=(const Distribution& other) {
  buckets_ += other.buckets_;
  count_ += other.count_;
  sum_ += other.sum_;
  least_ = std::min(least_, other.least_);
  largest_ = std::max(largest_, other.largest_);
  return *this;
}

std::uint64_t Distribution::percentile(unsigned percent) const {
  const std::uint64_t rank = ((count_ * percent) + 99) / 100;
  if (rank == count_) return largest_;
  std::uint64_t below = 0;
  for (const SparseCounts::Entry& entry : buckets_.entries()) {
    below += entry.count;
    if (below >= rank) return std::clamp(middle_of(entry.key), least_, largest_);
  }
  return largest_;
}

std::vector<Distribution::Bar> Distribution::bars() const {
  std::vector<Bar> bars;
  for (const SparseCounts::Entry& entry : buckets_.entries()) {
    const std::uint64_t from = std::bit_floor(middle_of(entry.key));
    while (bars.empty() || bars.back().from != from) {
      const std::uint64_t next = bars.empty() ? from : bars.back().to;
      bars.push_back({next, std::max(2 * next, std::uint64_t{1}), 0});
    }
    bars.back().count += entry.count;
  }
  return bars;
}

void CallCosts::add(const Cost& cost, CallEnd end, CallMeasure best) {
  ++calls;
  if (!is_complete(end)) {
    ++(end == CallEnd::gap ? with_gap : unfinished);
    return;
  }
  for (std::uint8_t measure = 0; measure <= raw(best); ++measure)
    by_measure[measure].add(measured(cost, CallMeasure{measure}));
}

}  // namespace tracepipe
