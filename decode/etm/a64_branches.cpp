#include "decode/etm/a64_branches.hpp"

namespace tracepipe {
namespace {

constexpr bool matches(std::uint32_t opcode, std::uint32_t mask, std::uint32_t value) {
  return (opcode & mask) == value;
}

// The signed count of instructions in `width` bits from bit `low`, in bytes.
constexpr std::int32_t displacement(std::uint32_t opcode, unsigned low, unsigned width) {
  return (static_cast<std::int32_t>(opcode << (32 - low - width)) >> (32 - width)) * 4;
}

// FEAT_CMPBR
constexpr bool is_compare_and_branch(std::uint32_t opcode) {
  return (matches(opcode, 0xFF00'0000, 0x7400'0000) && !matches(opcode, 0xC000, 0x4000)) ||
         matches(opcode, 0xFF00'C000, 0xF400'0000) || matches(opcode, 0x7F00'4000, 0x7500'0000);
}

// FEAT_PAuth_LR
constexpr bool is_return_with_modifier(std::uint32_t opcode) {
  return matches(opcode, 0xFFC0'001F, 0x5500'001F) || matches(opcode, 0xFFFF'FBE0, 0xD65F'0BE0);
}

// FEAT_S1POE2
constexpr bool is_texit(std::uint32_t opcode) { return matches(opcode, 0xFFFF'FBFF, 0xD6FF'03E0); }

BranchKind indirect_kind(std::uint32_t opcode) {
  if (matches(opcode, 0xFFDF'FC1F, 0xD61F'0000) ||  // BR, BLR
      matches(opcode, 0xFFDF'F800, 0xD71F'0800) ||  // BRAA, BLRAA and their B keys
      matches(opcode, 0xFFDF'F81F, 0xD61F'081F)) {  // BRAAZ, BLRAAZ
    return (opcode & 0x0020'0000U) != 0 ? BranchKind::indirect_call : BranchKind::indirect_jump;
  }
  if (matches(opcode, 0xFFFF'FC1F, 0xD65F'0000) || is_return_with_modifier(opcode))
    return BranchKind::function_return;
  if (opcode == 0xD69F'03E0 || matches(opcode, 0xFFFF'FBFF, 0xD69F'0BFF) || is_texit(opcode)) {
    return BranchKind::exception_return;
  }
  return BranchKind::none;
}

}  // namespace

Waypoint classify_a64(std::uint32_t opcode, bool waits_take_atoms) {
  const auto conditional = [opcode](unsigned width) {
    return Waypoint{
        .displacement = displacement(opcode, 5, width), .kind = BranchKind::jump, .conditional = true};
  };
  if (matches(opcode, 0x7C00'0000, 0x1400'0000)) {  // B, BL
    return {.displacement = displacement(opcode, 0, 26),
            .kind = opcode >> 31U != 0 ? BranchKind::call : BranchKind::jump};
  }
  if (matches(opcode, 0xFF00'0000, 0x5400'0000)) return conditional(19);  // B.cond, BC.cond
  if (matches(opcode, 0x7E00'0000, 0x3400'0000)) return conditional(19);  // CBZ, CBNZ
  if (matches(opcode, 0x7E00'0000, 0x3600'0000)) return conditional(14);  // TBZ, TBNZ
  if (is_compare_and_branch(opcode)) return conditional(9);

  const bool is_wait = matches(opcode, 0xFFFF'FFDF, 0xD503'205F) ||  // WFE, WFI
                       matches(opcode, 0xFFFF'FFC0, 0xD503'1000);    // WFET, WFIT
  if (matches(opcode, 0xFFFF'F0FF, 0xD503'30DF) ||                   // ISB
      matches(opcode, 0xFFFF'FFE0, 0xD523'3060) ||                   // TSTART
      (is_wait && waits_take_atoms)) {
    return {.kind = BranchKind::barrier};
  }
  return {.kind = indirect_kind(opcode)};
}

std::uint32_t as_classic_opcode(std::uint32_t opcode) {
  constexpr std::uint32_t kRet = 0xD65F'03C0;
  constexpr std::uint32_t kEret = 0xD69F'03E0;
  constexpr std::uint32_t kCbz = 0x3400'0000;
  if (is_return_with_modifier(opcode)) return kRet;
  if (is_texit(opcode)) return kEret;
  if (is_compare_and_branch(opcode)) {
    return kCbz | ((static_cast<std::uint32_t>(displacement(opcode, 5, 9) / 4) & 0x7'FFFFU) << 5U);
  }
  return opcode;
}

}  // namespace tracepipe
