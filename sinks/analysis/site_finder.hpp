#pragma once

#include "decode/model/batch.hpp"
#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {

// Instructions of a block that count at one site.
struct BlockPart {
  SiteId site{};
  std::uint32_t instructions = 0;
};

// Turns addresses into a builder's sites, looking each up in its binary once.
class SiteFinder {
 public:
  explicit SiteFinder(ProfileBuilder& builder) : builder_(builder) {}

  // As coarse as the grouping.
  [[nodiscard]] SiteId site_at(const Mapping& mapping, FileOffset offset);
  [[nodiscard]] SiteId site_at(const Batch& batch, Location location);
  // The same for a caller that remembers most answers itself. Only a costly one is kept here too.
  [[nodiscard]] SiteId site_anew(const Batch& batch, Location location);
  // The very instruction, whatever the grouping.
  [[nodiscard]] SiteId instruction_at(const Batch& batch, Location location);

  // Appends the block's parts: it is cut wherever the function or the grouping's site changes.
  void split(const Mapping& mapping, const Block& block, std::vector<BlockPart>& parts);

  [[nodiscard]] std::size_t cached() const { return sites_.size(); }

  // Call this when the builder has been emptied.
  void clear();

 private:
  struct LastSymbol {
    std::optional<std::uint64_t> binary;
    const Symbol* symbol = nullptr;
    Site site;
  };

  [[nodiscard]] Site site_of(const Mapping& mapping, const Symbol* symbol);
  [[nodiscard]] SiteId find(const Mapping& mapping, FileOffset offset, bool exact);
  [[nodiscard]] Site describe(const Mapping& mapping, FileOffset offset);

  ProfileBuilder& builder_;
  bool reads_dwarf_ = builder_.grouping().lines;
  // All are keyed by Binary::serial() first.
  WordMap<1, ModuleId> modules_;
  WordMap<2, FunctionId> functions_;
  WordMap<2, SiteId> sites_;
  LastSymbol last_;
};

}  // namespace tracepipe
