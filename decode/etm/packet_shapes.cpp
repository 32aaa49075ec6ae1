#include "decode/etm/packet_shapes.hpp"

#include <algorithm>

#include "base/vector64.hpp"

namespace tracepipe {
namespace {

constexpr std::uint8_t kAtomPart = StepShapes::kPerAtomPacket + 1;

// What each byte adds to the shape of the atom packets in front of it.
Vector16 parts_at(const std::uint8_t* packets) {
  const Vector16 headers = load16(packets);
  const auto plain = [&](std::uint8_t header) {
    return where(headers == header) & kAddressForms[header].length;
  };
  static_assert(StepShapes::kPerEarlier == 1U << 6U);
  const Vector16 repeated = where((headers & 0xFC) == 0x90) & ((headers << 6) | 1);
  const Vector16 continues = where(reinterpret_cast<Signed16>(load16(packets + 1)) < 0);
  const Vector16 short_address = where(headers == 0x95) & (2 - continues);
  const Vector16 atom = where((headers & kFirstAtomHeader) == kFirstAtomHeader) & kAtomPart;
  return repeated | short_address | plain(0x9A) | plain(0x9D) | atom;
}

// A payload byte looks like a timestamp's header now and then, but far less often than this.
bool has_dense_timestamps(Bytes bytes) {
  const std::size_t blocks = std::min<std::size_t>(bytes.size() / kWideBytes, 32);
  std::size_t found = 0;
  for (std::size_t block = 0; block < blocks; ++block)
    found += count_of(bytes_between<0x02, 0x03>(&bytes[block * kWideBytes], false));
  return found > 2 * blocks;
}

}  // namespace

void work_out_parts(Bytes bytes, std::uint8_t* numbers) {
  for (std::size_t at = 0; at < bytes.size() + (2 * sizeof(Vector16)); at += sizeof(Vector16))
    store16(numbers + at, parts_at(bytes.data() + at));
}

void add_up_parts(std::size_t size, std::uint8_t* numbers) {
  for (std::size_t at = 0; at < size; at += sizeof(Vector16)) {
    const auto from = [&](std::size_t next, Vector16 rest) {
      const Vector16 part = load16(numbers + at + next);
      return part + (where(part == kAtomPart) & rest);
    };
    const Vector16 fifth = load16(numbers + at + 4);
    store16(numbers + at, from(1, from(2, from(3, fifth & ~where(fifth == kAtomPart)))) + 1);
  }
}

void PacketShapes::work_out(Bytes bytes, bool timed) {
  known_ = true;
  dense_ = timed && has_dense_timestamps(bytes);
  if (dense_) return;
  if (numbers_.size() < bytes.size()) numbers_.resize(bytes.size());
  constexpr std::size_t kAtOnce = 2048;  // So that the parts are still in the nearest cache.
  const Bytes looked_at = bytes.first(bytes.size() - kPlainLookAhead);
  for (std::size_t at = 0; at < looked_at.size(); at += kAtOnce) {
    const std::size_t size = std::min(kAtOnce, looked_at.size() - at);
    work_out_parts(looked_at.subspan(at, size), &numbers_[at]);
    add_up_parts(size, &numbers_[at]);
  }
}

}  // namespace tracepipe
