#include "decode/etm/packet_shapes.hpp"

#include <random>

#include "tests/catch.hpp"

namespace tracepipe {
namespace {

// Mostly headers that the shapes know, and so also payloads that look like them.
std::vector<std::uint8_t> random_packets(std::size_t size) {
  constexpr auto kLikely =
      std::to_array<std::uint8_t>({0x90, 0x91, 0x92, 0x93, 0x95, 0x9A, 0x9D, 0xC0, 0xDB, 0xF7, 0xFF, 0xFF});
  std::mt19937 random(static_cast<unsigned>(size));
  std::vector<std::uint8_t> bytes(size);
  for (std::uint8_t& byte : bytes)
    byte = random() % 4 == 0 ? static_cast<std::uint8_t>(random()) : kLikely[random() % kLikely.size()];
  return bytes;
}

TEST_CASE("the vector code finds the steps that reading one packet at a time does") {
  const auto size = GENERATE(as<std::size_t>{}, 81, 97, 1103, 1104, 1105, 5000);
  const std::vector bytes = random_packets(size);
  const AddressHistory history{0x1111'2222'3333'4444, 0x5555'6666'7777'8888, 0x9999'AAAA'BBBB'CCCC};
  PacketShapes shapes;
  const std::uint8_t* numbers = shapes.of(bytes, false);
  for (std::size_t at = 0; at < size - kPlainLookAhead; ++at) {
    if (bytes[at] < kFirstAtomHeader) continue;
    CAPTURE(size, at);
    const std::size_t shape = numbers[at];
    const AtomGroup atoms = plain_atoms_at(&bytes[at]);
    // A reserved header makes a shape that no lookup finds.
    if (*atoms.end == 0x93) {
      CHECK(kStepShapes.atom_bits[shape] == 0);
      continue;
    }
    const PlainAddress address = plain_address_at(atoms.end, history);
    CHECK((load<std::uint32_t>(&bytes[at]) & kStepShapes.atom_bits[shape]) == atoms.packets);
    CHECK(&bytes[at + (shape & StepShapes::kBytesBits)] == atoms.end + address.length);
    CHECK((kStepShapes.payload_at[shape] != 0) == (address.length != 0));
    CHECK(kStepShapes.address_of(shape, &bytes[at], history.data()) == address.address);
  }
}

TEST_CASE("trace with a timestamp after each atom packet gets no shapes") {
  std::vector<std::uint8_t> bytes;
  for (std::uint8_t tick = 0; tick < 100; ++tick) bytes.insert(bytes.end(), {0xF7, 0x02, tick});
  CHECK(PacketShapes().of(bytes, true) == nullptr);
}

}  // namespace
}  // namespace tracepipe
