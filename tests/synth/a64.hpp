// AArch64 opcodes. A distance is in bytes, from the branch to its target.
#pragma once

#include <cstdint>

namespace synth::a64 {

inline constexpr std::uint32_t kNop = 0xD503'201F;
inline constexpr std::uint32_t kAdd = 0x9100'0400;    // add x0, x0, #1
inline constexpr std::uint32_t kLoad = 0xF940'0020;   // ldr x0, [x1]
inline constexpr std::uint32_t kStore = 0xF900'0020;  // str x0, [x1]
inline constexpr std::uint32_t kBr = 0xD61F'0200;     // br x16
inline constexpr std::uint32_t kBlr = 0xD63F'0100;    // blr x8
inline constexpr std::uint32_t kRet = 0xD65F'03C0;
inline constexpr std::uint32_t kRetaa = 0xD65F'0BFF;
inline constexpr std::uint32_t kEret = 0xD69F'03E0;
inline constexpr std::uint32_t kSvc = 0xD400'0001;
inline constexpr std::uint32_t kIsb = 0xD503'3FDF;

[[nodiscard]] constexpr std::uint32_t offset_field(std::int64_t distance, unsigned bits) {
  return static_cast<std::uint32_t>(distance / 4) & ((1U << bits) - 1);
}

[[nodiscard]] constexpr std::uint32_t b(std::int64_t distance) {
  return 0x1400'0000U | offset_field(distance, 26);
}
[[nodiscard]] constexpr std::uint32_t bl(std::int64_t distance) {
  return 0x9400'0000U | offset_field(distance, 26);
}
[[nodiscard]] constexpr std::uint32_t b_ne(std::int64_t distance) {
  return 0x5400'0001U | (offset_field(distance, 19) << 5U);
}
[[nodiscard]] constexpr std::uint32_t cbz(std::int64_t distance) {
  return 0xB400'0000U | (offset_field(distance, 19) << 5U);
}
[[nodiscard]] constexpr std::uint32_t tbz(std::int64_t distance) {
  return 0x3600'0000U | (offset_field(distance, 14) << 5U);
}

}  // namespace synth::a64
