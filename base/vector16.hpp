// Sixteen bytes at a time. SSE2 and NEON are part of their architectures, so nothing has to be
// chosen at run time; other machines get plain loops.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace tracepipe {

using Vector16 = std::uint8_t __attribute__((vector_size(16)));
using Signed16 = std::int8_t __attribute__((vector_size(16)));
using WordPair = std::uint64_t __attribute__((vector_size(16)));

// All ones in the bytes for which a comparison holds.
[[nodiscard]] inline Vector16 where(Signed16 holds) { return reinterpret_cast<Vector16>(holds); }

[[nodiscard]] inline Vector16 load16(const std::uint8_t* from) {
  Vector16 value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

inline void store16(std::uint8_t* to, Vector16 value) { std::memcpy(to, &value, sizeof(value)); }

[[nodiscard]] inline bool all_zero(Vector16 value) {
#if defined(__SSE2__)
  return _mm_movemask_epi8(_mm_cmpeq_epi8(reinterpret_cast<__m128i>(value), _mm_setzero_si128())) == 0xFFFF;
#elif defined(__aarch64__)
  return vmaxvq_u32(vreinterpretq_u32_u8(value)) == 0;
#else
  unsigned any = 0;
  for (unsigned index = 0; index < 16; ++index) any |= value[index];
  return any == 0;
#endif
}

// Bit n of the result is bit 0 of byte n.
[[nodiscard]] inline unsigned low_bits(Vector16 value) {
#if defined(__SSE2__)
  return static_cast<unsigned>(_mm_movemask_epi8(_mm_slli_epi16(reinterpret_cast<__m128i>(value), 7)));
#elif defined(__aarch64__)
  const int8x16_t places = {0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7};
  const uint8x16_t bits = vshlq_u8(value & 1, places);
  return vaddv_u8(vget_low_u8(bits)) | (unsigned{vaddv_u8(vget_high_u8(bits))} << 8U);
#else
  unsigned bits = 0;
  for (unsigned index = 0; index < 16; ++index) bits |= (value[index] & 1U) << index;
  return bits;
#endif
}

// The same for 64 bytes that are each all ones or all zeros.
[[nodiscard]] inline std::uint64_t mask_of(const std::array<Vector16, 4>& holds) {
#if defined(__aarch64__)
  const Vector16 places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const uint8x16_t sums = vpaddq_u8(vpaddq_u8(holds[0] & places, holds[1] & places),
                                    vpaddq_u8(holds[2] & places, holds[3] & places));
  return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
#else
  const auto part = [&holds](unsigned index) {
#if defined(__SSE2__)
    const auto bits = static_cast<unsigned>(_mm_movemask_epi8(reinterpret_cast<__m128i>(holds[index])));
#else
    const unsigned bits = low_bits(holds[index]);
#endif
    return std::uint64_t{bits} << (16 * index);
  };
  return part(0) | part(1) | part(2) | part(3);
#endif
}

}  // namespace tracepipe
