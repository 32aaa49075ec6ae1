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
// waits in a list, and then comes all at once.
class SpeRows {
 public:
  using Counts = SpeCounts;

  explicit SpeRows(ProfileBuilder& builder) : builder_(&builder) {}

  void add(std::uint32_t row, const SpeCounts& counts);
  // For those that have no place in SpeCounts.
  void add_latency(std::uint32_t row, std::uint16_t cycles);
  void add_source(std::uint32_t row, std::uint16_t source);

  // Whether the lists take as much memory as they should.
  [[nodiscard]] bool is_full() const;
  void settle();

 private:
  static constexpr std::uint32_t kEnd = ~std::uint32_t{0};
  static constexpr std::size_t kBytes = sizeof(Vector16) + SpeCounts::kLatencies;

  struct Waiting {
    std::array<std::uint8_t, kBytes> counts;
    std::uint32_t next;
  };
  struct Single {
    std::uint16_t value;
    bool is_source;
    std::uint32_t next;
  };
  struct Lists {
    std::uint32_t waiting = kEnd;
    std::uint32_t singles = kEnd;
  };

  Lists& lists_of(std::uint32_t row);
  void add_single(std::uint32_t row, std::uint16_t value, bool is_source);
  void settle(Lists lists, Measures& measures);

  ProfileBuilder* builder_;
  std::vector<Lists> lists_;  // By row.
  std::deque<Waiting> waiting_;
  std::deque<Single> singles_;
  SparseCounts
      latencies_;  // Of the row that is being settled, which then gets a copy of just the right size.
};

}  // namespace tracepipe
