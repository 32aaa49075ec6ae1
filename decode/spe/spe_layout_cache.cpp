#include "decode/spe/spe_layout_cache.hpp"

#include "decode/spe/spe_fields.hpp"

namespace tracepipe {

[[gnu::noinline]] const SpeLayout* SpeLayoutCache::search(const std::uint8_t* record,
                                                          const SpeLayout*& guess) {
  const auto fits_record = [record](const SpeLayout& layout) {
    return fits(layout, record, layout.length, false);
  };
  if (fits_record(*guess)) return guess;
  const auto found = std::ranges::find_if(layouts_, fits_record);
  return found == layouts_.end() ? nullptr : guess = &*found;
}

void SpeLayoutCache::remember(const SpeLayout& layout) {
  constexpr std::size_t kMostLayouts = 48;
  if (layout.length > SpeLayout::kLongestPattern || layout.fields == 0) return;
  if (layouts_.size() == kMostLayouts) layouts_.clear();
  if (layouts_.empty()) common_mask_.fill(~Vector16{});
  layouts_.emplace_back(layout).picks = PickedSpeFields::picks_for(layout);
  for (std::size_t at = 0; at < kVectorsPerWide; ++at) common_mask_[at] &= layout.pattern_mask[at];
  guesses_.fill(&kNoLayout);
}

}  // namespace tracepipe
