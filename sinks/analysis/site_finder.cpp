#include "sinks/analysis/site_finder.hpp"

#include "sinks/analysis/inlined_frames.hpp"

namespace tracepipe {
namespace {

// Binaries come and go all day, and what is cached for dead ones is only ever dropped wholesale.
constexpr std::size_t kMostCached = std::size_t{1} << 19U;

}  // namespace

// The site of all code in `symbol`, which can be null.
Site SiteFinder::site_of(const Mapping& mapping, const Symbol* symbol) {
  if (modules_.size() + functions_.size() + sites_.size() > kMostCached) clear();
  const Binary& binary = *mapping.binary;
  const auto [module, new_module] = modules_.try_emplace({binary.serial()});
  if (new_module)
    module.value() = builder_.module({binary.path(), binary.identity().build_id, mapping.kernel,
                                      binary.identity().segments, mapping.binary, mapping.address_of(0)});
  Site site{.module = module->second};
  if (symbol != nullptr) {
    const auto [function, new_function] = functions_.try_emplace({binary.serial(), symbol->start});
    if (new_function) function.value() = builder_.function(site.module, symbol->start, symbol->name);
    site.function = function->second;
  }
  return site;
}

Site SiteFinder::describe(const Mapping& mapping, FileOffset offset) {
  const Binary& binary = *mapping.binary;
  const Grouping& grouping = builder_.grouping();
  const Symbol* symbol =
      grouping.code >= CodeKey::function || grouping.edges ? binary.symbol_at(offset) : nullptr;
  if (last_.binary != binary.serial() || last_.symbol != symbol)
    last_ = {binary.serial(), symbol, site_of(mapping, symbol)};
  Site site = last_.site;
  site.offset = offset;
  if (const auto line = grouping.lines ? binary.line_at(offset) : std::nullopt) {
    site.file = builder_.source_file(line->file);
    site.line = line->line;
  }
  if (grouping.code < CodeKey::function) return site;
  const std::vector<InlinedCall> calls = binary.inlined_at(offset);
  if (calls.empty()) return site;
  reads_dwarf_ = true;
  return innermost_site(site, calls, builder_);
}

SiteId SiteFinder::find(const Mapping& mapping, FileOffset offset, bool exact) {
  if (sites_.size() > kMostCached) clear();
  const std::array<std::uint64_t, 2> key{(mapping.binary->serial() * 2) + (exact ? 1 : 0), offset};
  if (const auto known = sites_.find(key); known != sites_.end()) return known->second;
  const Site site = describe(mapping, offset);
  return sites_[key] = exact ? builder_.exact_site(site) : builder_.site(site);
}

SiteId SiteFinder::site_at(const Mapping& mapping, FileOffset offset) { return find(mapping, offset, false); }

SiteId SiteFinder::site_at(const Batch& batch, Location location) {
  const Mapping* mapping = batch[location.mapping];
  if (mapping == nullptr) return builder_.site({.offset = location.address});
  return find(*mapping, mapping->offset_of(location.address), false);
}

SiteId SiteFinder::site_anew(const Batch& batch, Location location) {
  const Mapping* mapping = batch[location.mapping];
  if (mapping == nullptr || reads_dwarf_) return site_at(batch, location);
  return builder_.site(describe(*mapping, mapping->offset_of(location.address)));
}

SiteId SiteFinder::instruction_at(const Batch& batch, Location location) {
  const Mapping* mapping = batch[location.mapping];
  if (mapping == nullptr) return builder_.exact_site({.offset = location.address});
  return find(*mapping, mapping->offset_of(location.address), true);
}

void SiteFinder::split(const Mapping& mapping, const Block& block, std::vector<BlockPart>& parts) {
  const bool each = builder_.grouping().code == CodeKey::instruction;
  Site open = describe(mapping, block.start);
  const auto close = [&] { parts.push_back({builder_.site(open), open.instructions}); };
  open.instructions = 1;
  for (std::uint32_t index = 1; index < block.instructions; ++index, ++open.instructions) {
    const Site site = describe(mapping, block.offset_of(index));
    if (each || site.function != open.function || site.file != open.file || site.line != open.line) {
      close();
      open = site;
    }
  }
  close();
}

void SiteFinder::clear() {
  modules_.clear();
  functions_.clear();
  sites_.clear();
  last_ = {};
}

}  // namespace tracepipe
