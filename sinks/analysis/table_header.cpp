#include "sinks/analysis/table_header.hpp"

#include <fmt/core.h>

#include <set>

#include "base/printable.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"

namespace tracepipe {
namespace {

WallTime wall_time(const ClockAnchor& anchor, Time time) {
  return anchor.wall + std::chrono::nanoseconds(time - anchor.time);
}

bool same_clock(const ClockAnchor& one, const ClockAnchor& other) {
  return std::chrono::abs(wall_time(one, other.time) - other.wall) <=
         std::chrono::seconds(1) + one.error + other.error;
}

std::string losses(const Counters& counters) {
  std::string text;
  const auto add = [&text](std::uint64_t amount, const std::string& part) {
    if (amount != 0) text.append(text.empty() ? "" : "; ").append(part);
  };
  add(counters.total_gaps(),
      fmt::format("{} ({})", counted(counters.total_gaps(), "gap"), format_gaps(counters.gaps)));
  add(counters.lost_records, counted(counters.lost_records, "perf record"));
  add(counters.lost_samples, counted(counters.lost_samples, "sample"));
  add(counters.malformed_records, counted(counters.malformed_records, "malformed record"));
  add(counters.dropped_bytes, format_size(counters.dropped_bytes) + " of trace dropped");
  add(counters.other_aux_bytes,
      format_size(counters.other_aux_bytes) + " of trace that is neither ETM nor SPE");
  return text.empty() ? "nothing" : text;
}

std::set<std::string> known_hosts(const std::vector<std::string>& hosts) {
  std::set<std::string> known(hosts.begin(), hosts.end());
  known.erase("");
  return known;
}

}  // namespace

std::optional<WallTime> TimeCovered::wall_time_of(Time time) const {
  if (is_on_wall_clock(time)) return WallTime(std::chrono::nanoseconds(time));
  return anchor && time != kNoTime ? std::optional(wall_time(*anchor, time)) : std::nullopt;
}

Time TimeCovered::perf_time_of(Time time) const {
  if (!is_on_wall_clock(time) || !anchor) return time;
  // The first row can start before the machine did.
  return std::max(minus(time + anchor->time, Time(anchor->wall.time_since_epoch())), Time{1});
}

std::string TimeCovered::text() const {
  if (first == kNoTime) return "";
  const std::string on_perf_clock =
      fmt::format("{} to {}", format_seconds(first, 6), format_seconds(last, 6));
  if (!wall) return on_perf_clock + " on perf's clock";
  const std::string on_wall =
      fmt::format("{} to {}", format_local_time(wall->first, 3), format_local_time(wall->second, 3));
  return anchor ? fmt::format("{} (perf's {})", on_wall, on_perf_clock) : on_wall;
}

std::string TableHeader::text() const {
  std::string out = "Samples: " + format_count(samples);
  if (hosts.size() > 1) {
    out += " in " + counted(hosts.size(), "recording");
  } else if (time.last != time.first) {
    out += " in " + format_duration(time.last - time.first);
  }
  if (const std::set known = known_hosts(hosts); !known.empty())
    out += " on " + (known.size() == 1 ? printable(*known.begin()) : counted(known.size(), "host"));
  out += '\n';
  const auto add_line = [&out](const std::string& label, const std::string& value) {
    if (!value.empty()) out += fmt::format("{:<8} {}\n", label + ':', printable(value));
  };
  add_line("Lost", losses(counters));
  add_line("Time", time.text());
  for (const auto& [label, value] : notes) add_line(label, value);
  return out;
}

JsonList TableHeader::json() const {
  JsonList range = JsonList::object();
  if (time.first != kNoTime)
    range.add("from", format_seconds(time.first)).add("to", format_seconds(time.last));
  if (time.wall) {
    range.add("wall_from", json_string(format_utc_time(time.wall->first)));
    range.add("wall_to", json_string(format_utc_time(time.wall->second)));
  }
  JsonList gaps = JsonList::object();
  for (std::size_t cause = 0; cause < kGapCauses; ++cause) {
    if (counters.gaps[cause] != 0)
      gaps.add(name_of(static_cast<GapCause>(cause)), std::to_string(counters.gaps[cause]));
  }
  JsonList answer = JsonList::object();
  answer.add("samples", std::to_string(samples)).add("hosts", json_array(known_hosts(hosts), json_string));
  answer.add("time", range.text()).add("lost", json_string(losses(counters))).add("gaps", gaps.text());
  answer.add("notes", json_array(notes, [](const auto& note) {
               return json_string(note.first + ": " + note.second);
             }));
  return answer;
}

void HeaderTracker::begin(const Recording& recording) {
  header_.time = time_so_far();
  header_.hosts.push_back(recording.host);
  first_ = kEndOfTime;
  last_ = kNoTime;
  first_anchor_ = last_anchor_ = std::nullopt;
}

void HeaderTracker::anchor(const ClockAnchor& anchor) {
  if (!first_anchor_ || last_ == kNoTime) first_anchor_ = anchor;
  last_anchor_ = anchor;
}

void HeaderTracker::consume(const Batch& batch, const Span& span) {
  if (span.kind == ItemKind::gap) {
    for (const Gap& gap : span.of(batch.gaps)) {
      if (raw(gap.cause) < kGapCauses) ++header_.counters.gaps[raw(gap.cause)];
    }
  }
  if (span.kind == ItemKind::run) {
    for (const Run& run : span.of(batch.runs)) {
      note_time(run.time);
      note_time(batch.end_time_of(run));
    }
  } else if (span.kind == ItemKind::spe) {
    for (const SpeSample& record : span.of(batch.spe)) note_time(record.time);
  } else if (span.kind == ItemKind::sample) {
    for (const Sample& sample : span.of(batch.samples)) note_time(sample.time);
  } else if (span.kind == ItemKind::task) {
    for (const TaskEvent& task : span.of(batch.tasks))
      header_.only_windows = header_.only_windows || task.trigger || task.stack;
  }
  header_.samples += batch.samples_in(span);
}

void HeaderTracker::add(const HeaderTracker& shard) {
  header_.samples += shard.header_.samples;
  header_.counters += shard.header_.counters;
  first_ = std::min(first_, shard.first_);
  last_ = std::max(last_, shard.last_);
  header_.only_windows = header_.only_windows || shard.header_.only_windows;
}

TimeCovered HeaderTracker::time_so_far() const {
  const TimeCovered& earlier = header_.time;
  if (last_ == kNoTime) return earlier;
  TimeCovered time{.first = first_, .last = last_};
  if (first_anchor_) {
    time.wall.emplace(wall_time(*first_anchor_, first_), wall_time(*last_anchor_, last_));
    if (same_clock(*first_anchor_, *last_anchor_)) time.anchor = last_anchor_;
  }
  if (earlier.first == kNoTime) return time;

  TimeCovered both{.first = std::min(earlier.first, first_), .last = std::max(earlier.last, last_)};
  if (time.wall && earlier.wall)
    both.wall.emplace(std::min(earlier.wall->first, time.wall->first),
                      std::max(earlier.wall->second, time.wall->second));
  if (time.anchor && earlier.anchor && same_clock(*time.anchor, *earlier.anchor)) both.anchor = time.anchor;
  return both;
}

TableHeader HeaderTracker::header(const Counters& counters) const {
  TableHeader header = header_;
  header.time = time_so_far();
  header.counters = counters;
  header.counters.gaps = header_.counters.gaps;
  if (header_.only_windows)
    header.notes.emplace_back("Kept", "only the trace around triggers, which `tracepipe info` lists");
  return header;
}

}  // namespace tracepipe
