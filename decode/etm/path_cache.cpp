#include "decode/etm/path_cache.hpp"

#include <bit>
#include <cstdlib>
#include <utility>

namespace tracepipe {

const PathCache::Entry& PathCache::learn(std::uint64_t key, FlowWorkspace& workspace, const Mapping& mapping,
                                         RegionId region, CodeNumber first) {
  Atoms atoms;
  auto packets = static_cast<std::uint32_t>(key);
  const bool may_end_early = packets >> 30U == 1;
  if (may_end_early) {
    packets ^= kUpToIndirect;
    atoms = {packets ^ std::bit_floor(packets), static_cast<unsigned>(std::bit_width(packets)) - 1};
  }
  for (; !may_end_early && packets != 0; packets >>= 8U) {
    const Atoms more = atoms_of(static_cast<std::uint8_t>(packets));
    if (atoms.count + more.count > Path::kMostBlocks) return insert({.key = key});
    atoms = {atoms.taken | (more.taken << atoms.count), atoms.count + more.count};
  }
  const FileOffset start = mapping.offset + (4 * ((key >> 32U) - first));
  const PathMaker::Walk walk = workspace.paths.walk_anew(mapping, region, start, atoms, workspace.code);
  const FlowTable& table = *workspace.paths.table();
  if (walk.fault != CodeFault::none || (table[walk.path].blocks != atoms.count && !may_end_early))
    return insert({.key = key});

  const Path& path = table[walk.path];
  const Block& last = table[path.last];
  const bool indirect = path.ends_taken() && is_indirect(last.kind);
  const FileOffset next = path.ends_taken() ? last.target() : last.end();
  const std::int64_t advance = static_cast<std::int64_t>(next - start) / 4;
  const bool in_reach = next - mapping.offset < mapping.length && std::abs(advance) < -Entry::kSpecial;
  if (!(indirect || in_reach) || raw(walk.path) >= Entry::kMostPaths ||
      path.instructions >= Entry::kMostInstructions)
    return insert({.key = key});
  const std::int32_t distance = indirect ? Entry::kIndirect : static_cast<std::int32_t>(advance);
  return insert({key, (raw(walk.path) * Entry::kMostInstructions) + path.instructions,
                 (distance * 64) + std::popcount(path.taken)});
}

void PathCache::learn_calls(PathId path, const FlowTable& flow) {
  if (raw(path) >= calls_.size()) calls_.resize(std::size_t{raw(path)} + 1);
  const auto first = static_cast<std::uint32_t>(returns_.size());
  flow.for_each_block(path, [&](BlockId, const Block& block, bool taken) {
    if (taken && is_call(block.kind)) returns_.push_back(block.end());
  });
  calls_[raw(path)] = {first, static_cast<std::uint32_t>(returns_.size()) - first};
}

const PathCache::Entry& PathCache::insert(const Entry& entry) {
  std::size_t unlisted = entries_.size();
  entries_.push_back(entry);
  // A lookup that has to probe is also a mispredicted branch, so the slots are kept sparse.
  if (entries_.size() * 3 > slots_.size()) {
    slots_.assign((std::size_t{1} << ++slot_bits_) + 1, 0);
    unlisted = 1;
  }
  for (; unlisted < entries_.size(); ++unlisted) {
    std::size_t slot = table().first_slot_of(entries_[unlisted].key);
    while (slots_[slot] != 0) ++slot;
    slots_[slot] = static_cast<std::uint32_t>(unlisted * sizeof(Entry));
    if (slot + 1 == slots_.size()) slots_.push_back(0);
  }
  return entries_.back();
}

std::optional<PathCache::CodeNumber> PathCache::first_number_of(RegionId region, std::uint64_t length) {
  if (raw(region) >= first_numbers_.size()) first_numbers_.resize(raw(region) + 1);
  std::optional<CodeNumber>& first = first_numbers_[raw(region)];
  const std::uint64_t count = (length / 4) + 1;
  if (!first && count < (kNumbers - next_number_) / 2) {
    first = std::exchange(next_number_, next_number_ + static_cast<CodeNumber>(count));
  }
  return first;
}

}  // namespace tracepipe
