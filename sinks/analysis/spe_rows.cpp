#include "sinks/analysis/spe_rows.hpp"

#include <algorithm>
#include <bit>
#include <boost/sort/spreadsort/integer_sort.hpp>

namespace tracepipe {
namespace {

// A note says what one row is to get: counts by their position, a source or a latency. Notes sort by row,
// kind and value, so a histogram grows only at its end.
enum class NoteKind : std::uint8_t { counts, source, latency };
constexpr unsigned kValueBits = 30;
constexpr unsigned kRowShift = kValueBits + 2;

std::uint64_t note_of(std::uint32_t row, NoteKind kind, std::size_t value) {
  return (std::uint64_t{row} << kRowShift) | (std::uint64_t{raw(kind)} << kValueBits) | value;
}
std::uint32_t row_of(std::uint64_t note) { return static_cast<std::uint32_t>(note >> kRowShift); }
NoteKind kind_of(std::uint64_t note) { return static_cast<NoteKind>((note >> kValueBits) & 3U); }
std::uint32_t value_of(std::uint64_t note) { return note & ((1U << kValueBits) - 1); }

}  // namespace

void SpeRows::add(std::uint32_t row, const SpeCounts& counts) {
  notes_.push_back(note_of(row, NoteKind::counts, counts_.size()));
  counts_.push_back(counts);
}

void SpeRows::add_latency(std::uint32_t row, std::uint16_t cycles) {
  notes_.push_back(note_of(row, NoteKind::latency, cycles));
}
void SpeRows::add_source(std::uint32_t row, std::uint16_t source) {
  notes_.push_back(note_of(row, NoteKind::source, source));
}

bool SpeRows::is_full() const {
  constexpr std::size_t kPerRow = 256;
  constexpr std::size_t kLeast = std::size_t{256} << 10U;
  constexpr std::size_t kMost = std::size_t{16} << 20U;
  return (counts_.size() * sizeof(SpeCounts)) + (notes_.size() * sizeof(std::uint64_t)) >
         std::clamp(kPerRow * builder_->rows(), kLeast, kMost);
}

void SpeRows::settle(std::span<const std::uint64_t> notes, Measures& measures) {
  constexpr std::size_t kCounted = SpeCounts::kMeasures.size();
  constexpr std::size_t kBytes = sizeof(SpeCounts);
  std::array<std::uint32_t, kBytes> sums{};
  std::uint64_t used = 0;  // Bit n is set if sum n is not 0.
  auto note = notes.begin();
  for (; note != notes.end() && kind_of(*note) == NoteKind::counts; ++note) {
    const auto counts = std::bit_cast<std::array<std::uint8_t, kBytes>>(counts_[value_of(*note)]);
    for (std::size_t index = 0; index < kBytes; ++index) sums[index] += counts[index];
    for (std::size_t first = 0; first < kBytes; first += sizeof(Vector16))
      used |= std::uint64_t{low_bits(reinterpret_cast<Vector16>(load16(&counts[first]) != 0))} << first;
  }
#pragma GCC unroll 12
  for (std::size_t index = 0; index < kCounted; ++index) measures[SpeCounts::kMeasures[index]] += sums[index];

  sources_ = measures.data_sources;
  latencies_ = measures.latencies;
  for (std::uint64_t left = (used >> kCounted) % (1U << SpeCounts::kSources); left != 0; left &= left - 1) {
    const auto source = static_cast<std::uint16_t>(std::countr_zero(left));
    sources_.add(source, sums[kCounted + source]);
  }
  for (std::uint64_t left = used >> sizeof(Vector16); left != 0; left &= left - 1) {
    const auto cycles = static_cast<std::uint16_t>(std::countr_zero(left));
    const std::uint64_t records = sums[sizeof(Vector16) + cycles];
    measures[Measure::latency] += cycles * records;
    latencies_.add(cycles, records);
  }
  for (; note != notes.end(); ++note) {
    const auto value = static_cast<std::uint16_t>(value_of(*note));
    if (kind_of(*note) == NoteKind::source) {
      sources_.add(value);
    } else {
      measures[Measure::latency] += value;
      latencies_.add(latency_bucket(value));
    }
  }
  measures.data_sources = sources_;
  measures.latencies = latencies_;
}

void SpeRows::settle() {
  boost::sort::spreadsort::integer_sort(notes_.begin(), notes_.end());
  auto fetched = notes_.begin();
  for (auto first = notes_.begin(); first != notes_.end();) {
    constexpr std::ptrdiff_t kAhead = 32;
    for (; fetched != notes_.end() && fetched - first < kAhead; ++fetched) {
      if (kind_of(*fetched) == NoteKind::counts) __builtin_prefetch(&counts_[value_of(*fetched)]);
    }
    const std::uint32_t row = row_of(*first);
    const auto end = std::find_if(first, notes_.end(), [row](auto note) { return row_of(note) != row; });
    settle({first, end}, builder_->row_at(row));
    first = end;
  }
  notes_ = std::vector<std::uint64_t>();
  counts_.clear();
}

}  // namespace tracepipe
