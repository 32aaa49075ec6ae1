#include "sinks/analysis/code/memory_access.hpp"

namespace tracepipe {

std::optional<MemoryAccess> a64_access(std::uint32_t opcode) {
  const auto bits = [opcode](unsigned low, unsigned width) { return (opcode >> low) & ((1U << width) - 1); };
  const auto is = [opcode](std::uint32_t mask, std::uint32_t value) { return (opcode & mask) == value; };
  const auto access = [](unsigned size, bool writes) {
    return MemoryAccess{static_cast<std::uint8_t>(1U << size), writes};
  };
  const unsigned size = bits(30, 2);  // As a power of two.
  const bool vector = bits(26, 1) != 0;
  const bool loads = bits(22, 1) != 0;

  if (is(0x3F00'0000, 0x0800'0000)) {  // Exclusive, ordered, and compare and swap.
    if (bits(21, 1) == 0) return access(size, !loads);
    if (bits(23, 1) != 0) return access(size, true);     // CAS
    return access(3 + (size & 1U), size < 2 || !loads);  // CASP, LDXP, STXP
  }
  if (is(0x3A00'0000, 0x2800'0000) && size != 3)  // Pairs.
    return access(3 + (vector ? size : size >> 1U), !loads);
  if (is(0x3F20'0C00, 0x3820'0000))  // Atomics, among which LDAPR only reads.
    return access(size, bits(12, 4) != 0xC);
  if (is(0x3F20'0C00, 0x1900'0000)) return access(size, bits(22, 2) == 0);  // LDAPUR, STLUR
  if (!is(0x3A00'0000, 0x3800'0000)) return std::nullopt;
  if (vector) return access(bits(23, 1) != 0 ? 4 : size, !loads);
  return access(size, bits(22, 2) == 0 && !is(0x3F20'0400, 0x3820'0400));  // LDRAA has no store.
}

}  // namespace tracepipe
