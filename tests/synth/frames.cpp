#include "tests/synth/frames.hpp"

#include <utility>

namespace synth {

void Frames::advance() {
  if (++used_ < kSlots) return;
  append(bytes_, frame_);
  frame_ = {};
  used_ = 0;
}

// An even slot keeps its bit 0 in the frame's last byte.
void Frames::write_data(std::uint8_t byte) {
  if (used_ % 2 == 0) {
    frame_[kSlots] |= static_cast<std::uint8_t>((byte & 1U) << (used_ / 2));
    byte &= 0xFEU;
  }
  frame_[used_] = byte;
  advance();
}

// An id needs an even slot. At an odd one, it changes places with the data byte before it, and its
// extra bit says that this byte still belongs to the old id.
void Frames::change_id(unsigned id) {
  const unsigned slot = used_ & ~1U;
  if (slot != used_) {
    frame_[used_] = static_cast<std::uint8_t>(frame_[slot] | ((unsigned{frame_[kSlots]} >> (slot / 2)) & 1U));
    frame_[kSlots] |= static_cast<std::uint8_t>(1U << (slot / 2));
  }
  frame_[slot] = static_cast<std::uint8_t>((id << 1U) | 1U);
  id_ = id;
  advance();
}

Frames& Frames::add(std::uint8_t trace_id, View bytes) {
  if (trace_id != id_ && !bytes.empty()) change_id(trace_id);
  for (const std::uint8_t byte : bytes) write_data(byte);
  return *this;
}

void Frames::fill_frame() {
  if (used_ != 0 && id_ != 0) change_id(0);
  while (used_ != 0) write_data(0);
  id_ = kNoId;
}

Frames& Frames::barrier() {
  fill_frame();
  for (int word = 0; word < 4; ++word) put(bytes_, 0x7FFF'FFFF, 4);
  return *this;
}

Buffer Frames::take() {
  fill_frame();
  return std::exchange(bytes_, {});
}

}  // namespace synth
