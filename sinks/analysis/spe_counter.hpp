#pragma once

#include "sinks/analysis/block_counter.hpp"
#include "sinks/analysis/row_cells.hpp"
#include "sinks/analysis/spe_rows.hpp"

namespace tracepipe {

// Counts SPE records into the rows of one profile, or of two for little more than the cost of one. The second
// then tells code apart more finely.
class SpeCounter {
 public:
  struct Period {
    Time from{};
    Time length{};
  };

  explicit SpeCounter(std::span<const ProfileParts> profiles);

  // For groupings that have no data key. Stops at a record that is not `within`, and says how many it
  // counted.
  std::size_t count(const Batch& batch, std::span<const SpeSample> records,
                    const std::optional<Period>& within = {});
  // For the others, whose rows are too many for a cell each. Only into the first profile.
  void count(const Batch& batch, const SpeSample& record, Address data);

  // Moves every count into the builders, and forgets all of their ids.
  void settle();

 private:
  using Cells = RowCells<SpeRows>;

  struct Target {
    ProfileParts parts;
    Cells cells;
    std::optional<EventId> event;

    [[nodiscard]] RowKey key_of(ContextId context, SiteId site);
  };
  struct KnownSite {
    std::uint64_t place = 0;
    std::uint32_t binary = ~std::uint32_t{0};
    SiteId site{};  // In the last profile.
  };
  // What the records that agree in their kind, events and data source add to SpeCounts::counted.
  struct KnownShape {
    std::uint64_t kind_and_source = 0;
    std::uint64_t model_and_events = ~std::uint64_t{0};
    Vector16 increments{};
  };
  struct KnownSource {
    std::uint64_t model_and_code = ~std::uint64_t{0};
    std::uint16_t source = 0;
  };
  struct Increments {
    Vector16 counted{};
    std::optional<std::uint16_t> source;
  };

  struct Stretch;

  std::size_t count_stretch(const Batch& batch, std::span<const SpeSample> records, Time length);
  std::size_t find_sites(const Batch& batch, std::span<const SpeSample> records, Stretch& stretch);
  void learn_site(KnownSite& known, const Batch& batch, const SpeSample& record);
  void learn_shape(KnownShape& shape, const SpeSample& record, const Stretch& stretch, std::size_t at);
  template <std::size_t Profiles>
  void add(std::span<const SpeSample> records, const Stretch& stretch);
  Increments increments_of(const SpeSample& record, std::uint32_t midr);
  std::uint16_t source_of(std::uint32_t midr, std::uint32_t code);

  std::vector<Target> targets_;
  std::vector<KnownSite> known_sites_;  // A power of two.
  std::size_t site_misses_ = 0;
  std::vector<SiteId> coarse_sites_;  // Those of the first profile, by those of the second.
  std::vector<KnownShape> known_shapes_;
  std::array<KnownSource, 256> sources_{};
};

}  // namespace tracepipe
