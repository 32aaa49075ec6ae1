// Sixty-four bytes at a time. Every arm64 CPU can put them in any order, with NEON's table lookup. An x86-64
// CPU needs AVX-512 VBMI2, so a loop that gains from it is compiled twice, and run_wide_if_able() chooses.
// The loop passes its argument on to each operation's `wide` parameter.
#pragma once

#include "base/vector64_narrow.hpp"

#if defined(__x86_64__)
#include "base/vector64_avx512.hpp"
#elif defined(__aarch64__)
#include "base/vector64_neon.hpp"
#endif

namespace tracepipe {

template <bool kWide, class Loop>
[[gnu::flatten]] auto run_inlined(Loop loop) {
  return loop(std::bool_constant<kWide>{});
}

#if !defined(__x86_64__) && !defined(__aarch64__)
[[nodiscard]] constexpr bool can_run_wide() { return false; }
#endif

// Calls loop(std::true_type) if can_run_wide(), and otherwise loop(std::false_type).
template <class Loop>
auto run_wide_if_able(Loop loop) {
#if defined(__x86_64__)
  return can_run_wide() ? run_wide(loop) : run_inlined<false>(loop);
#else
  return run_inlined<can_run_wide()>(loop);
#endif
}

}  // namespace tracepipe
