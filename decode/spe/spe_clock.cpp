#include "decode/spe/spe_clock.hpp"

namespace tracepipe {
namespace {

// The kernel slews CLOCK_MONOTONIC by one part in so many at most.
constexpr std::uint64_t kLeastStability = 2000;

}  // namespace

std::uint64_t SpeClock::last_ticks_in(const Fragment& fragment) {
  if (!fragment.last_part || fragment.bytes.empty()) return 0;
  Bytes bytes = fragment.bytes.back().bytes;
  if (!fragment.first_part || fragment.bytes.size() > 1) bytes = bytes.subspan(find_spe_record(bytes));
  std::uint64_t ticks = 0;
  reader_.read(
      bytes,
      [&](const SpeLayout& layout, const std::uint8_t* record) {
        ticks = layout.read(record, SpeField::timestamp);
      },
      [](std::size_t) {});
  return ticks;
}

TimeConversion SpeClock::follow(const Fragment& fragment, TimeConversion conversion) {
  if (!conversion.usable() || !fragment.timed) return {};
  const bool anchored = fragment.end != kEndOfTime;
  const Time now = anchored ? fragment.end : fragment.begin;
  const auto offset_by = [now](const Anchor& anchor) {
    const Time age = std::max(now, anchor.time) - std::min(now, anchor.time);
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(anchor.offset) +
                                     (age.count() / kLeastStability));
  };
  if (const std::uint64_t ticks = anchored ? last_ticks_in(fragment) : 0; ticks != 0) {
    const Anchor own{now, static_cast<std::int64_t>((now - conversion.to_time(ticks)).count())};
    if (!closest_ || own.offset <= offset_by(*closest_)) closest_ = own;
  }
  if (!closest_) return {};
  conversion.zero += static_cast<std::uint64_t>(offset_by(*closest_));
  return conversion;
}

}  // namespace tracepipe
