#include "decode/spe/spe_layout_cache.hpp"

namespace tracepipe {

const SpeLayout* SpeLayoutCache::search(const std::uint8_t* record) const {
  const auto found =
      std::ranges::find_if(layouts_, [record](const SpeLayout& layout) { return fits(layout, record); });
  return found == layouts_.end() ? nullptr : &*found;
}

void SpeLayoutCache::remember(const SpeLayout& layout) {
  constexpr std::size_t kMostLayouts = 48;
  if (layout.length > SpeLayout::kLongestPattern || layout.fields == 0) return;
  if (layouts_.size() == kMostLayouts) layouts_.clear();
  if (layouts_.empty()) common_mask_.fill(0xFF);
  layouts_.push_back(layout);
  for (std::size_t at = 0; at < kUsualSize; ++at) common_mask_[at] &= layout.pattern_mask[at];
  guesses_ = {};
}

}  // namespace tracepipe
