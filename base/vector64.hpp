// Sixty-four bytes at a time, in any order. Every arm64 CPU can do that, with NEON's table lookup. An x86-64
// CPU needs AVX-512 VBMI, so a loop that gains from it is compiled twice, and run_wide_if_able() chooses.
#pragma once

#include <array>
#include <type_traits>

#include "base/vector16.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tracepipe {

inline constexpr std::size_t kWideBytes = 64;
inline constexpr std::size_t kVectorsPerWide = kWideBytes / sizeof(Vector16);

struct alignas(kWideBytes) BytePicks {
  static constexpr std::uint8_t kConstant = 0xFF;

  // For each byte of the result: its place in the input, or kConstant.
  std::array<std::uint8_t, kWideBytes> places{};
  std::array<std::uint8_t, kWideBytes> constants{};  // 0 for a byte that has a place.
};

// Whether the bytes equal `pattern` wherever `mask` has its bits. `wide` is what the loop was called with.
[[nodiscard]] inline bool has_pattern(const std::uint8_t* bytes, const Vector16* mask,
                                      const Vector16* pattern, bool /*wide*/) {
  Vector16 difference{};
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kVectorsPerWide; ++at)
    difference |= (load16(bytes + (at * sizeof(Vector16))) & mask[at]) ^ pattern[at];
  return all_zero(difference);
}

template <bool kWide, class Loop>
[[gnu::flatten]] auto run_inlined(Loop loop) {
  return loop(std::bool_constant<kWide>{});
}

#if defined(__x86_64__)

inline constexpr bool kAlwaysWide = false;

template <class Loop>
[[gnu::target("avx512vbmi,bmi,bmi2"), gnu::flatten]] auto run_wide(Loop loop) {
  return loop(std::true_type{});
}

[[gnu::target("avx512vbmi")]] inline void pick_bytes(const BytePicks& picks, const std::uint8_t* from,
                                                     std::uint8_t* to) {
  const __m512i places = _mm512_load_si512(picks.places.data());
  const __mmask64 placed = _mm512_cmpge_epi8_mask(places, _mm512_setzero_si512());
  const __m512i constants = _mm512_load_si512(picks.constants.data());
  _mm512_storeu_si512(to, _mm512_mask_permutexvar_epi8(constants, placed, places, _mm512_loadu_si512(from)));
}

[[nodiscard, gnu::target("avx512vbmi")]] inline bool has_pattern(const std::uint8_t* bytes,
                                                                 const Vector16* mask,
                                                                 const Vector16* pattern,
                                                                 std::true_type /*wide*/) {
  const __m512i masked = _mm512_loadu_si512(bytes) & _mm512_loadu_si512(mask);
  return _mm512_cmpneq_epi32_mask(masked, _mm512_loadu_si512(pattern)) == 0;
}

#elif defined(__aarch64__)

inline constexpr bool kAlwaysWide = true;

inline void pick_bytes(const BytePicks& picks, const std::uint8_t* from, std::uint8_t* to) {
  const uint8x16x4_t input = vld1q_u8_x4(from);
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kWideBytes; at += sizeof(Vector16))
    store16(to + at, vqtbl4q_u8(input, load16(&picks.places[at])) | load16(&picks.constants[at]));
}

#else

inline constexpr bool kAlwaysWide = false;

inline void pick_bytes(const BytePicks& picks, const std::uint8_t* from, std::uint8_t* to) {
  for (std::size_t at = 0; at < kWideBytes; ++at)
    to[at] = picks.places[at] == BytePicks::kConstant ? picks.constants[at] : from[picks.places[at]];
}

#endif

// Calls loop(std::true_type) if that may use pick_bytes(), and otherwise loop(std::false_type).
template <class Loop>
auto run_wide_if_able(Loop loop) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("bmi2")) return run_wide(loop);
#endif
  return run_inlined<kAlwaysWide>(loop);
}

}  // namespace tracepipe
