#pragma once

#include <vector>

#include "base/hash.hpp"
#include "decode/spe/spe_layout.hpp"

namespace tracepipe {

// The layouts met so far. Which one comes next cannot be predicted, so it is not searched for: the bytes
// that are headers or padding in every layout hash to a guess, which one comparison confirms.
//
// It reads SpeLayout::kLongestPattern bytes of each record.
class SpeLayoutCache {
 public:
  SpeLayoutCache() { guesses_.fill(&kNoLayout); }

  // The layout that such a record had the last time. It may not fit.
  [[nodiscard]] const SpeLayout& guess(const std::uint8_t* record, auto wide) const {
    return *guesses_[signature_of(record, wide)];
  }

  // `wide` is as from run_wide_if_able().
  [[nodiscard]] static bool fits(const SpeLayout& layout, const std::uint8_t* record, std::size_t length,
                                 auto wide) {
    static_assert(SpeLayout::kLongestPattern == 2 * kWideBytes);
    if (!has_pattern(record, layout.pattern_mask.data(), layout.pattern.data(), wide)) [[unlikely]]
      return false;
    if (length <= kWideBytes) [[likely]]
      return true;
    return has_pattern(record + kWideBytes, &layout.pattern_mask[kVectorsPerWide],
                       &layout.pattern[kVectorsPerWide], wide);
  }

  // Null if no layout fits.
  [[nodiscard]] const SpeLayout* match(const std::uint8_t* record, auto wide) {
    return search(record, guesses_[signature_of(record, wide)]);
  }

  void remember(const SpeLayout& layout);

 private:
  static constexpr SpeLayout kNoLayout{.pattern = {Vector16{1}}};  // No record fits it.

  [[nodiscard]] std::uint8_t signature_of(const std::uint8_t* record, auto wide) const {
    return static_cast<std::uint8_t>((fold_bytes(record, common_mask_.data(), wide) * kGoldenRatio) >> 56U);
  }
  const SpeLayout* search(const std::uint8_t* record, const SpeLayout*& guess);

  std::vector<SpeLayout> layouts_;
  alignas(kWideBytes) std::array<Vector16, kVectorsPerWide> common_mask_{};
  std::array<const SpeLayout*, 256> guesses_{};
};

}  // namespace tracepipe
