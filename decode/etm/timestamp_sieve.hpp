// Takes the timestamps out of plain flow, so that dense trace runs through the same hot loop as any other.
//
//   trace:    a 1000  b 1040  c 1130  d 1150  e  exception
//   packets:  a b           | c d           | e              (at 100 ns; | is a cut, which no step crosses)
#pragma once

#include "decode/etm/packet_shapes.hpp"

namespace tracepipe {

class TimestampSieve {
 public:
  static constexpr std::size_t kMostReach = 4096;
  // The last block of trace can end past the reach, and the hot loop looks ahead from there.
  static constexpr std::size_t kRoom = kMostReach + (2 * kPlainLookAhead);

  // A place between two packets of the trace.
  struct Place {
    const std::uint8_t* at;
    std::uint64_t ticks;  // Of the timestamp before it.
  };

  // Where the time moves on.
  struct Cut {
    std::uint32_t offset;        // In packets(), of an atom packet.
    std::uint32_t stamp_offset;  // Where the timestamp was taken out that gives the new time.
    Place after_stamp;
  };

  // What the timestamps say of the packets up to some place.
  struct Dating {
    std::span<const Cut> cuts;
    std::optional<std::size_t> dated;  // The offset up to which there is a time. It lies after all cuts.
    Place place;
  };

  // Where steps end must not depend on the pieces that this worker had before.
  void start_piece() { reach_ = kMostReach; }

  // Goes some way from `start`, an atom packet, towards `stop`, but not past a packet that needs the builder:
  // one that is not plain, or a timestamp that `quiet` allows neither as quiet nor as a mark.
  void sift(Place start, const std::uint8_t* stop, QuietTicks quiet);

  // Atoms and addresses, and after them a byte that is neither.
  [[nodiscard]] Bytes packets() const { return {packets_.data(), size_}; }
  // Their shapes' numbers.
  [[nodiscard]] const std::uint8_t* shapes() const { return shapes_.data(); }

  // Once the packets have been followed up to that offset, at which a step starts or ends.
  [[nodiscard]] Dating finish(std::size_t followed);

 private:
  static constexpr std::size_t kLeastReach = 64;
  static constexpr std::size_t kMostCuts = 256;

  class Pass;

  // It shrinks where flow is often lost, as all that was sifted beyond such a place is wasted.
  std::size_t reach_ = kMostReach;
  Place start_{};
  Dating whole_;

  std::size_t size_ = 0;
  std::array<std::uint8_t, kRoom> packets_{};
  std::array<std::uint8_t, kRoom> shapes_{};
  std::array<Cut, kMostCuts> cuts_{};
};

}  // namespace tracepipe
