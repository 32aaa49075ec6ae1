#include "live/model/block_hoard.hpp"

#include <utility>

namespace tracepipe {

void BlockHoard::add(TimedBlocks blocks) {
  bytes_ += blocks.counts->memory();
  seconds_[blocks.time].push_back(std::move(blocks.counts));
}

void BlockHoard::forget_times_before(Time second) {
  for (auto old = seconds_.upper_bound(std::nullopt); old != seconds_.end() && old->first < second;) {
    for (auto& counts : old->second) seconds_[std::nullopt].push_back(std::move(counts));
    old = seconds_.erase(old);
  }
}

std::vector<TimedBlocks> BlockHoard::fit(std::size_t most_bytes) {
  std::vector<TimedBlocks> spilled;
  if (bytes_ <= most_bytes) return spilled;
  // Making room for many more keeps the cost per block constant.
  const std::size_t enough = most_bytes / 4 * 3;
  for (auto& [second, parts] : seconds_) {
    if (bytes_ <= enough || parts.size() == 1) continue;
    std::vector<const BlockCounts*> pointers;
    for (const auto& part : parts) {
      pointers.push_back(part.get());
      bytes_ -= part->memory();
    }
    parts = {std::make_shared<const BlockCounts>(BlockCounts::sum(pointers))};
    bytes_ += parts.front()->memory();
  }
  for (; bytes_ > enough; seconds_.erase(seconds_.begin())) {
    const auto& [second, parts] = *seconds_.begin();
    bytes_ -= parts.front()->memory();
    spilled.push_back({second, parts.front()});
  }
  return spilled;
}

std::vector<TimedBlocks> BlockHoard::all() const {
  std::vector<TimedBlocks> all;
  for (const auto& [second, parts] : seconds_) {
    for (const auto& counts : parts) all.push_back({second, counts});
  }
  return all;
}

}  // namespace tracepipe
