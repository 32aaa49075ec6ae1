// What can be done with 64 bytes at a time, in the forms that any CPU has. Include base/vector64.hpp.
// Bit n of a mask stands for byte n.
#pragma once

#include <array>
#include <bit>
#include <type_traits>

#include "base/vector16.hpp"

namespace tracepipe {

inline constexpr std::size_t kWideBytes = 64;
inline constexpr std::size_t kVectorsPerWide = kWideBytes / sizeof(Vector16);

[[nodiscard]] inline std::uint64_t bits_below(unsigned place) { return (std::uint64_t{1} << place) - 1; }
[[nodiscard]] inline unsigned count_of(std::uint64_t mask) {
  return static_cast<unsigned>(std::popcount(mask));
}
[[nodiscard]] inline unsigned last_of(std::uint64_t mask) {
  return 63 - static_cast<unsigned>(std::countl_zero(mask));
}

struct alignas(kWideBytes) BytePicks {
  static constexpr std::uint8_t kConstant = 0xFF;

  // For each byte of the result: its place in the input, or kConstant.
  std::array<std::uint8_t, kWideBytes> places{};
  std::array<std::uint8_t, kWideBytes> constants{};  // 0 for a byte that has a place.
};

// Whether the bytes equal `pattern` wherever `mask` has its bits.
[[nodiscard]] inline bool has_pattern(const std::uint8_t* bytes, const Vector16* mask,
                                      const Vector16* pattern, bool /*wide*/) {
  Vector16 difference{};
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kVectorsPerWide; ++at)
    difference |= (load16(bytes + (at * sizeof(Vector16))) & mask[at]) ^ pattern[at];
  return all_zero(difference);
}

// A sum of the bits that `mask` names, for a hash. The wide form may add them up in another way.
[[nodiscard]] inline std::uint64_t fold_bytes(const std::uint8_t* bytes, const Vector16* mask,
                                              bool /*wide*/) {
  Vector16 sum{};
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kVectorsPerWide; ++at) sum += load16(bytes + (at * sizeof(sum))) & mask[at];
  const auto halves = reinterpret_cast<WordPair>(sum);
  return halves[0] + (3 * halves[1]);
}

template <std::uint8_t kFirst, std::uint8_t kLast = kFirst>
[[nodiscard]] std::uint64_t bytes_between(const std::uint8_t* bytes, bool /*wide*/) {
  const auto test = [bytes](unsigned at) {
    const Vector16 some = load16(bytes + at);
    return where(kFirst == kLast ? some == kFirst : some - kFirst <= std::uint8_t{kLast - kFirst});
  };
  return mask_of({test(0), test(16), test(32), test(48)});
}

inline void pick_bytes(const BytePicks& picks, const std::uint8_t* from, std::uint8_t* to, bool /*wide*/) {
  for (std::size_t at = 0; at < kWideBytes; ++at)
    to[at] = picks.places[at] == BytePicks::kConstant ? picks.constants[at] : from[picks.places[at]];
}

// Copies the bytes that `kept` names, with no gaps. It may write all 64.
inline void squeeze_bytes(const std::uint8_t* from, std::uint64_t kept, std::uint8_t* to, bool /*wide*/) {
  for (; kept != 0; kept &= kept - 1) *to++ = from[std::countr_zero(kept)];
}

}  // namespace tracepipe
