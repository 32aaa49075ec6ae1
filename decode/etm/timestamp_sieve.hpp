// Takes the timestamps out of plain flow, so that dense trace runs through the same hot loop as any other.
//
//   trace:      a 1000  b 1040  c 1130  d 1150  e  exception
//   stretches:  a b           | c d           | e              (at 100 ns; the last has no time yet)
#pragma once

#include <boost/container/static_vector.hpp>

#include "decode/etm/packet_shapes.hpp"

namespace tracepipe {

class TimestampSieve {
 public:
  // A place between two packets of the trace.
  struct Place {
    const std::uint8_t* at;
    std::uint64_t ticks;  // Of the timestamp before it.
  };

  // Atoms and addresses that all have one time.
  struct Stretch {
    Bytes packets;  // A byte that is neither follows them.
    Place end;
    std::optional<std::uint64_t> mark;  // Its first timestamp, unless that is quiet.
    bool dated;                         // It has a timestamp.
  };

  // Goes some way from `start` towards `stop`, but not past a packet that needs the builder: one that is not
  // plain, or a timestamp that `quiet` allows neither as quiet nor as a mark. Valid until the next call.
  [[nodiscard]] std::span<const Stretch> sift(Place start, const std::uint8_t* stop, QuietTicks quiet);

  // As from work_out_shapes().
  [[nodiscard]] const std::uint8_t* shapes_of(const Stretch& stretch) const {
    return shapes_.data() + (stretch.packets.data() - packets_.data());
  }

  // What is left of a stretch that begins at `start`, if only so many of its bytes can be followed.
  [[nodiscard]] Stretch give_up(const Stretch& stretch, Place start, std::size_t followed);

 private:
  static constexpr std::ptrdiff_t kLeastReach = 64;
  static constexpr std::ptrdiff_t kMostReach = 4096;
  static constexpr std::size_t kMostStretches = 256;
  // The last block can end past the reach, and the hot loop looks ahead from there.
  static constexpr std::size_t kRoom = kMostReach + kMostStretches + (2 * kPlainLookAhead);

  class Pass;

  // It shrinks where flow is often lost, as all that was sifted beyond such a place is wasted.
  std::ptrdiff_t reach_ = kLeastReach;
  boost::container::static_vector<Stretch, kMostStretches> stretches_;
  std::array<std::uint8_t, kRoom> packets_{};
  std::array<std::uint8_t, kRoom> shapes_{};
};

}  // namespace tracepipe
