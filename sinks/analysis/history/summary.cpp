#include "sinks/analysis/history/summary.hpp"

#include <fmt/core.h>

#include "base/time_text.hpp"
#include "sinks/analysis/phrases.hpp"

namespace tracepipe {
namespace {

WallTime wall_time(const StepTimes& step, Time time) {
  return WallTime{std::chrono::nanoseconds(step.placed(time))};
}

}  // namespace

void Summary::add_to(TableHeader& header) const {
  HeaderTracker tracker;
  const auto note = [&tracker](Time time, std::optional<WallTime> wall) {
    if (wall) tracker.anchor({.time = time, .wall = *wall});
    tracker.note_time(time);
  };
  for (const StepTimes* last = nullptr; const StepTimes& step : steps) {
    if (last == nullptr || last->stream != step.stream) tracker.begin({});
    last = &step;
    if (step.captured() == Time{}) continue;
    for (const Time time : {std::max(step.captured_from, Time{1}), step.captured_to})
      note(time, step.wall_offset ? std::optional(wall_time(step, time)) : std::nullopt);
  }
  const TimeCovered sampled = header.time;
  if (sampled.first != kNoTime) {
    tracker.begin({});
    note(sampled.first, sampled.wall ? std::optional(sampled.wall->first) : std::nullopt);
    note(sampled.last, sampled.wall ? std::optional(sampled.wall->second) : std::nullopt);
  }
  header.time = tracker.header({}).time;

  if (!hosts.empty() && !header.hosts.empty() && (!has_ring || continued || header.samples == 0))
    header.hosts.pop_back();
  header.hosts.insert(header.hosts.begin(), hosts.begin(), hosts.end());
  header.samples += samples;
  header.counters.lost_records += lost_records;
  header.counters.lost_samples += lost_samples;
  for (std::size_t cause = 0; cause < kGapCauses; ++cause) header.counters.gaps[cause] += profile.gaps[cause];
  header.notes.insert(header.notes.end(), notes.begin(), notes.end());
}

void Summary::add_to(Profile& sum) const {
  sum = merged(std::array{&profile, &std::as_const(sum)}, sum.grouping);
}

std::string too_fine_for_summaries(const Grouping& grouping) {
  if (grouping.pid) return "--sort pid";
  if (grouping.tid) return "--sort tid";
  if (grouping.cpu) return "--sort cpu";
  if (grouping.lines) return "--sort srcline";
  return grouping.data != DataKey::none ? "a table of data addresses" : "";
}

std::vector<std::pair<WallTime, WallTime>> pauses_between(std::span<const StepTimes> steps) {
  constexpr Time kLeastPause = std::chrono::seconds(1);
  std::vector<std::pair<Time, Time>> captured;
  for (const StepTimes& times : steps) {
    if (times.wall_offset && times.captured() != Time{})
      captured.emplace_back(times.placed(times.captured_from), times.placed(times.captured_to));
  }
  std::ranges::sort(captured);
  std::vector<std::pair<WallTime, WallTime>> pauses;
  for (Time reached = captured.empty() ? Time{} : captured.front().first; const auto& [from, to] : captured) {
    if (from > plus(reached, kLeastPause))
      pauses.emplace_back(std::chrono::nanoseconds(reached), std::chrono::nanoseconds(from));
    reached = std::max(reached, to);
  }
  return pauses;
}

std::string pauses_note(std::span<const std::pair<WallTime, WallTime>> pauses) {
  return fmt::format(
      "no capture from {} to {}{}", format_local_time(pauses.front().first, 0),
      format_local_time(pauses.front().second, 0),
      pauses.size() > 1 ? ", nor in " + counted(pauses.size() - 1, "later stretch", "later stretches") : "");
}

std::string rare_rows_note(std::uint64_t samples) {
  return fmt::format("{} that history added up as {}, of which some may match the filters",
                     counted(samples, "sample"), kRareCode);
}

std::string latency_note(unsigned latency_bits) {
  return fmt::format("percentiles from summaries can be up to {:.0f}% too high",
                     200.0 / (1U << latency_bits));
}

std::string time_text(const StepTimes& step, Time time) {
  return step.wall_offset ? format_local_time(wall_time(step, time), 0) : format_seconds(time, 3);
}

}  // namespace tracepipe
