#pragma once

#include <array>
#include <vector>

#include "ingest/trace_units.hpp"

namespace tracepipe {

// One source's bytes, in a buffer with room for whole vectors to be stored past its end.
class SourceBytes {
 public:
  [[nodiscard]] Bytes bytes() const { return Bytes(buffer_).first(size_); }
  void append(Bytes more);
  void drop_front(std::size_t count);

 private:
  friend class FrameSplitter;
  std::uint8_t* end_with_room_for(std::size_t count);

  std::vector<std::uint8_t> buffer_;
  std::size_t size_ = 0;
};

// Sorts the bytes of CoreSight formatter frames by trace id.
class FrameSplitter {
 public:
  static constexpr std::size_t kFrameSize = 16;

  // At the start of a fragment the current id is unknown.
  void restart() { current_ = kFiller; }

  // Appends to the sources, and stops in front of a barrier. Returns the bytes taken, in whole frames.
  std::size_t split(Bytes frames);
  [[nodiscard]] static bool is_barrier(Bytes frame);

  [[nodiscard]] SourceBytes& source(TraceId id) { return sources_[raw(id)]; }
  // The ids that have had bytes since forget_sources().
  [[nodiscard]] const std::vector<TraceId>& active() const { return active_; }
  void forget_sources();

 private:
  static constexpr std::uint8_t kFiller = 0;
  static constexpr std::uint8_t kFirstReserved = 0x70;

  std::uint8_t* switch_to(std::uint8_t id, const std::uint8_t* written_to, std::size_t room);

  std::array<SourceBytes, kFirstReserved> sources_;
  std::array<bool, kFirstReserved> is_active_{};
  std::vector<TraceId> active_;
  std::uint8_t current_ = kFiller;
};

}  // namespace tracepipe
