#include "sinks/analysis/block_counts.hpp"

#include "sinks/analysis/block_counter.hpp"
#include "sinks/analysis/inlined_frames.hpp"

namespace tracepipe {

std::uint32_t BlockCounts::position_of(const Mapping& mapping) {
  if (!entries_.empty()) {
    const Mapping& last = mappings_[entries_.back().mapping];
    if (last.binary == mapping.binary && last.offset == mapping.offset && last.length == mapping.length)
      return entries_.back().mapping;
  }
  const auto [entry, added] =
      positions_.try_emplace({mapping.binary->serial(), mapping.offset, mapping.length},
                             static_cast<std::uint32_t>(mappings_.size()));
  if (added) mappings_.emplace_back(mapping).jit.reset();
  return entry->second;
}

void BlockCounts::add(const Mapping& mapping, const Block& block, const BlockTally& tally) {
  entries_.push_back({block.start, block.narrow, block.instructions, block.displacement, position_of(mapping),
                      block.kind, tally});
}

std::size_t BlockCounts::memory() const {
  constexpr std::size_t kPerMapping = 512;  // With the binary that it keeps alive.
  return sizeof(*this) + (entries_.capacity() * sizeof(Entry)) + (mappings_.size() * kPerMapping);
}

BlockCounts BlockCounts::sum(std::span<const BlockCounts* const> parts) {
  BlockCounts sum;
  WordMap<4, std::uint32_t> positions;
  for (const BlockCounts* part : parts) {
    std::vector<std::uint32_t> mappings;
    mappings.reserve(part->mappings_.size());
    for (const Mapping& mapping : part->mappings_) mappings.push_back(sum.position_of(mapping));
    for (Entry entry : part->entries_) {
      entry.mapping = mappings[entry.mapping];
      const auto [position, added] =
          positions.try_emplace({entry.start, entry.narrow, word_of(entry.instructions, entry.displacement),
                                 word_of(entry.mapping, entry.kind)},
                                static_cast<std::uint32_t>(sum.entries_.size()));
      if (added) {
        sum.entries_.push_back(entry);
        continue;
      }
      BlockTally& tally = sum.entries_[position->second].tally;
      tally.runs += entry.tally.runs;
      tally.taken += entry.tally.taken;
      tally.by_call += entry.tally.by_call;
      tally.by_jump += entry.tally.by_jump;
    }
  }
  sum.entries_.shrink_to_fit();
  return sum;
}

Profile BlockCounts::expanded(const Grouping& grouping, Time time) const {
  ProfileBuilder builder(grouping);
  SiteFinder sites(builder);
  ContextFinder contexts(builder, 0);
  CallTree calls(builder, 0);
  BlockRows rows({builder, sites, contexts, calls});
  const CallScope scope{builder.context({.time = time})};
  for (const Entry& entry : entries_) {
    const Block block{.start = entry.start,
                      .narrow = entry.narrow,
                      .instructions = entry.instructions,
                      .displacement = entry.displacement,
                      .kind = entry.kind};
    BlockRows::Known known = rows.describe(mappings_[entry.mapping], block);
    if (entry.tally.taken != 0) rows.find_callee(mappings_[entry.mapping], block, known);
    rows.count(scope, known, kEmptyStack, entry.tally.runs, entry.tally.taken);
    rows.count_arrivals(scope, known, entry.tally.by_call, entry.tally.by_jump);
  }
  return with_inlined_frames(builder.take());
}

}  // namespace tracepipe
