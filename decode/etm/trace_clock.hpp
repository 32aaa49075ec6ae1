#pragma once

#include <optional>

#include "decode/model/etm_piece.hpp"

namespace tracepipe {

// What time it is at a point in a piece of trace.
class TraceClock {
 public:
  explicit TraceClock(const EtmPiece& piece);

  [[nodiscard]] bool usable() const { return usable_; }
  // Whether the piece's timestamps can be compared with the side-band records' times.
  [[nodiscard]] bool follows_records() const { return usable_ && piece_->timed; }

  // Returns false for a timestamp that says nothing.
  bool advance(std::uint64_t ticks) {
    ticks_ = ticks;
    if (!usable_ || ticks == 0) return false;
    advance_to(ticks);
    return true;
  }

  // The same for one that is known to say something. Returns its time.
  Time advance_to(std::uint64_t ticks) {
    const Time time = to_time(ticks);
    ticks_ = ticks;
    latest_ = time;
    return time;
  }

  // Of the latest timestamp.
  [[nodiscard]] std::optional<Time> latest() const { return latest_; }
  [[nodiscard]] std::uint64_t ticks() const { return ticks_; }
  // The time for trace that no timestamp dates.
  [[nodiscard]] Time fallback() const;

  // A timestamp follows what it dates. This looks ahead for the first one of the stretch that starts
  // with the packet at `position`, since that decides which mappings the stretch is read against.
  [[nodiscard]] std::optional<Time> upcoming(std::size_t position);

 private:
  // A faulty timestamp must not reorder a CPU's trace, or carry it out of its fragment.
  [[nodiscard]] Time to_time(std::uint64_t ticks) const {
    const Time time = std::max(piece_->conversion.to_time(ticks), latest_.value_or(kNoTime));
    return piece_->timed ? std::min(std::max(time, piece_->begin), piece_->end) : time;
  }

  const EtmPiece* piece_;
  bool usable_;
  std::uint64_t ticks_ = 0;
  std::optional<Time> latest_;
  std::size_t looked_until_ = 0;
  std::optional<Time> found_ahead_;
};

}  // namespace tracepipe
