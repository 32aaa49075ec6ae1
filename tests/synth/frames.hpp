#pragma once

#include <array>

#include "tests/synth/buffer.hpp"

namespace synth {

// The CoreSight formatter, which interleaves sources in frames of 16 bytes.
class Frames {
 public:
  Frames& add(std::uint8_t trace_id, View bytes);
  Frames& barrier();            // What the driver writes where a sink has wrapped.
  [[nodiscard]] Buffer take();  // Fills the last frame, and starts afresh.

 private:
  static constexpr unsigned kSlots = 15;
  static constexpr unsigned kNoId = 0xFF;

  void change_id(unsigned id);
  void write_data(std::uint8_t byte);
  void advance();
  void fill_frame();

  Buffer bytes_;
  std::array<std::uint8_t, kSlots + 1> frame_{};
  unsigned used_ = 0;
  unsigned id_ = kNoId;
};

[[nodiscard]] inline Buffer framed(std::uint8_t trace_id, View bytes) {
  return Frames().add(trace_id, bytes).take();
}

}  // namespace synth
