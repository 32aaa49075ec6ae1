#include "sinks/analysis/spe_rows.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tracepipe {

SpeRows::Lists& SpeRows::lists_of(std::uint32_t row) {
  if (row >= lists_.size()) lists_.resize(std::size_t{row} + 256);
  return lists_[row];
}

void SpeRows::add(std::uint32_t row, const SpeCounts& counts) {
  const std::uint32_t next =
      std::exchange(lists_of(row).waiting, static_cast<std::uint32_t>(waiting_.size()));
  Waiting& waiting = waiting_.emplace_back();
  waiting.next = next;
  store16(waiting.counts.data(), counts.counted);
  std::ranges::copy(counts.latencies, &waiting.counts[sizeof(Vector16)]);
}

void SpeRows::add_single(std::uint32_t row, std::uint16_t value, bool is_source) {
  singles_.push_back(
      {value, is_source, std::exchange(lists_of(row).singles, static_cast<std::uint32_t>(singles_.size()))});
}

void SpeRows::add_latency(std::uint32_t row, std::uint16_t cycles) { add_single(row, cycles, false); }
void SpeRows::add_source(std::uint32_t row, std::uint16_t source) { add_single(row, source, true); }

bool SpeRows::is_full() const {
  constexpr std::size_t kPerRow = 128;
  constexpr std::size_t kLeast = std::size_t{256} << 10U;
  constexpr std::size_t kMost = std::size_t{16} << 20U;
  return (waiting_.size() * sizeof(Waiting)) + (singles_.size() * sizeof(Single)) >
         std::clamp(kPerRow * lists_.size(), kLeast, kMost);
}

void SpeRows::settle(Lists lists, Measures& measures) {
  constexpr std::size_t kCounted = SpeCounts::kMeasures.size();
  std::array<std::uint32_t, kBytes> sums{};
  std::uint64_t used = 0;  // Bit n is set if sum n is not 0.
  for (std::uint32_t at = lists.waiting; at != kEnd;) {
    const Waiting waiting = waiting_[at];
    for (std::size_t index = 0; index < kBytes; ++index) sums[index] += waiting.counts[index];
    for (std::size_t first = 0; first < kBytes; first += sizeof(Vector16))
      used |= std::uint64_t{low_bits(reinterpret_cast<Vector16>(load16(&waiting.counts[first]) != 0))}
              << first;
    at = waiting.next;
  }
  for (std::size_t index = 0; index < kCounted; ++index) measures[SpeCounts::kMeasures[index]] += sums[index];
  for (std::uint64_t left = (used >> kCounted) % (1U << SpeCounts::kSources); left != 0; left &= left - 1) {
    const auto source = static_cast<std::uint16_t>(std::countr_zero(left));
    measures.data_sources.add(source, sums[kCounted + source]);
  }

  latencies_ = measures.latencies;
  for (std::uint64_t left = used >> sizeof(Vector16); left != 0; left &= left - 1) {
    const auto cycles = static_cast<std::uint16_t>(std::countr_zero(left));
    const std::uint64_t records = sums[sizeof(Vector16) + cycles];
    measures[Measure::latency] += cycles * records;
    latencies_.add(cycles, records);
  }
  for (std::uint32_t at = lists.singles; at != kEnd;) {
    const Single single = singles_[at];
    if (single.is_source) {
      measures.data_sources.add(single.value);
    } else {
      measures[Measure::latency] += single.value;
      latencies_.add(latency_bucket(single.value));
    }
    at = single.next;
  }
  measures.latencies = latencies_;
}

void SpeRows::settle() {
  for (std::uint32_t row = 0; row < lists_.size(); ++row) {
    if (const Lists lists = lists_[row]; lists.waiting != kEnd || lists.singles != kEnd)
      settle(lists, builder_->row_at(row));
  }
  lists_.clear();
  waiting_.clear();
  singles_.clear();
}

}  // namespace tracepipe
