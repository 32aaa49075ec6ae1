#include "decode/etm/timestamp_sieve.hpp"

#include <algorithm>

#include "decode/etm/packet_starts.hpp"

namespace tracepipe {
namespace {

// The timestamps of two bytes that are quiet, which most are.
class QuietPairs {
 public:
  QuietPairs(std::uint64_t ticks, const QuietTicks& quiet) {
    constexpr std::uint64_t kLowValues = 0x80;
    if (!quiet.contain(ticks)) return;
    const std::uint64_t low = ticks % kLowValues;
    const std::uint64_t before = std::min(low, ticks - quiet.from);
    const std::uint64_t from_here = std::min(kLowValues - low, quiet.count - (ticks - quiet.from));
    first_ = static_cast<std::uint32_t>(0x02 | ((low - before) << 8U));
    count_ = static_cast<std::uint32_t>(before + from_here);
  }

  // Another header ends up in the top bits.
  [[nodiscard]] bool contain(const std::uint8_t* packet) const {
    return std::rotr(load<std::uint16_t>(packet) - first_, 8) < count_;
  }

 private:
  std::uint32_t first_ = 0;
  std::uint32_t count_ = 0;
};

// As take_short_timestamp(), but with no branch between the two usual sizes, which can come at random.
bool take_timestamp(TimestampSieve::Place& place) {
  const std::uint64_t word = load<std::uint32_t>(place.at);
  const std::uint64_t continues = (word >> 15U) & 1U;
  if (((word | (continues & (word >> 23U))) & 1U) != 0) [[unlikely]]
    return take_short_timestamp(place.at, place.ticks);
  const std::uint64_t value = ((word >> 8U) & 0x7FU) | ((word >> 9U) & 0x3F80U);
  const std::uint64_t replaced = 0x7FU + (continues * 0x3F80U);
  place = {place.at + 2 + continues, (place.ticks & ~replaced) | (value & replaced)};
  return true;
}

// An address stays with the atom that needs it, even if a timestamp came between them.
std::uint32_t past_addresses(const std::uint8_t* packets, std::uint32_t offset, std::uint32_t end) {
  do {
    offset += plain_address_at(packets + offset, {}).length;
  } while (packets[offset] < kFirstAtomHeader && offset < end);
  return std::min(offset, end);
}

}  // namespace

// One call of sift(). It is inlined whole, so that its members stay in registers.
class TimestampSieve::Pass {
 public:
  Pass(TimestampSieve& sieve, QuietTicks quiet)
      : sieve_(sieve),
        quiet_(quiet),
        first_ticks_(quiet.from),
        block_(sieve.start_.at),
        ticks_(sieve.start_.ticks),
        pairs_(ticks_, quiet) {}

  void run(const std::uint8_t* stop, auto wide) {
    for (bool goes_on = true; goes_on;) {
      PacketStarts starts = packet_starts_in(block_, wide);
      squeeze_bytes(block_, starts.flow, &sieve_.packets_[size_], wide);
      for (std::uint64_t left = starts.timestamps; left != 0; left &= left - 1) {
        const auto at = static_cast<unsigned>(std::countr_zero(left));
        if (pairs_.contain(block_ + at)) [[likely]]
          continue;
        if (take_timestamp_at(at, starts)) continue;
        starts = {starts.timestamps & bits_below(at), starts.flow & bits_below(at), at};
        break;
      }
      if (starts.timestamps != 0) {
        last_stamp_ = block_ + last_of(starts.timestamps);
        last_offset_ = offset_of(last_of(starts.timestamps), starts);
      }
      size_ += count_of(starts.flow);
      block_ += starts.end;
      goes_on = starts.plain && starts.end != 0 && block_ < stop;
    }
    hand_over();
  }

 private:
  [[nodiscard]] std::uint32_t offset_of(unsigned at, const PacketStarts& starts) const {
    return size_ + count_of(starts.flow & bits_below(at));
  }

  // Returns false if it needs the builder.
  bool take_timestamp_at(unsigned at, const PacketStarts& starts) {
    Place after{block_ + at, ticks_};
    if (!take_timestamp(after)) return false;
    if (!quiet_.contain(after.ticks)) {
      const std::uint64_t earlier = starts.timestamps & bits_below(at);
      const std::uint32_t own = offset_of(at, starts);
      const std::uint32_t offset = past_addresses(
          sieve_.packets_.data(), earlier != 0 ? offset_of(last_of(earlier), starts) : last_offset_, own);
      if (offset == own || cuts_ == std::min(quiet_.marks, kMostCuts) || after.ticks < quiet_.from ||
          after.ticks - first_ticks_ >= quiet_.horizon) [[unlikely]]
        return false;
      sieve_.cuts_[cuts_++] = {offset, own, after};
      quiet_.from = after.ticks;
    }
    ticks_ = after.ticks;
    pairs_ = QuietPairs(ticks_, quiet_);
    return true;
  }

  void hand_over() {
    sieve_.size_ = size_;
    sieve_.packets_[size_] = 0;
    sieve_.whole_ = {.cuts = std::span(sieve_.cuts_).first(cuts_), .place = {block_, ticks_}};
    if (last_stamp_ == nullptr) return;
    take_short_timestamp(last_stamp_, sieve_.whole_.place.ticks);
    sieve_.whole_.dated = past_addresses(sieve_.packets_.data(), last_offset_, size_);
  }

  TimestampSieve& sieve_;
  QuietTicks quiet_;
  std::uint64_t first_ticks_;
  const std::uint8_t* block_;
  std::uint64_t ticks_;  // But for the low bits, which quiet pairs have changed since.
  QuietPairs pairs_;
  std::size_t cuts_ = 0;
  // These tell of the blocks before.
  std::uint32_t size_ = 0;
  const std::uint8_t* last_stamp_ = nullptr;
  std::uint32_t last_offset_ = 0;
};

void TimestampSieve::sift(Place start, const std::uint8_t* stop, QuietTicks quiet) {
  start_ = start;
  stop = start.at + std::min(reach_, static_cast<std::size_t>(stop - start.at));
  run_wide_if_able([&](auto wide) { Pass(*this, quiet).run(stop, wide); });
  work_out_parts(packets(), shapes_.data());
  for (const Cut& cut : whole_.cuts) shapes_[cut.offset] = 0;
  // What follows the last timestamp has to wait for the next.
  shapes_[whole_.dated.value_or(0)] = 0;
  add_up_parts(size_, shapes_.data());
}

TimestampSieve::Dating TimestampSieve::finish(std::size_t followed) {
  reach_ = std::clamp(2 * (followed == size_ ? reach_ : followed), kLeastReach, kMostReach);
  if (followed == size_) return whole_;

  const auto unreached = std::ranges::upper_bound(whole_.cuts, followed, {}, &Cut::stamp_offset);
  const std::span cuts(whole_.cuts.begin(), unreached);
  const Cut from = cuts.empty() ? Cut{.after_stamp = start_} : cuts.back();
  Place place = from.after_stamp;
  bool has_time = !cuts.empty();
  for (std::size_t offset = from.stamp_offset;;) {
    while (take_short_timestamp(place.at, place.ticks)) has_time = true;
    if (offset == followed) break;
    const unsigned length = std::max(1U, plain_address_at(place.at, {}).length);
    place.at += length;
    offset += length;
  }
  // Up to the next cut, any timestamp that is still to come would give the same time.
  const std::size_t next_cut = unreached != whole_.cuts.end() ? unreached->offset : whole_.dated.value_or(0);
  return {cuts, has_time ? std::optional(std::min(followed, next_cut)) : std::nullopt, place};
}

}  // namespace tracepipe
