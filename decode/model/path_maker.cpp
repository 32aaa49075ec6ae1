#include "decode/model/path_maker.hpp"

#include "base/hash.hpp"
#include "base/position_index.hpp"

namespace tracepipe {
namespace {

template <class Map>
std::size_t memory_of(const Map& map) {
  return map.bucket_count() * (sizeof(typename Map::value_type) + sizeof(std::uint64_t));
}

}  // namespace

struct PathMaker::Index {
  WordMap<3, RegionId> regions;  // Binary, offset, length.
  PositionIndex blocks;          // By region and start. Each worker fills it anew, so it has to be small.
  WordMap<2, PathId> paths;      // First block, outcomes below a marker bit.
  WordMap<4, PathId> literals;
};

PathMaker::PathMaker() : table_(std::make_shared<FlowTable>()), index_(std::make_unique<Index>()) {}
PathMaker::PathMaker(PathMaker&&) noexcept = default;
PathMaker& PathMaker::operator=(PathMaker&&) noexcept = default;
PathMaker::~PathMaker() = default;

std::size_t PathMaker::memory() const {
  return (table_->blocks_.size() * sizeof(Block)) + (table_->paths_.size() * sizeof(Path)) +
         memory_of(index_->regions) + index_->blocks.memory() + memory_of(index_->paths) +
         memory_of(index_->literals);
}

RegionId PathMaker::region_of(const Mapping& mapping) {
  const RegionId unused{static_cast<std::uint32_t>(index_->regions.size())};
  const auto [entry, added] =
      index_->regions.try_emplace({mapping.binary->serial(), mapping.offset, mapping.length}, unused);
  if (added) table_->region_binaries_.append(mapping.binary->serial());
  return entry->second;
}

CodeFault PathMaker::find_block(const Mapping& mapping, RegionId region, FileOffset start,
                                WaypointFinder& finder, BlockId& found) {
  const std::size_t hash = WordHash{}(std::array<std::uint64_t, 2>{raw(region), start});
  const auto is_it = [&](std::uint32_t at) {
    return table_->blocks_[at].start == start && table_->blocks_[at].region == region;
  };
  if (const std::optional known = index_->blocks.find(hash, is_it)) {
    found = BlockId{*known};
    return CodeFault::none;
  }
  Waypoint waypoint;
  if (const CodeFault fault = finder.find(mapping, start, waypoint); fault != CodeFault::none) return fault;
  const std::uint64_t before_branch = (waypoint.offset - start) / 4;
  if (before_branch >= kMostBlockInstructions) return CodeFault::contradicts_trace;
  found = BlockId{table_->blocks_.append({.start = start,
                                          .instructions = static_cast<std::uint32_t>(before_branch + 1),
                                          .displacement = waypoint.displacement,
                                          .kind = waypoint.kind,
                                          .conditional = waypoint.conditional,
                                          .region = region})};
  std::ignore = index_->blocks.find_or_add(hash, raw(found), is_it);
  return CodeFault::none;
}

CodeFault PathMaker::follow(const Mapping& mapping, FileOffset start, Atoms atoms, WaypointFinder& finder,
                            Path& path) {
  const RegionId region = path.region;
  CodeFault fault = find_block(mapping, region, start, finder, path.first);
  for (BlockId at = path.first; fault == CodeFault::none;) {
    Block& block = table_->blocks_[raw(at)];
    const bool taken = ((atoms.taken >> path.blocks) & 1U) != 0 && is_branch(block.kind);
    if (!taken && is_branch(block.kind) && !block.conditional) {
      fault = CodeFault::contradicts_trace;
      break;
    }
    path.taken |= std::uint64_t{taken} << path.blocks;
    path.last = at;
    path.instructions += block.instructions;
    if (++path.blocks == atoms.count || (taken && is_indirect(block.kind))) break;

    BlockId& next = block.next[taken ? 1 : 0];
    if (next == kNoBlock) {
      const FileOffset successor = taken ? block.target() : block.end();
      if (successor - mapping.offset >= mapping.length) break;
      fault = find_block(mapping, region, successor, finder, next);
    }
    at = next;
  }
  return fault;
}

PathMaker::Walk PathMaker::walk_anew(const Mapping& mapping, RegionId region, FileOffset start, Atoms atoms,
                                     WaypointFinder& finder) {
  Path path{.region = region};
  const CodeFault fault = follow(mapping, start, atoms, finder, path);
  return {.path = path.blocks != 0 ? PathId{table_->paths_.append(path)} : kNoPath, .fault = fault};
}

PathMaker::Walk PathMaker::walk(const Mapping& mapping, RegionId region, FileOffset start, Atoms atoms,
                                WaypointFinder& finder) {
  Path path{.region = region};
  const CodeFault fault = follow(mapping, start, atoms, finder, path);
  if (path.blocks == 0) return {.fault = fault};

  const auto [entry, added] =
      index_->paths.try_emplace({raw(path.first), path.taken | (std::uint64_t{1} << path.blocks)});
  if (added) entry.value() = PathId{table_->paths_.append(path)};
  return {.path = entry->second, .fault = fault};
}

PathId PathMaker::literal(RegionId region, const Block& block, bool taken) {
  taken = taken && is_branch(block.kind);
  const std::uint64_t shape =
      (std::uint64_t{block.instructions} << 32U) | (std::uint64_t{raw(block.kind)} << 16U) |
      (std::uint64_t{raw(block.isa)} << 8U) | (block.conditional ? 2U : 0U) | (taken ? 1U : 0U);
  const auto [entry, added] = index_->literals.try_emplace({raw(region), block.start, block.narrow, shape});
  if (added) {
    const BlockId id{table_->blocks_.append(block)};
    entry.value() = PathId{table_->paths_.append({.taken = taken ? 1U : 0U,
                                                  .first = id,
                                                  .last = id,
                                                  .instructions = block.instructions,
                                                  .region = region,
                                                  .blocks = 1,
                                                  .literal = true})};
  }
  return entry->second;
}

}  // namespace tracepipe
