// The packets that the hot loop reads in place, with no look at the end of the trace.
#pragma once

#include <bit>

#include "decode/etm/packet_reader.hpp"
#include "decode/etm/timeline.hpp"

namespace tracepipe {

// No function here reads further than this from the packet that it is given.
inline constexpr std::size_t kPlainLookAhead = 80;

using AddressHistory = std::array<Address, 3>;

// Moves the bits of a packet to their places in an address: two up for the first byte, and one for the
// second.
[[nodiscard, gnu::always_inline]] inline Address address_bits(std::uint64_t payload) {
  return payload + (payload & 0xFFFFU) + (2 * (payload & 0xFFU));
}

// How to read an address packet with no branch, since which form comes next cannot be predicted.
// Indexed by the header, and the top bit of the byte after it.
struct PlainAddressForm {
  std::uint64_t kept = 0;     // Bits that come from an earlier address.
  std::uint64_t payload = 0;  // Bits of the packet that are part of the address.
  std::uint8_t earlier = 0;   // Which earlier address.
  std::uint8_t length = 0;    // 0 if this is no plain AArch64 address.
};

inline constexpr auto kAddressForms = [] {
  constexpr std::uint64_t kAll = ~std::uint64_t{0};
  std::array<PlainAddressForm, 512> forms{};
  for (const unsigned continues : {0U, 256U}) {
    for (std::uint8_t earlier = 0; earlier < 3; ++earlier) {
      forms[continues + 0x90 + earlier] = {.kept = kAll, .earlier = earlier, .length = 1};
    }
    forms[continues + 0x9A] = {.kept = kAll << 32U, .payload = 0xFFFF'7F7F, .length = 5};
    forms[continues + 0x9D] = {.payload = (kAll << 16U) | 0x7F7F, .length = 9};
  }
  forms[0x95] = {.kept = kAll << 9U, .payload = 0x7F, .length = 2};
  forms[256 + 0x95] = {.kept = kAll << 17U, .payload = 0xFF7F, .length = 3};
  return forms;
}();

struct PlainAddress {
  Address address;
  unsigned length;  // 0 if the packet is something else.
};

[[gnu::always_inline]] inline PlainAddress plain_address_at(const std::uint8_t* packet,
                                                            const AddressHistory& history) {
  const auto payload = load<std::uint64_t>(packet + 1);
  const PlainAddressForm& form = kAddressForms[*packet + ((payload & 0x80U) << 1U)];
  return {(history[form.earlier] & form.kept) + address_bits(payload & form.payload), form.length};
}

[[gnu::always_inline]] inline void remember(Address address, AddressHistory& history) {
  // One at a time: a vector load could not take its halves from two stores.
  history[2] = history[1];
  asm volatile("" ::: "memory");
  history[1] = history[0];
  history[0] = address;
}

// Eight for each atom packet at the start of four bytes. Such a packet has its top two bits set.
[[gnu::always_inline]] inline unsigned leading_atom_bits(std::uint32_t word) {
  const std::uint64_t others = (~(word & (word << 1U)) & 0x8080'8080U) | (std::uint64_t{0x80} << 32U);
  return static_cast<unsigned>(std::countr_zero(others)) - 7;
}

[[nodiscard]] inline bool is_timestamp(std::uint8_t header) { return (header | 1U) == 3; }
[[nodiscard]] inline bool is_cycle_count(std::uint8_t header) { return header >= 0x0C && header <= 0x1F; }

// If a timestamp of up to three bytes is at `packet`, moves past it and brings `ticks` up to date.
[[gnu::always_inline]] inline bool take_short_timestamp(const std::uint8_t*& packet, std::uint64_t& ticks) {
  const auto word = load<std::uint32_t>(packet);
  if ((word & 0x80FFU) == 0x02) [[likely]] {
    ticks = (ticks & ~std::uint64_t{0x7F}) | packet[1];
    packet += 2;
    return true;
  }
  if (!is_timestamp(*packet)) return false;
  const auto short_field = [](const std::uint8_t* field) {
    return static_cast<unsigned>(std::countr_zero(~load<std::uint32_t>(field) & 0x0080'8080U) / 8) + 1;
  };
  const unsigned bytes = short_field(packet + 1);
  // Its cycle count repeats cycles that the next cycle count packet covers too.
  const unsigned cycle_bytes = (word & 1U) != 0 ? short_field(packet + 1 + bytes) : 0;
  if (std::max(bytes, cycle_bytes) > 3) return false;
  const std::uint64_t value =
      ((word >> 8U) & 0x7FU) | ((word >> 9U) & 0x3F80U) | ((word >> 10U) & 0x1F'C000U);
  const std::uint64_t replaced = (std::uint64_t{1} << (7 * bytes)) - 1;
  ticks = (ticks & ~replaced) | (value & replaced);
  packet += 1 + bytes + cycle_bytes;
  return true;
}

[[gnu::always_inline]] inline bool take_quiet_timestamp(const std::uint8_t*& packet, std::uint64_t& ticks,
                                                        const QuietTicks& quiet) {
  const std::uint8_t* next = packet;
  std::uint64_t value = ticks;
  if (!take_short_timestamp(next, value) || !quiet.contain(value)) return false;
  packet = next;
  ticks = value;
  return true;
}

// Up to four atom packets, which make one step.
struct AtomGroup {
  std::uint32_t packets = 0;
  const std::uint8_t* end = nullptr;
  std::uint64_t ticks = 0;  // After the timestamps among them.
  bool dated = false;       // It ends with a timestamp.
};

[[gnu::always_inline]] inline AtomGroup plain_atoms_at(const std::uint8_t* packet) {
  const auto word = load<std::uint32_t>(packet);
  const unsigned bits = leading_atom_bits(word);
  return {static_cast<std::uint32_t>(word & ((std::uint64_t{1} << bits) - 1)), packet + (bits / 8)};
}

// The same, but with the atom packets that follow quiet timestamps. Where a mark comes to lie, a step has to
// end, so such a packet joins only if the timestamp that dates it is quiet too.
[[gnu::always_inline]] inline AtomGroup atom_group_at(const std::uint8_t* packet, std::uint64_t ticks,
                                                      const QuietTicks& quiet) {
  AtomGroup group = plain_atoms_at(packet);
  group.ticks = ticks;
  const std::uint8_t* next = group.end;
  if (!is_timestamp(*next) || !take_quiet_timestamp(next, ticks, quiet)) return group;
  auto bits = static_cast<unsigned>(8 * (group.end - packet));
  for (std::uint32_t packets = group.packets;;) {
    group = {packets, next, ticks, true};
    if (bits == 32 || *next < kFirstAtomHeader) return group;
    do {
      packets |= std::uint32_t{*next++} << bits;
      bits += 8;
    } while (*next >= kFirstAtomHeader && bits != 32);
    if (take_quiet_timestamp(next, ticks, quiet)) [[likely]]
      continue;
    // An indirect branch's address can come before its timestamp.
    const std::uint8_t* after = next + plain_address_at(next, {}).length;
    return take_quiet_timestamp(after, ticks, quiet) ? AtomGroup{packets, next, group.ticks} : group;
  }
}

}  // namespace tracepipe
