#include "tests/synth/etm_packets.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace synth {
namespace {

struct AtomPacket {
  unsigned header;
  unsigned atoms;
};

// The packet that takes the most of `count` outcomes, the oldest of which is in bit 0.
AtomPacket densest_packet(std::uint64_t outcomes, unsigned count) {
  // Format 6: 3 to 23 taken, and one more of either kind.
  const unsigned taken = std::min({static_cast<unsigned>(std::countr_one(outcomes)), count - 1, 23U});
  if (taken >= 3) return {(((outcomes >> taken) & 1U) != 0 ? 0xC0U : 0xE0U) | (taken - 3), taken + 1};

  constexpr std::array<std::pair<unsigned, unsigned>, 4> kFormat5{
      {{0x1E, 0xF5}, {0x00, 0xD5}, {0x0A, 0xD6}, {0x15, 0xD7}}};
  for (const auto& [pattern, header] : kFormat5) {
    if (count >= 5 && (outcomes & 0x1FU) == pattern) return {header, 5};
  }
  constexpr std::array<unsigned, 4> kFormat4{0xE, 0x0, 0xA, 0x5};
  for (unsigned index = 0; index < kFormat4.size(); ++index) {
    if (count >= 4 && (outcomes & 0xFU) == kFormat4[index]) return {0xDCU | index, 4};
  }
  const auto low = static_cast<unsigned>(outcomes);
  if (count >= 3) return {0xF8U | (low & 7U), 3};
  if (count == 2) return {0xD8U | (low & 3U), 2};
  return {0xF6U | (low & 1U), 1};
}

}  // namespace

std::uint32_t EtmUnit::configr() const {
  return 1U | (branch_broadcast ? 1U << 3U : 0U) | (cycle_counts ? 1U << 4U : 0U) |
         (context_id ? 1U << 6U : 0U) | (vmid ? 1U << 7U : 0U) | (timestamps ? 1U << 11U : 0U) |
         (return_stack ? 1U << 12U : 0U) | (vmid_is_thread ? 1U << 15U : 0U);
}

void EtmPackets::write_atoms(unsigned keep) {
  while (atom_count_ > keep) {
    const AtomPacket packet = densest_packet(atoms_, atom_count_);
    put(bytes_, packet.header, 1);
    atoms_ >>= packet.atoms;
    atom_count_ -= packet.atoms;
  }
}

void EtmPackets::header(unsigned byte) {
  write_atoms(0);
  put(bytes_, byte, 1);
}

void EtmPackets::write_varint(std::uint64_t value) {
  for (; value > 0x7F; value >>= 7U) put(bytes_, value | 0x80U, 1);
  put(bytes_, value, 1);
}

EtmPackets& EtmPackets::sync() {
  header(0x00);
  bytes_.resize(bytes_.size() + 10);
  header(0x80);
  header(0x01);
  // Which sections follow: INFO, and with cycle counts their threshold.
  put(bytes_, unit_.cycle_counts ? 0x0109 : 0x0001, 2);
  if (unit_.cycle_counts) write_varint(EtmUnit::kCycleThreshold);
  history_ = {};
  last_timestamp_.reset();
  return *this;
}

EtmPackets& EtmPackets::trace_on() {
  header(0x04);
  return *this;
}

EtmPackets& EtmPackets::overflow() {
  header(0x00);
  header(0x05);
  return *this;
}

EtmPackets& EtmPackets::event(unsigned mask) {
  header(0x70U | mask);
  return *this;
}

EtmPackets& EtmPackets::raw(View bytes) {
  write_atoms(0);
  append(bytes_, bytes);
  return *this;
}

EtmPackets& EtmPackets::atoms(std::string_view outcomes) {
  for (const char outcome : outcomes) atom(outcome == 'E');
  return *this;
}

void EtmPackets::write_long_address(std::uint64_t value, unsigned size) {
  put(bytes_, (value >> 2U) & 0x7FU, 1);
  put(bytes_, (value >> 9U) & 0x7FU, 1);
  put(bytes_, value >> 16U, size - 2);
}

void EtmPackets::write_address(std::uint64_t value, const AddressHeaders& headers) {
  const std::uint64_t changed = value ^ history_[0];
  if (const auto* const match = std::ranges::find(history_, value); match != history_.end()) {
    header(headers.exact + static_cast<unsigned>(match - history_.begin()));
  } else if (changed >> 17U == 0) {
    const bool two_bytes = changed >> 9U != 0;
    header(headers.brief);
    put(bytes_, ((value >> 2U) & 0x7FU) | (two_bytes ? 0x80U : 0U), 1);
    if (two_bytes) put(bytes_, value >> 9U, 1);
  } else {
    const bool wide = changed >> 32U != 0;
    header(wide ? headers.long64 : headers.long32);
    write_long_address(value, wide ? 8 : 4);
  }
  remember(value);
}

EtmPackets& EtmPackets::address(std::uint64_t target) {
  write_address(target, {.exact = 0x90, .brief = 0x95, .long32 = 0x9A, .long64 = 0x9D});
  return *this;
}

EtmPackets& EtmPackets::source_address(std::uint64_t branch) {
  write_address(branch, {.exact = 0xB0, .brief = 0xB4, .long32 = 0xB6, .long64 = 0xB8});
  return *this;
}

EtmPackets& EtmPackets::address(std::uint64_t target, const EtmContext& context) {
  const bool wide = (target | history_[0]) >> 32U != 0;
  header(wide ? 0x85 : 0x82);
  write_long_address(target, wide ? 8 : 4);
  write_context(context);
  remember(target);
  return *this;
}

void EtmPackets::write_context(const EtmContext& context) {
  constexpr unsigned kNonSecure = 0x20;
  put(bytes_,
      context.level | (context.aarch64 ? 0x10U : 0U) | kNonSecure | (context.vmid ? 0x40U : 0U) |
          (context.context_id ? 0x80U : 0U),
      1);
  if (context.vmid) put(bytes_, *context.vmid, 4);
  if (context.context_id) put(bytes_, *context.context_id, 4);
}

EtmPackets& EtmPackets::context(const EtmContext& context) {
  header(0x81);
  write_context(context);
  return *this;
}

EtmPackets& EtmPackets::exception(EtmException type, std::uint64_t return_address, bool at_target) {
  header(0x06);
  put(bytes_, (static_cast<unsigned>(type) << 1U) | (at_target ? 0x40U : 0x01U), 1);
  return address(return_address);
}

EtmPackets& EtmPackets::exception_return() {
  if (!unit_.ete) header(0x07);
  return *this;
}

// Only the low bytes that changed are sent: seven bits in each, but eight in the ninth.
EtmPackets& EtmPackets::timestamp(std::uint64_t ticks) {
  header(0x02);
  std::uint64_t changed = last_timestamp_ ? ticks ^ *last_timestamp_ : ~std::uint64_t{0};
  last_timestamp_ = ticks;
  for (unsigned index = 0; index < 8; ++index, ticks >>= 7U) {
    changed >>= 7U;
    put(bytes_, (ticks & 0x7FU) | (changed != 0 ? 0x80U : 0U), 1);
    if (changed == 0) return *this;
  }
  put(bytes_, ticks, 1);
  return *this;
}

EtmPackets& EtmPackets::cycles(std::uint32_t count) {
  const std::uint32_t above = count - EtmUnit::kCycleThreshold;
  if (above < 4) {
    header(0x10U | above);
  } else if (above < 16) {
    header(0x0C);
    put(bytes_, above, 1);
  } else {
    header(0x0E);
    write_varint(above);
  }
  return *this;
}

EtmPackets& EtmPackets::commit(std::uint32_t count) {
  header(0x2D);
  write_varint(count);
  return *this;
}

EtmPackets& EtmPackets::cancel(std::uint32_t count) {
  header(0x2E);
  write_varint(count);
  return *this;
}

const Buffer& EtmPackets::bytes() {
  write_atoms(0);
  return bytes_;
}

Buffer EtmPackets::take() {
  write_atoms(0);
  return std::exchange(bytes_, {});
}

}  // namespace synth
