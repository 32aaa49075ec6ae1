#include "sinks/export/clickhouse/fleet_input.hpp"

#include <fmt/core.h>

#include "base/names.hpp"
#include "base/printable.hpp"
#include "base/stop_requests.hpp"
#include "base/units.hpp"
#include "sinks/analysis/phrases.hpp"
#include "sinks/analysis/report_options.hpp"
#include "sinks/export/clickhouse/conditions.hpp"
#include "sinks/export/clickhouse/fleet_rows.hpp"

namespace tracepipe::clickhouse {
namespace {

using namespace std::chrono_literals;

void wait_for_answer(std::chrono::nanoseconds silent_for) {
  constexpr std::chrono::minutes kMostSilence = 5min;
  if (stop_requested() != Stop::no) throw Error(ExitStatus::system_failed, "interrupted before it answered");
  if (silent_for > kMostSilence)
    throw Error(ExitStatus::system_failed, "it gave no answer for 5 minutes; ask for less with --time");
}

std::string between(Time first, Time last) {
  return fmt::format("time >= toDateTime({}) AND time <= toDateTime({})", in_whole_seconds(first),
                     in_whole_seconds(last));
}

}  // namespace

FleetInput::FleetInput(Url url, Question question)
    : database_(std::move(url), question.waiting ? question.waiting : wait_for_answer),
      question_(std::move(question)),
      sources_(condition_for(question_.labels)) {
  require_tables(database_);
  for (const auto& [key, value] : question_.labels) require_label(key);
  for (const std::string& key : question_.label_keys) require_label(key);
  choose_range();
  // Hosts can have steps of different lengths, and all are to be counted for the same time.
  constexpr int kMostWidenings = 16;
  int widenings = 0;
  for (tpz::TimeRange reached = find_steps();
       (reached.from < range_.from || reached.to > range_.to) && widenings++ < kMostWidenings;
       reached = find_steps())
    set_range(reached);
  if (widenings != 0)
    outline_.notes.emplace_back("Widened", "the range of --time was widened to whole steps");
  if (const std::vector pauses = pauses_between(outline_.steps); !pauses.empty())
    outline_.notes.emplace_back("Missing", pauses_note(pauses));
  if (outline_.steps.empty() && !question_.labels.empty())
    warnings_.emplace_back(
        "--label matches no host in that time; `tracepipe info` lists a fleet's hosts and labels");
  find_hosts_and_losses();
}

void FleetInput::require_label(const std::string& key) {
  if (key == kHostLabel) return;
  const std::string steps = database_.table(schema().steps.name);
  bool found = false;
  database_.select(
      fmt::format("SELECT toUInt8(1) FROM {} WHERE has(label_keys, {}) LIMIT 1", steps, literal(key)),
      [&](RowReader& row) { found = row.u8() != 0; });
  if (found) return;
  std::vector<std::string> keys{std::string(kHostLabel)};
  database_.select(fmt::format("SELECT DISTINCT arrayJoin(label_keys) FROM {} LIMIT 30", steps),
                   [&](RowReader& row) { keys.push_back(printable(row.text())); });
  std::ranges::sort(keys);
  std::vector<std::string> words = sort_words();
  words.insert(words.end(), keys.begin(), keys.end());
  throw Error(ExitStatus::bad_usage,
              fmt::format("'{}' is neither a sort key nor a label of this fleet, which has {}{}",
                          printable(key), listed(keys, "and"), did_you_mean(key, words)));
}

void FleetInput::choose_range() {
  tpz::TimeSelection selection(question_.time);
  if (selection.form() == tpz::TimeSelection::Form::last) {
    database_.select(
        fmt::format("SELECT max(end_ns) FROM {} WHERE {}", database_.table(schema().steps.name), sources_),
        [&](RowReader& row) {
          const Time end = row.time();
          selection.survey({.sequence = 1, .times = {end, end}, .wall_offset = 0});
        });
  }
  set_range(selection.wanted_of({.wall_offset = 0}));
}

void FleetInput::set_range(tpz::TimeRange range) {
  range_ = range;
  // FROM,TO includes its end, but nobody who gives 03:12,03:17 means the step that starts at 03:17.
  times_ = fmt::format("end_ns > {} AND start_ns {} {}", range_.from.count(),
                       range_.from < range_.to ? "<" : "<=", range_.to.count());
}

std::string FleetInput::from_steps() const {
  return fmt::format("FROM {} FINAL WHERE {} AND {} AND {}", database_.table(schema().steps.name),
                     between(minus(range_.from, kLongestStep), range_.to), times_, sources_);
}

// Rates are for the whole fleet, so time in which many hosts were captured counts once.
tpz::TimeRange FleetInput::find_steps() {
  outline_ = {};
  std::vector<StepTimes>& steps = outline_.steps;
  std::set<Time> lengths;
  tpz::TimeRange counted;
  tpz::TimeRange reached = range_;
  database_.select(
      "SELECT min(start_ns), max(end_ns), step_ns, events != '', min(time), argMax(itrace, start_ns) " +
          from_steps() +
          " GROUP BY intDiv(start_ns, 1000000000), step_ns, events != '' ORDER BY min(start_ns)",
      [&](RowReader& row) {
        Time start = row.time();
        Time end = row.time();
        lengths.insert(row.time());
        const bool busy = row.u8() != 0;
        const Time second = std::chrono::seconds(row.u32());
        itrace_ = row.text();
        if (busy) {
          counted.include({second, end - Time{1}});
          reached.include({start, end - Time{1}});
        } else {
          start = std::max(start, range_.from);
          end = std::min(end, plus(range_.to, Time{1}));
        }
        if (!steps.empty() && start < steps.back().to) {
          steps.back().to = steps.back().captured_to = std::max(end, steps.back().to);
        } else {
          const bool dated = start >= kFirstWallTime;
          steps.push_back(
              {dated, start, end, start, end, dated ? std::optional<std::int64_t>(0) : std::nullopt});
        }
      });
  if (!counted.empty()) counted_times_ = between(counted.from, counted.to);

  const std::string name = "summaries in " + database_.url().name();
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (const Time length : lengths) texts.push_back(format_duration(length));
  outline_.notes.emplace_back(
      "Source", steps.empty() ? fmt::format("{}, which hold nothing of that time{}", name,
                                            question_.labels.empty() ? "" : " with those labels")
                              : fmt::format("{} from {} to {}, in steps of {}", name,
                                            time_text(steps.front(), steps.front().from),
                                            time_text(steps.back(), steps.back().to), listed(texts, "and")));
  return reached;
}

void FleetInput::find_hosts_and_losses() {
  unsigned latency_bits = kAllLatencyBits;
  database_.select("SELECT host, sum(lost_records), sum(lost_samples), min(latency_bits) " + from_steps() +
                       " GROUP BY host",
                   [&](RowReader& row) {
                     outline_.hosts.push_back(row.text());
                     outline_.lost_records += row.u64();
                     outline_.lost_samples += row.u64();
                     latency_bits = std::min<unsigned>(latency_bits, row.u8());
                   });
  if (latency_bits < kAllLatencyBits) outline_.notes.emplace_back("Latency", latency_note(latency_bits));

  database_.select(
      "SELECT cause, sum(gaps) FROM (SELECT gap_causes, gap_counts " + from_steps() +
          " AND notEmpty(gap_causes)) ARRAY JOIN gap_causes AS cause, gap_counts AS gaps GROUP BY cause",
      [&](RowReader& row) {
        const std::string name = row.text();
        // A later release can have sent a cause that this one does not know.
        std::size_t known = raw(GapCause::damaged_frame);
        for (std::size_t cause = 0; cause < kGapCauses; ++cause) {
          if (name == name_of(static_cast<GapCause>(cause))) known = cause;
        }
        outline_.profile.gaps[known] += row.u64();
      });
}

std::vector<std::pair<std::string, std::string>> FleetInput::describe() {
  const auto some_names = [](std::vector<std::string> names) {
    constexpr std::size_t kMostShown = 8;
    std::ranges::sort(names);
    return some_of(std::move(names), kMostShown);
  };
  std::vector<std::pair<std::string, std::string>> lines{{"fleet", outline_.notes.front().second},
                                                         {"hosts", some_names(outline_.hosts)}};
  database_.select("SELECT name, groupUniqArray(value) FROM (SELECT label_keys, label_values " +
                       from_steps() +
                       ") ARRAY JOIN label_keys AS name, label_values AS value GROUP BY name ORDER BY name",
                   [&](RowReader& row) {
                     const std::string key = row.text();
                     lines.emplace_back("label", key + " is " + some_names(row.array<std::string>()));
                   });
  return lines;
}

Summary FleetInput::sum(const Grouping& grouping, const Filter& filter) {
  const std::string steps = fmt::format("{} AND {} AND {} AND ", counted_times_, times_, sources_);
  FleetRows rows = sum_counts(database_, steps + condition_for(filter), grouping, question_.label_keys);
  if (rows.lacks_names && warnings_.empty()) {
    warnings_.push_back(
        database_
            .error("some stacks, functions or binaries are missing from their tables, and show as unknown")
            .what());
  }
  Summary summary = outline_;
  summary.profile = std::move(rows.profile);
  summary.profile.gaps = outline_.profile.gaps;
  if (!summary.steps.empty()) {
    summary.profile.first_time = summary.steps.front().from;
    summary.profile.last_time = summary.steps.back().to;
  }
  for (const Row& row : summary.profile.rows) summary.samples += row.measures[Measure::samples];
  if (filter.keeps_all()) return summary;
  database_.select(fmt::format("SELECT sum(samples) FROM {} FINAL WHERE {}{}",
                               database_.table(schema().counts.name), steps, condition_for_doubtful(filter)),
                   [&](RowReader& row) {
                     if (const std::uint64_t doubtful = row.u64(); doubtful != 0)
                       summary.notes.emplace_back("Left out", rare_rows_note(doubtful));
                   });
  return summary;
}

}  // namespace tracepipe::clickhouse
