#pragma once

#include <string>

#include "base/types.hpp"

namespace tracepipe {

enum class TraceKind : std::uint8_t { none, etm, spe, other };

// What is known about a recording as a whole. Empty text is unknown.
struct Recording {
  std::string host;
  std::string kernel_release;
  std::string architecture;
  std::string perf_version;
  std::string command_line;
  std::string cpu_id;
  std::string boot_id;  // Only when it is being recorded on this machine now.
  TraceKind trace = TraceKind::none;
  std::uint32_t cpus = 0;

  // What was asked for when the samples were stored.
  std::string itrace;
  std::string filter;

  bool operator==(const Recording&) const = default;
};

// Offsets that are further apart than this show that the wall clock was set, and not that it drifted.
inline constexpr std::chrono::seconds kLeastClockSetting{2};

// One instant on both perf's clock and the wall clock.
struct ClockAnchor {
  enum class Source : std::uint8_t {
    perf,     // perf's own reading of both clocks, which it makes with --clockid.
    arrival,  // When a record of a live recording reached us.
  };
  Time time{};
  WallTime wall{};
  Time error{};  // The true wall time is within this much of `wall`.
  Source source = Source::perf;

  // Add it to a time on perf's clock to get the time since 1970. It wraps around if that is the earlier.
  [[nodiscard]] Time offset() const { return Time(wall.time_since_epoch()) - time; }
  [[nodiscard]] std::int64_t signed_offset() const { return static_cast<std::int64_t>(offset().count()); }
  bool operator==(const ClockAnchor&) const = default;
};

}  // namespace tracepipe
