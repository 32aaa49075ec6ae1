// Where each step of plain flow ends, worked out for sixteen bytes at a time. The hot loop then gets from
// one step to the next with one load, and not with a chain of loads that each wait for the one before.
#pragma once

#include <vector>

#include "decode/etm/plain_packets.hpp"

namespace tracepipe {

// Up to four atom packets and, if a plain address follows them, that too.
struct alignas(64) StepShape {
  // A shape's number is the sum of its bytes, of these for each atom packet but the first, and of these
  // for the earlier address that it repeats.
  static constexpr std::uint8_t kBytesBits = 0x0F;
  static constexpr std::uint8_t kPerAtomPacket = 0x10;
  static constexpr std::uint8_t kPerEarlier = 0x40;

  PlainAddressForm address;
  std::uint32_t atom_bits = 0;
  std::size_t payload = 0;  // Where the address's payload starts.
};

inline constexpr auto kStepShapes = [] {
  std::array<StepShape, 256> shapes{};
  for (unsigned packets = 1; packets <= 4; ++packets) {
    for (const PlainAddressForm& form : kAddressForms) {
      shapes[packets + form.length + ((packets - 1) * StepShape::kPerAtomPacket) +
             (unsigned{form.earlier} * StepShape::kPerEarlier)] = {
          form, static_cast<std::uint32_t>((std::uint64_t{1} << (8 * packets)) - 1), packets + 1};
    }
  }
  return shapes;
}();

// For each byte of a piece, the number of the shape that starts there if the byte is an atom packet.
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
