#include "decode/etm/path_cache.hpp"

#include <utility>

namespace tracepipe {

void PathCache::insert(const Entry& entry) {
  const auto place = [this](const Entry& placed) {
    entries_[static_cast<std::size_t>(&table().find(placed.key) - entries_.data())] = placed;
  };
  // A lookup that has to probe is also a mispredicted branch, so the table is kept sparse.
  if (++used_ * 2 > entries_.size()) {
    for (const Entry& old : std::exchange(entries_, std::vector<Entry>(entries_.size() * 2))) {
      if (old.key != 0) place(old);
    }
  }
  place(entry);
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
