#pragma once

#include <vector>

#include "base/hash.hpp"
#include "base/vector16.hpp"
#include "decode/spe/spe_layout.hpp"

namespace tracepipe {

// The layouts met so far. Which one comes next cannot be predicted, so it is not searched for: the bytes
// that are headers or padding in every layout hash to a guess, which one comparison confirms.
class SpeLayoutCache {
 public:
  // Each reads SpeLayout::kLongestPattern bytes. Null if no layout fits.
  [[nodiscard]] const SpeLayout* match(const std::uint8_t* record) {
    const SpeLayout*& layout = guesses_[signature_of(record)];
    if (layout == nullptr || !fits(*layout, record)) [[unlikely]] {
      layout = search(record);
    }
    return layout;
  }

  // The two halves of match(), for a loop each. They do not search.
  [[nodiscard]] const SpeLayout* guess(const std::uint8_t* record) const {
    return guesses_[signature_of(record)];
  }
  [[nodiscard]] static bool confirm(const SpeLayout* layout, const std::uint8_t* record) {
    return layout != nullptr && fits(*layout, record);
  }

  void remember(const SpeLayout& layout);

 private:
  static constexpr std::size_t kUsualSize = 64;

  [[nodiscard]] std::uint8_t signature_of(const std::uint8_t* record) const {
    Vector16 sum{};
#pragma GCC unroll 4
    for (std::size_t at = 0; at < kUsualSize; at += sizeof(Vector16))
      sum += load16(record + at) & load16(&common_mask_[at]);
    using Words = std::uint64_t __attribute__((vector_size(16)));
    const auto words = reinterpret_cast<Words>(sum);
    return static_cast<std::uint8_t>(((words[0] + (3 * words[1])) * kGoldenRatio) >> 56U);
  }

  [[nodiscard]] static bool fits(const SpeLayout& layout, const std::uint8_t* record) {
    Vector16 difference{};
    const auto compare = [&](std::size_t from) {
#pragma GCC unroll 4
      for (std::size_t at = from; at < from + kUsualSize; at += sizeof(Vector16)) {
        difference |= (load16(record + at) & load16(&layout.pattern_mask[at])) ^ load16(&layout.pattern[at]);
      }
    };
    compare(0);
    if (layout.length > kUsualSize) compare(kUsualSize);
    return all_zero(difference);
  }

  [[nodiscard]] const SpeLayout* search(const std::uint8_t* record) const;

  std::vector<SpeLayout> layouts_;
  alignas(16) std::array<std::uint8_t, kUsualSize> common_mask_{};
  std::array<const SpeLayout*, 256> guesses_{};
};

}  // namespace tracepipe
