#include "decode/etm/frame_splitter.hpp"

#include <bit>

#include "base/byte_cursor.hpp"
#include "base/vector16.hpp"

namespace tracepipe {
namespace {

constexpr unsigned kEvenBytes = 0x5555;
constexpr unsigned kDataBytes = 15;
constexpr std::size_t kPrefetchDistance = 2048;

// A frame's last byte, with bit k moved to bit 0 of byte 2k.
constexpr auto kSpreadBits = [] {
  std::array<std::array<std::uint8_t, 16>, 256> table{};
  for (std::size_t extra = 0; extra < table.size(); ++extra) {
    for (std::size_t bit = 0; bit < 8; ++bit) table[extra][2 * bit] = (extra >> bit) & 1U;
  }
  return table;
}();

}  // namespace

std::uint8_t* SourceBytes::end_with_room_for(std::size_t count) {
  const std::size_t needed = size_ + count + sizeof(Vector16);
  if (needed > buffer_.size()) buffer_.resize(needed + (needed / 2));
  return buffer_.data() + size_;
}

void SourceBytes::append(Bytes more) {
  // Not std::ranges::copy, which in GCC 12 takes const bytes one at a time.
  std::copy_n(more.data(), more.size(), end_with_room_for(more.size()));
  size_ += more.size();
}

void SourceBytes::drop_front(std::size_t count) {
  if (count == 0) return;
  std::memmove(buffer_.data(), buffer_.data() + count, size_ - count);
  size_ -= count;
}

bool FrameSplitter::is_barrier(Bytes frame) {
  constexpr std::uint64_t kTwoSyncs = 0x7FFF'FFFF'7FFF'FFFF;
  return load<std::uint64_t>(frame.data()) == kTwoSyncs && load<std::uint64_t>(&frame[8]) == kTwoSyncs;
}

std::uint8_t* FrameSplitter::switch_to(std::uint8_t id, const std::uint8_t* written_to, std::size_t room) {
  SourceBytes& old = sources_[current_];
  if (written_to != nullptr && current_ != kFiller)
    old.size_ = static_cast<std::size_t>(written_to - old.buffer_.data());
  current_ = id < kFirstReserved ? id : kFiller;
  if (current_ != kFiller && !is_active_[current_]) {
    is_active_[current_] = true;
    active_.push_back(TraceId{current_});
  }
  return sources_[current_].end_with_room_for(room);
}

std::size_t FrameSplitter::split(Bytes frames) {
  std::uint8_t* out = switch_to(current_, nullptr, frames.size());
  std::size_t at = 0;
  for (; at + kFrameSize <= frames.size(); at += kFrameSize) {
    const std::uint8_t* frame = &frames[at];
    __builtin_prefetch(frame + kPrefetchDistance);
    const Vector16 bytes = load16(frame);
    const std::uint8_t extra = frame[kDataBytes];
    const Vector16 data = bytes | load16(kSpreadBits[extra].data());
    unsigned ids = low_bits(bytes) & kEvenBytes;
    if (ids == 0) {
      store16(out, data);
      out += kDataBytes;
      continue;
    }
    if (is_barrier(frames.subspan(at))) break;

    // Copies the data between one id and the next, a whole vector at a time.
    std::array<std::uint8_t, 2 * kFrameSize> padded{};
    store16(padded.data(), data);
    unsigned from = 0;
    for (; ids != 0; ids &= ids - 1) {
      const auto place = static_cast<unsigned>(std::countr_zero(ids));
      store16(out, load16(&padded[from]));
      out += place - from;
      from = place + 1;
      const auto id = static_cast<std::uint8_t>(frame[place] >> 1U);
      if (id == current_) continue;
      const bool takes_effect_late = ((extra >> (place / 2)) & 1U) != 0 && from < kDataBytes;
      if (takes_effect_late) *out++ = frame[from++];
      out = switch_to(id, out, frames.size() - at);
    }
    store16(out, load16(&padded[from]));
    out += kDataBytes - from;
  }
  switch_to(current_, out, 0);
  return at;
}

void FrameSplitter::forget_sources() {
  for (const TraceId id : active_) {
    sources_[raw(id)].size_ = 0;
    is_active_[raw(id)] = false;
  }
  active_.clear();
}

}  // namespace tracepipe
