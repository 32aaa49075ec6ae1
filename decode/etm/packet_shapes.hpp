// Where each step of plain flow ends, worked out for sixteen bytes at a time. The hot loop then gets from
// one step to the next with one load, and not with a chain of loads that each wait for the one before.
#pragma once

#include <vector>

#include "decode/etm/plain_packets.hpp"

namespace tracepipe {

// A shape is up to four atom packets and, if a plain address follows them, that too. Each of its fields
// has an array, so that the hot loop reaches them all with one base and the shape's number.
struct StepShapes {
  // A shape's number is the sum of its bytes, of these for each atom packet but the first, and of these
  // for the earlier address that it repeats.
  static constexpr std::uint8_t kBytesBits = 0x0F;
  static constexpr std::uint8_t kPerAtomPacket = 0x10;
  static constexpr std::uint8_t kPerEarlier = 0x40;

  std::array<std::uint32_t, 256> atom_bits{};
  std::array<std::uint8_t, 256> payload_at{};  // 0 if there is no address.
  // As in PlainAddressForm.
  std::array<std::uint8_t, 256> earlier{};
  std::array<std::uint64_t, 256> kept{};
  std::array<std::uint64_t, 256> payload{};

  // `history` points to the latest address, which the earlier ones follow.
  [[nodiscard, gnu::always_inline]] Address address_of(std::size_t shape, const std::uint8_t* packets,
                                                       const Address* history) const {
    return (history[earlier[shape]] & kept[shape]) +
           address_bits(load<std::uint64_t>(packets + payload_at[shape]) & payload[shape]);
  }
};

inline constexpr auto kStepShapes = [] {
  StepShapes shapes;
  for (unsigned packets = 1; packets <= 4; ++packets) {
    for (const PlainAddressForm& form : kAddressForms) {
      const unsigned shape = packets + form.length + ((packets - 1) * StepShapes::kPerAtomPacket) +
                             (unsigned{form.earlier} * StepShapes::kPerEarlier);
      shapes.atom_bits[shape] = static_cast<std::uint32_t>((std::uint64_t{1} << (8 * packets)) - 1);
      shapes.payload_at[shape] = static_cast<std::uint8_t>(form.length != 0 ? packets + 1 : 0);
      shapes.earlier[shape] = form.earlier;
      shapes.kept[shape] = form.kept;
      shapes.payload[shape] = form.payload;
    }
  }
  return shapes;
}();

// These two, in turn, give each byte the number of the shape that starts there if the byte is an atom packet.
// In between, a 0 in an atom packet's place ends the shapes in front of it. They read and write up to
// kPlainLookAhead bytes too many.
void work_out_parts(Bytes bytes, std::uint8_t* numbers);
void add_up_parts(std::size_t size, std::uint8_t* numbers);

// Those of a whole piece.
class PacketShapes {
 public:
  void forget() { known_ = false; }

  // Valid up to kPlainLookAhead before the end of `bytes`. Null if timestamps break up most of the steps.
  [[nodiscard]] const std::uint8_t* of(Bytes bytes, bool timed) {
    if (!known_) work_out(bytes, timed);
    return dense_ ? nullptr : numbers_.data();
  }

 private:
  void work_out(Bytes bytes, bool timed);

  std::vector<std::uint8_t> numbers_;
  bool known_ = false;
  bool dense_ = false;
};

}  // namespace tracepipe
