#include "decode/etm/timestamp_sieve.hpp"

#include "decode/etm/packet_starts.hpp"

namespace tracepipe {
namespace {

constexpr std::uint64_t kLowTicks = 0x7F;

// The timestamps of two bytes that are quiet, which nearly all are.
class QuietPairs {
 public:
  QuietPairs(std::uint64_t ticks, const QuietTicks& quiet) {
    if (!quiet.contain(ticks)) return;
    const std::uint64_t low = ticks & kLowTicks;
    const std::uint64_t before = std::min(low, ticks - quiet.from);
    const std::uint64_t from_here = std::min(kLowTicks + 1 - low, quiet.count - (ticks - quiet.from));
    first_ = static_cast<std::uint32_t>(0x02 | ((low - before) << 8U));
    count_ = static_cast<std::uint32_t>(before + from_here);
  }

  // Another header ends up in the top bits.
  [[nodiscard]] bool contain(std::uint32_t pair) const { return std::rotr(pair - first_, 8) < count_; }

 private:
  std::uint32_t first_ = 0;
  std::uint32_t count_ = 0;
};

// It may read and write up to 16 bytes too many.
[[gnu::always_inline]] inline std::uint8_t* copy_packets(const std::uint8_t* from, const std::uint8_t* end,
                                                         std::uint8_t* to) {
  const auto size = static_cast<std::size_t>(end - from);
  std::size_t at = 0;
  do {
    store16(to + at, load16(from + at));
    at += sizeof(Vector16);
  } while (__builtin_expect(at < size, 0));
  return to + size;
}

const std::uint8_t* past_addresses(const std::uint8_t* packet, const std::uint8_t* end) {
  while (packet != end && *packet < kFirstAtomHeader) packet += plain_address_at(packet, {}).length;
  return packet;
}

}  // namespace

// One call of sift(). It is inlined whole, so that its members stay in registers.
class TimestampSieve::Pass {
 public:
  Pass(TimestampSieve& sieve, Place start, QuietTicks quiet)
      : stretches_(sieve.stretches_),
        quiet_(quiet),
        first_ticks_(quiet.from),
        pairs_(start.ticks, quiet),
        ticks_(start.ticks),
        low_ticks_(start.ticks & kLowTicks),
        uncopied_(start.at),
        stretch_in_(start.at),
        out_(sieve.packets_.data()),
        stretch_out_(out_) {}

  // Returns the end of what it wrote.
  const std::uint8_t* run(const std::uint8_t* stop) {
    const std::uint8_t* const end = take_timestamps(stop);
    // What follows the last timestamp has to wait for the next.
    end_stretch(past_addresses(uncopied_, end), std::nullopt);
    if (uncopied_ != end) end_stretch(end, std::nullopt);
    return out_;
  }

 private:
  [[nodiscard]] std::uint64_t ticks() const { return (ticks_ & ~kLowTicks) | low_ticks_; }

  // Returns where it stopped.
  const std::uint8_t* take_timestamps(const std::uint8_t* stop) {
    for (const std::uint8_t* block = uncopied_;;) {
      const PacketStarts starts = packet_starts_in(block);
      for (std::uint64_t left = starts.timestamps; left != 0; left &= left - 1) {
        const std::uint8_t* const packet = block + static_cast<unsigned>(std::countr_zero(left));
        if (const std::uint32_t pair = load<std::uint16_t>(packet); pairs_.contain(pair)) [[likely]] {
          low_ticks_ = pair >> 8U;
          out_ = copy_packets(uncopied_, packet, out_);
          uncopied_ = packet + 2;
        } else if (!take_timestamp(packet)) {
          return packet;
        }
      }
      block += starts.end;
      if (!starts.plain || starts.end == 0 || block >= stop) return block;
    }
  }

  bool take_timestamp(const std::uint8_t* packet) {
    const std::uint8_t* next = packet;
    std::uint64_t value = ticks();
    if (!take_short_timestamp(next, value)) return false;
    if (!quiet_.contain(value)) {
      // An address stays with the atom that needs it, even if a timestamp came between them.
      const std::uint8_t* const atoms = past_addresses(uncopied_, packet);
      const bool has_room = stretches_.size() < std::min(quiet_.marks, kMostStretches - 2);
      if (atoms == packet || !has_room || value < quiet_.from || value - first_ticks_ >= quiet_.horizon)
        return false;
      end_stretch(atoms, value);
      quiet_.from = value;
    }
    out_ = copy_packets(uncopied_, packet, out_);
    uncopied_ = next;
    ticks_ = value;
    low_ticks_ = value & kLowTicks;
    pairs_ = QuietPairs(value, quiet_);
    return true;
  }

  void end_stretch(const std::uint8_t* end, std::optional<std::uint64_t> next_mark) {
    out_ = copy_packets(uncopied_, end, out_);
    stretches_.push_back({.packets = {stretch_out_, out_},
                          .end = {end, ticks()},
                          .mark = std::exchange(mark_, next_mark),
                          .dated = uncopied_ != stretch_in_});
    *out_++ = 0;
    stretch_out_ = out_;
    stretch_in_ = uncopied_ = end;
  }

  decltype(TimestampSieve::stretches_)& stretches_;
  QuietTicks quiet_;
  std::uint64_t first_ticks_;
  QuietPairs pairs_;
  std::uint64_t ticks_;  // But for the low bits.
  std::uint64_t low_ticks_;
  std::optional<std::uint64_t> mark_;
  const std::uint8_t* uncopied_;
  const std::uint8_t* stretch_in_;
  std::uint8_t* out_;
  const std::uint8_t* stretch_out_;
};

[[gnu::flatten]] std::span<const TimestampSieve::Stretch> TimestampSieve::sift(Place start,
                                                                               const std::uint8_t* stop,
                                                                               QuietTicks quiet) {
  stretches_.clear();
  const std::uint8_t* const end = Pass(*this, start, quiet).run(start.at + std::min(reach_, stop - start.at));
  reach_ = std::min(2 * reach_, kMostReach);
  work_out_shapes({packets_.data(), end}, shapes_.data());
  return {stretches_.data(), stretches_.size()};
}

TimestampSieve::Stretch TimestampSieve::give_up(const Stretch& stretch, Place start, std::size_t followed) {
  const Bytes packets = stretch.packets.first(followed);
  reach_ = std::clamp(packets.data() + followed - packets_.data(), kLeastReach, kMostReach);
  bool dated = false;
  for (;;) {
    while (take_short_timestamp(start.at, start.ticks)) dated = true;
    if (followed == 0) return {packets, start, dated ? stretch.mark : std::nullopt, dated};
    const unsigned length = std::max(1U, plain_address_at(start.at, {}).length);
    start.at += length;
    followed -= length;
  }
}

}  // namespace tracepipe
