#include "decode/spe/spe_layout_cache.hpp"

namespace tracepipe {

// Finding a layout is a long chain of loads. In short loops of their own, the CPU overlaps many of those.
std::size_t SpeLayoutCache::match_each(const std::uint8_t* record, std::size_t length,
                                       std::span<FoundSpeRecord> found) const {
  const Mask mask = common_mask_;
  for (FoundSpeRecord& each : found) {
    __builtin_prefetch(record + kPrefetchDistance);
    each = {guesses_[signature_of(record, mask)], record};
    record += length;
  }
  auto each = found.begin();
  while (each != found.end() && each->layout->length == length && fits(*each->layout, each->record, length))
    ++each;
  return static_cast<std::size_t>(each - found.begin());
}

const SpeLayout* SpeLayoutCache::search(const std::uint8_t* record) const {
  const auto found = std::ranges::find_if(
      layouts_, [record](const SpeLayout& layout) { return fits(layout, record, layout.length); });
  return found == layouts_.end() ? nullptr : &*found;
}

void SpeLayoutCache::remember(const SpeLayout& layout) {
  constexpr std::size_t kMostLayouts = 48;
  if (layout.length > SpeLayout::kLongestPattern || layout.fields == 0) return;
  if (layouts_.size() == kMostLayouts) layouts_.clear();
  if (layouts_.empty()) common_mask_.fill(~Vector16{});
  layouts_.push_back(layout);
  for (std::size_t at = 0; at < kUsualVectors; ++at) common_mask_[at] &= layout.pattern_mask[at];
  guesses_.fill(&kNoLayout);
}

}  // namespace tracepipe
