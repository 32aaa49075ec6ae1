// What a command's tables cover: how many samples, when, on which hosts, and what was lost.
#pragma once

#include <optional>

#include "base/quoting.hpp"
#include "decode/model/batch.hpp"
#include "ingest/counters.hpp"
#include "ingest/recording.hpp"
#include "sinks/analysis/phrases.hpp"

namespace tracepipe {

// No machine has run for this long, so an earlier time is on perf's clock.
inline constexpr Time kFirstWallTime = std::chrono::years(20);

// From the first sample to the last.
struct TimeCovered {
  Time first = kNoTime;  // Both stay so if no sample has a time.
  Time last = kNoTime;
  // Only if the wall clock is known for every recording.
  std::optional<std::pair<WallTime, WallTime>> wall;
  // Only if, besides, they all have one clock.
  std::optional<ClockAnchor> anchor;
  bool rows_on_wall_clock = false;  // Rows have times since 1970, if their recording knows those.

  // Of a row's time.
  [[nodiscard]] bool is_on_wall_clock(Time time) const {
    return rows_on_wall_clock && time != kNoTime && (wall || time >= kFirstWallTime);
  }
  [[nodiscard]] std::optional<WallTime> wall_time_of(Time time) const;
  // It stays on the wall clock if the recordings have no one clock of perf's.
  [[nodiscard]] Time perf_time_of(Time time) const;
  // "2026-03-02T03:12:00.000Z to 2026-03-02T03:13:00.000Z (perf's 812.500000 to 872.500000)", or nothing.
  [[nodiscard]] std::string text() const;
};

struct TableHeader {
  std::uint64_t samples = 0;
  std::vector<std::string> hosts;  // One for each recording; empty text where unknown.
  TimeCovered time;
  Counters counters;          // The run's, but with only those gaps that the filters kept.
  bool only_windows = false;  // Only the trace around triggers was kept.

  // Further lines, by label: {"Left out", "12 samples without an address"}.
  std::vector<std::pair<std::string, std::string>> notes;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] JsonList json() const;
};

// Makes the header out of the calls that a sink gets, which passes each of them on.
class HeaderTracker {
 public:
  void begin(const Recording& recording);
  void anchor(const ClockAnchor& anchor);
  void consume(const Batch& batch, const Span& span);
  // What another has consumed of the same recording.
  void add(const HeaderTracker& shard);
  // For a time that is known in some other way than from an item.
  void note_time(Time time) {
    if (time != kNoTime) first_ = std::min(first_, time);
    last_ = std::max(last_, time);
  }

  // With the counters of the run's Status.
  [[nodiscard]] TableHeader header(const Counters& counters) const;

 private:
  [[nodiscard]] TimeCovered time_so_far() const;

  TableHeader header_;  // Its time leaves out the current recording, which the rest describes.
  Time first_ = kEndOfTime;
  Time last_ = kNoTime;
  std::optional<ClockAnchor> first_anchor_;
  std::optional<ClockAnchor> last_anchor_;
};

}  // namespace tracepipe
