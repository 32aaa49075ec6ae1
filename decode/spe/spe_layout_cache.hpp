#pragma once

#include <vector>

#include "base/hash.hpp"
#include "decode/spe/spe_layout.hpp"

namespace tracepipe {

struct FoundSpeRecord {
  const SpeLayout* layout;
  const std::uint8_t* record;
};

// The layouts met so far. Which one comes next cannot be predicted, so it is not searched for: the bytes
// that are headers or padding in every layout hash to a guess, which one comparison confirms.
//
// It reads SpeLayout::kLongestPattern bytes of each record.
class SpeLayoutCache {
 public:
  static constexpr std::size_t kPrefetchDistance = 2048;  // Another core has just written the bytes.

  SpeLayoutCache() { guesses_.fill(&kNoLayout); }

  // Null if no layout fits.
  [[nodiscard]] const SpeLayout* match(const std::uint8_t* record) {
    const SpeLayout*& guess = guesses_[signature_of(record, common_mask_)];
    if (fits(*guess, record, guess->length)) [[likely]]
      return guess;
    const SpeLayout* found = search(record);
    if (found != nullptr) guess = found;
    return found;
  }

  // Fills `found` for as long as records of one length follow each other, and says how many those were.
  // It does not search.
  std::size_t match_each(const std::uint8_t* record, std::size_t length,
                         std::span<FoundSpeRecord> found) const;

  void remember(const SpeLayout& layout);

 private:
  static constexpr std::size_t kUsualVectors = 4;
  using Mask = std::array<Vector16, kUsualVectors>;
  static constexpr SpeLayout kNoLayout{.pattern = {Vector16{1}}};  // No record fits it.

  [[nodiscard]] static std::uint8_t signature_of(const std::uint8_t* record, const Mask& mask) {
    Vector16 sum{};
#pragma GCC unroll 4
    for (std::size_t at = 0; at < kUsualVectors; ++at) sum += load16(record + (at * sizeof(sum))) & mask[at];
    using Halves = std::uint64_t __attribute__((vector_size(16)));
    const auto halves = reinterpret_cast<Halves>(sum);
    return static_cast<std::uint8_t>(((halves[0] + (3 * halves[1])) * kGoldenRatio) >> 56U);
  }

  [[nodiscard]] static bool fits(const SpeLayout& layout, const std::uint8_t* record, std::size_t length) {
    Vector16 difference{};
    const auto compare = [&](std::size_t from) {
#pragma GCC unroll 4
      for (std::size_t at = from; at < from + kUsualVectors; ++at)
        difference |=
            (load16(record + (at * sizeof(Vector16))) & layout.pattern_mask[at]) ^ layout.pattern[at];
    };
    compare(0);
    if (length > sizeof(Mask)) [[unlikely]]
      compare(kUsualVectors);
    return all_zero(difference);
  }

  [[nodiscard]] const SpeLayout* search(const std::uint8_t* record) const;

  std::vector<SpeLayout> layouts_;
  Mask common_mask_{};
  std::array<const SpeLayout*, 256> guesses_{};
};

}  // namespace tracepipe
