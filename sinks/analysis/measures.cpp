#include "sinks/analysis/measures.hpp"

#include <algorithm>
#include <bit>

namespace tracepipe {

void SparseCounts::add(std::uint16_t key, std::uint64_t count) {
  constexpr std::uint64_t kCountBits = (std::uint64_t{1} << 48U) - 1;
  if (entries_.empty() || entries_.back().key < key) return entries_.push_back({key, count & kCountBits});
  // A hot row has met every small latency, and then a key's place follows from the first one's.
  if (const std::size_t place = std::size_t{key} - entries_.front().key;
      place < entries_.size() && entries_[place].key == key) {
    entries_[place].count = (entries_[place].count + count) & kCountBits;
    return;
  }
  // With no branch, as which key comes next cannot be predicted.
  auto at = entries_.begin();
  for (std::ptrdiff_t left = std::ssize(entries_); left > 1; left -= left / 2) {
    at += (left / 2) & -static_cast<std::ptrdiff_t>(at[left / 2].key <= key);
  }
  if (at->key < key) [[unlikely]] {
    ++at;
  }
  if (at->key != key) at = entries_.insert(at, {.key = key, .count = 0});
  at->count = (at->count + count) & kCountBits;
}

SparseCounts& SparseCounts::operator+=(const SparseCounts& other) {
  if (entries_.empty()) return *this = other;
  for (const Entry& entry : other.entries_) add(entry.key, entry.count);
  return *this;
}

std::vector<SparseCounts::Entry> SparseCounts::by_count(const std::vector<std::string>& names) const {
  std::vector<SparseCounts::Entry> entries = entries_;
  std::sort(entries.begin(), entries.end(), [&names](const auto& left, const auto& right) {
    return left.count != right.count ? left.count > right.count : names[left.key] < names[right.key];
  });
  return entries;
}

std::uint64_t SparseCounts::total() const {
  std::uint64_t sum = 0;
  for (const Entry& entry : entries_) sum += entry.count;
  return sum;
}

Measures& Measures::operator+=(const Measures& other) {
  for (std::size_t index = 0; index < kMeasures; ++index) counts[index] += other.counts[index];
  latencies += other.latencies;
  data_sources += other.data_sources;
  writers += other.writers;
  return *this;
}

double Measures::mean_latency() const {
  const std::uint64_t records = latencies.total();
  return records == 0 ? 0 : static_cast<double>((*this)[Measure::latency]) / static_cast<double>(records);
}

unsigned Measures::latency_percentile(unsigned percent) const {
  const std::uint64_t wanted = ((latencies.total() * percent) + 99) / 100;
  std::uint64_t seen = 0;
  for (const SparseCounts::Entry& entry : latencies.entries()) {
    seen += entry.count;
    if (seen >= wanted) return entry.key;
  }
  return 0;
}

std::string_view period_unit(std::string_view event) {
  if (event.starts_with("cpu-clock") || event.starts_with("task-clock")) return "ns";
  for (const std::string_view unit : {"cycles", "instructions", "misses", "faults", "branches"}) {
    if (event.find(unit) != std::string_view::npos) return unit;
  }
  return "count";
}

std::uint16_t latency_bucket(std::uint16_t cycles) {
  constexpr unsigned kExactBits = 7;
  const auto width = static_cast<unsigned>(std::bit_width(cycles));
  if (width <= kExactBits) return cycles;
  // Rounding up leaves round numbers as they are, so a histogram can put its bounds on them.
  const unsigned dropped = (1U << (width - kExactBits)) - 1;
  return static_cast<std::uint16_t>(std::min((cycles + dropped) & ~dropped, 0xFFFFU));
}

}  // namespace tracepipe
