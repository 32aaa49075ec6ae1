// What --trigger adds to the samples that it lets through.
#pragma once

#include <array>
#include <numeric>
#include <string>
#include <string_view>

#include "decode/model/run.hpp"

namespace tracepipe {

// One reason for which trace was kept.
struct Trigger {
  // Files store these numbers.
  enum class Cause : std::uint8_t { call, slow_call, fault, signal };
  static constexpr auto kCauses = std::to_array<std::string_view>({"call", "slow_call", "fault", "signal"});

  Cause cause = Cause::signal;
  std::string function;  // The one that was called, or that faulted.
  Time start{};          // Of the call or the event.
  Time duration{};
  bool complete = true;  // If not, the call's end was not seen, and it took at least `duration`.
  Time from{};           // The window of trace that was kept for it.
  Time to{};
  Time missing{};  // How much earlier the window would start, had memory allowed.

  bool operator==(const Trigger&) const = default;
};

// "slow call of f, 2.5 ms", "fault in g"
[[nodiscard]] std::string describe_trigger(const Trigger& trigger);

// By Trigger::Cause.
struct TriggerCounts {
  struct Latest {
    Time start{};
    Time duration{};
  };
  std::array<std::uint64_t, Trigger::kCauses.size()> fired{};
  std::array<Latest, Trigger::kCauses.size()> latest{};
  std::uint64_t cut_short = 0;  // Of those that fired, the ones with less look-back than was asked for.
  std::uint64_t skipped = 0;    // For --holdoff or --max-triggers.

  void add(const Trigger& trigger) {
    ++fired[raw(trigger.cause)];
    latest[raw(trigger.cause)] = {trigger.start, trigger.duration};
    cut_short += trigger.missing != Time{} ? 1U : 0U;
  }
  [[nodiscard]] std::uint64_t total() const {
    return std::accumulate(fired.begin(), fired.end(), std::uint64_t{0});
  }
};

// "2 slow_call, 1 fault"
[[nodiscard]] std::string format_triggers(const TriggerCounts& counts);

// A call or an exception from before a window of trace, which had not returned when the window began.
struct OpenFrame {
  Location site;
  Address return_address = 0;
  Address entry = 0;  // Where the callee or handler started; 0 if that was not traced.
  ExceptionKind exception = ExceptionKind::none;
};

}  // namespace tracepipe
