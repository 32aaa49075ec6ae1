#pragma once

#include <deque>

#include "base/vector16.hpp"
#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {

// What up to 255 SPE records add to one row.
struct SpeCounts {
  static constexpr std::size_t kAlignment = 64;
  // Those that a record adds 0 or 1 to.
  static constexpr auto kMeasures = std::to_array(
      {Measure::samples, Measure::loads, Measure::stores, Measure::branches, Measure::mispredicted,
       Measure::remote_accesses, Measure::l1d_accesses, Measure::l1d_misses, Measure::llc_accesses,
       Measure::llc_misses, Measure::tlb_accesses, Measure::tlb_misses});
  static constexpr std::size_t kSources = sizeof(Vector16) - kMeasures.size();
  static constexpr std::size_t kLatencies = 32;

  Vector16 counted{};  // As kMeasures, and then the first few data sources.
  std::array<std::uint8_t, kLatencies> latencies{};
};

// Adds SPE's counts to a builder's rows. A row's histograms are costly to grow bit by bit, so what it gets
// is noted, and then comes all at once.
class SpeRows {
 public:
  using Counts = SpeCounts;

  explicit SpeRows(ProfileBuilder& builder) : builder_(&builder) {}

  void add(std::uint32_t row, const SpeCounts& counts);
  // For those that have no place in SpeCounts.
  void add_latency(std::uint32_t row, std::uint16_t cycles);
  void add_source(std::uint32_t row, std::uint16_t source);

  // Whether the notes take as much memory as they should.
  [[nodiscard]] bool is_full() const;
  void settle();

 private:
  void settle(std::span<const std::uint64_t> notes, Measures& measures);

  ProfileBuilder* builder_;
  std::vector<std::uint64_t> notes_;
  std::deque<SpeCounts> counts_;
  // Of the row that is being settled, which then gets copies of just the right size.
  SparseCounts latencies_;
  SparseCounts sources_;
};

}  // namespace tracepipe
