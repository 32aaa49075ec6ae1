// The wide forms of base/vector64_narrow.hpp for arm64, where those are not NEON already.
#pragma once

#include "base/vector64_narrow.hpp"

namespace tracepipe {

[[nodiscard]] constexpr bool can_run_wide() { return true; }

inline void pick_bytes(const BytePicks& picks, const std::uint8_t* from, std::uint8_t* to,
                       std::true_type /*wide*/) {
  const uint8x16x4_t input = vld1q_u8_x4(from);
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kWideBytes; at += sizeof(Vector16))
    store16(to + at, vqtbl4q_u8(input, load16(&picks.places[at])) | load16(&picks.constants[at]));
}

// For each mask of eight bytes, the places of those that it names.
inline constexpr auto kKeptPlaces = [] {
  std::array<std::array<std::uint8_t, 8>, 256> places{};
  for (unsigned mask = 0; mask < places.size(); ++mask) {
    for (unsigned left = mask, count = 0; left != 0; left &= left - 1)
      places[mask][count++] = static_cast<std::uint8_t>(std::countr_zero(left));
  }
  return places;
}();

inline void squeeze_bytes(const std::uint8_t* from, std::uint64_t kept, std::uint8_t* to,
                          std::true_type /*wide*/) {
  // Each byte of it counts those that are kept before one eighth.
  const std::uint64_t before =
      vget_lane_u64(vreinterpret_u64_u8(vcnt_u8(vcreate_u8(kept))), 0) * 0x0101'0101'0101'0100;
#pragma GCC unroll 8
  for (std::size_t at = 0; at < kWideBytes; at += 8) {
    const uint8x8_t places = vld1_u8(kKeptPlaces[(kept >> at) & 0xFFU].data());
    vst1_u8(to + ((before >> at) & 0xFFU), vtbl1_u8(vld1_u8(from + at), places));
  }
}

}  // namespace tracepipe
