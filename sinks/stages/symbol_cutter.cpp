#include "sinks/stages/symbol_cutter.hpp"

#include <algorithm>

#include "base/names.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostRemembered = std::size_t{1} << 16U;
constexpr std::size_t kMostTableBytes = std::size_t{8} << 20U;

// The blocks of one path, which know where their own branches are.
struct KnownBlocks final : WaypointFinder {
  CodeFault find(const Mapping& /*mapping*/, FileOffset from, Waypoint& found) override {
    const auto block = std::ranges::find(blocks, from, &Block::start);
    if (block == blocks.end()) return CodeFault::unreadable;
    found = {block->last(), block->displacement, block->kind, block->conditional};
    return CodeFault::none;
  }

  std::vector<Block> blocks;
};

}  // namespace

bool SymbolCutter::keeps(const Binary& binary, FileOffset offset) {
  const Symbol* symbol = binary.symbol_at(offset);
  if (kept_symbols_.size() >= kMostRemembered) kept_symbols_.clear();
  const auto [entry, added] =
      kept_symbols_.try_emplace({binary.serial(), symbol != nullptr ? symbol->start : ~FileOffset{0}});
  if (added) {
    const std::string_view name = symbol != nullptr ? std::string_view(symbol->name) : "[unknown]";
    entry.value() = std::ranges::any_of(
        patterns_, [name](const std::string& pattern) { return matches_function(pattern, name); });
  }
  return entry->second;
}

std::shared_ptr<const FlowTable> SymbolCutter::table() {
  if (maker_.memory() > kMostTableBytes) {
    maker_ = PathMaker();
    cut_paths_.clear();
  }
  return maker_.table();
}

const SymbolCutter::Stretches& SymbolCutter::stretches_of(const Batch& batch, const Step& step) {
  if (cut_paths_.size() >= kMostRemembered) cut_paths_.clear();
  const auto [entry, added] = cut_paths_.try_emplace({batch.flow->serial(), raw(step.path)});
  if (added) entry.value() = cut(*batch.flow, step.path, *batch[step.mapping]);
  return entry->second;
}

SymbolCutter::Stretches SymbolCutter::cut(const FlowTable& flow, PathId id, const Mapping& mapping) {
  const Path& path = flow[id];
  KnownBlocks known;
  // By parts, since another thread may be filling in a block's successors.
  flow.for_each_block(id, [&](BlockId /*id*/, const Block& block, bool /*taken*/) {
    known.blocks.push_back({block.start, block.narrow, block.instructions, block.displacement, block.kind,
                            block.isa, block.conditional});
  });
  // A block goes by its branch, which is the sample.
  const auto is_kept = [&](unsigned index) { return keeps(*mapping.binary, known.blocks[index].last()); };
  Stretches stretches;
  for (unsigned first = 0, end = 0; first < path.blocks; first = end) {
    const bool kept = is_kept(first);
    for (end = first + 1; end < path.blocks && is_kept(end) == kept;) ++end;
    Stretch& stretch = stretches.emplace_back(Stretch{.start = known.blocks[first].start});
    if (!kept) continue;
    const RegionId region = maker_.region_of(mapping);
    const Atoms atoms{path.taken >> first, end - first};
    stretch.path = path.literal ? maker_.literal(region, known.blocks[first], path.ends_taken())
                                : maker_.walk(mapping, region, stretch.start, atoms, known).path;
  }
  return stretches;
}

}  // namespace tracepipe
