#pragma once

#include "base/vector16.hpp"
#include "sinks/analysis/context_finder.hpp"
#include "sinks/analysis/site_finder.hpp"

namespace tracepipe {

// Counts SPE records into a builder's rows.
//
// A row is spread over several cache lines, so records first gather in a cell of one line, and reach it in
// hundreds.
class SpeCounter {
 public:
  SpeCounter(ProfileBuilder& builder, SiteFinder& sites, ContextFinder& contexts)
      : builder_(builder), sites_(sites), contexts_(contexts) {}

  // For groupings that have no data key.
  void count(const Batch& batch, std::span<const SpeSample> records);
  // For the others, whose rows are too many for a cell each.
  void count(const Batch& batch, const SpeSample& record, Address data);

  // Moves every count into the builder, and forgets all of the builder's ids.
  void settle();

 private:
  static constexpr std::size_t kCellLatencies = 32;

  struct alignas(64) Cell {
    Vector16 counts{};  // As kCounted, and then the first few data sources.
    std::array<std::uint8_t, kCellLatencies> latencies{};
    std::uint64_t key = ~std::uint64_t{0};  // Site and context.
    std::uint32_t row = 0;
  };
  struct KnownSite {
    std::uint64_t place = 0;
    std::uint32_t binary = ~std::uint32_t{0};
    SiteId site{};
  };
  struct KnownSource {
    std::uint64_t model_and_code = ~std::uint64_t{0};
    std::uint16_t source = 0;
  };

  RowKey key_of(ContextId context, SiteId site);
  void add(const SpeSample& record, std::uint32_t midr, Cell& cell);
  void empty(Cell& cell);
  void empty_all();
  Cell& cell_for(ContextId context, SiteId site);
  Cell& claim(ContextId context, SiteId site);
  void learn_source(KnownSource& known, std::uint32_t midr, std::uint32_t code);

  ProfileBuilder& builder_;
  SiteFinder& sites_;
  ContextFinder& contexts_;
  std::optional<EventId> event_;
  std::vector<KnownSite> known_sites_;
  std::vector<Cell> cells_;  // A power of two.
  std::vector<Cell*> claimed_;
  std::array<KnownSource, 256> sources_{};
};

}  // namespace tracepipe
