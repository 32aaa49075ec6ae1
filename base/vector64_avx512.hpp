// The wide forms of base/vector64_narrow.hpp for x86-64.
#pragma once

#include <immintrin.h>

#include "base/vector64_narrow.hpp"

namespace tracepipe {

[[nodiscard]] inline bool can_run_wide() {
  return __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
         __builtin_cpu_supports("bmi2");
}

template <class Loop>
[[gnu::target("avx512vbmi,avx512vbmi2,bmi,bmi2"), gnu::flatten]] auto run_wide(Loop loop) {
  return loop(std::true_type{});
}

[[gnu::target("avx512vbmi")]] inline void pick_bytes(const BytePicks& picks, const std::uint8_t* from,
                                                     std::uint8_t* to, std::true_type /*wide*/) {
  const __m512i places = _mm512_load_si512(picks.places.data());
  const __mmask64 placed = _mm512_cmpge_epi8_mask(places, _mm512_setzero_si512());
  const __m512i constants = _mm512_load_si512(picks.constants.data());
  _mm512_storeu_si512(to, _mm512_mask_permutexvar_epi8(constants, placed, places, _mm512_loadu_si512(from)));
}

[[nodiscard, gnu::target("avx512bw")]] inline bool has_pattern(const std::uint8_t* bytes,
                                                               const Vector16* mask, const Vector16* pattern,
                                                               std::true_type /*wide*/) {
  const __m512i masked = _mm512_loadu_si512(bytes) & _mm512_loadu_si512(mask);
  return _mm512_cmpneq_epi32_mask(masked, _mm512_loadu_si512(pattern)) == 0;
}

[[nodiscard, gnu::target("avx512bw")]] inline std::uint64_t fold_bytes(const std::uint8_t* bytes,
                                                                       const Vector16* mask,
                                                                       std::true_type /*wide*/) {
  const __m512i sums =
      _mm512_sad_epu8(_mm512_loadu_si512(bytes) & _mm512_loadu_si512(mask), _mm512_setzero_si512());
  return static_cast<std::uint64_t>(_mm_cvtsi128_si64(_mm512_maskz_cvtepi64_epi8(0xFF, sums)));
}

template <std::uint8_t kFirst, std::uint8_t kLast = kFirst>
[[nodiscard, gnu::target("avx512bw")]] std::uint64_t bytes_between(const std::uint8_t* bytes,
                                                                   std::true_type /*wide*/) {
  const __m512i all = _mm512_loadu_si512(bytes);
  const __m512i first = _mm512_set1_epi8(static_cast<char>(kFirst));
  if constexpr (kFirst == kLast) return _mm512_cmpeq_epi8_mask(all, first);
  if constexpr (kLast == 0xFF) return _mm512_cmpge_epu8_mask(all, first);
  return _mm512_cmple_epu8_mask(_mm512_sub_epi8(all, first),
                                _mm512_set1_epi8(static_cast<char>(kLast - kFirst)));
}

[[gnu::target("avx512vbmi2,avx512bw")]] inline void squeeze_bytes(const std::uint8_t* from,
                                                                  std::uint64_t kept, std::uint8_t* to,
                                                                  std::true_type /*wide*/) {
  _mm512_storeu_si512(to, _mm512_maskz_compress_epi8(kept, _mm512_loadu_si512(from)));
}

}  // namespace tracepipe
