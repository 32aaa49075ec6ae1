#include "sinks/export/clickhouse/uploader.hpp"

#include <fmt/core.h>

#include "base/names.hpp"

namespace tracepipe::clickhouse {
namespace {

// What the server has of one step: its row in `steps`, or one event's rows in `counts`.
struct Held {
  std::string events;
  Stretch stretch;  // Empty if it was withdrawn.
  std::uint64_t samples = 0;
  std::uint32_t version = 0;
  bool replaced = false;
};
using Holdings = std::vector<Held>;

std::string around(std::uint64_t source, Stretch stretch) {
  return fmt::format("source = {} AND time >= toDateTime({}) AND time <= toDateTime({})", source,
                     in_whole_seconds(minus(stretch.start, kLongestStep)), in_whole_seconds(stretch.end));
}

Holdings held(Database& database, const std::string& query) {
  Holdings all;
  database.select(query, [&](RowReader& row) {
    all.push_back({row.text(), {row.time(), row.time()}, row.u64(), row.u32()});
  });
  return all;
}

Holdings held_steps(Database& database, std::uint64_t source, Stretch stretch) {
  return held(database, fmt::format("SELECT events, start_ns, end_ns, samples, version FROM {} FINAL "
                                    "WHERE {} AND greatest(start_ns + 1, end_ns) > {} AND start_ns < {}",
                                    database.table(schema().steps.name), around(source, stretch),
                                    stretch.start.count(), stretch.end.count()));
}

// Counts are sent after their step, so there are none without one.
Holdings held_counts(Database& database, std::uint64_t source, const Holdings& steps, Stretch stretch) {
  if (steps.empty()) return {};
  for (const Held& step : steps) stretch.start = std::min(stretch.start, step.stretch.start);
  return held(database, fmt::format("SELECT event, start_ns, max(end_ns), sum(samples), max(version) "
                                    "FROM {} FINAL WHERE {} AND start_ns >= {} AND start_ns < {} "
                                    "GROUP BY event, start_ns",
                                    database.table(schema().counts.name), around(source, stretch),
                                    stretch.start.count(), stretch.end.count()));
}

// Each row is replaced by one that has only its key, since 18.16 cannot delete from a Distributed table.
void withdraw(Database& database, const Table& table, std::uint64_t source, const Holdings& holdings,
              std::uint32_t version) {
  const bool counts = &table == &schema().counts;
  struct Part {
    Stretch stretch{kEndOfTime, {}};
    std::string starts;
  };
  constexpr std::size_t kMostBytes = 100'000;  // Of a query.
  std::map<std::string, std::vector<Part>> by_events;
  for (const Held& each : holdings) {
    if (!each.replaced) continue;
    std::vector<Part>& parts = by_events[each.events];
    if (parts.empty() || parts.back().starts.size() > kMostBytes) parts.emplace_back();
    auto& [stretch, starts] = parts.back();
    stretch = {std::min(stretch.start, each.stretch.start), std::max(stretch.end, each.stretch.end)};
    starts += (starts.empty() ? "" : ",") + std::to_string(each.stretch.start.count());
  }
  for (const auto& [events, parts] : by_events) {
    for (const Part& part : parts) {
      database.execute(fmt::format(
          "INSERT INTO {0} (time, start_ns, source, host, {1}, version) SELECT time, start_ns, source, host, "
          "{1}, toUInt32({2}) FROM {0} WHERE {3} AND {4} = {5} AND start_ns IN ({6})",
          database.table(table.name), counts ? "key" : "events", version, around(source, part.stretch),
          counts ? "event" : "events", literal(events), part.starts));
    }
  }
}

// As when a recording was sent before with another length of step. Neither can then stand for the other.
bool straddles(Stretch held, Stretch ours) {
  const Time shared = held.shared_with(ours);
  const Time jitter = std::min(held.length(), ours.length()) / 16;
  return shared > jitter && held.length() - shared > jitter && ours.length() - shared > jitter;
}

// Whether this event of the step is to be sent. Marks what it replaces.
bool lacks(Holdings& counts, const PlacedStep& step, const std::string& event, bool& conflict) {
  std::vector<Held*> same_time;
  std::uint64_t there = 0;
  Time covered{};
  bool straddled = false;
  for (Held& each : counts) {
    if (each.events != event) continue;
    const bool crosses = !step.late && straddles(each.stretch, step.stretch);
    if (!crosses && !each.stretch.coincides_with(step.stretch)) continue;
    same_time.push_back(&each);
    there += each.samples;
    covered += each.stretch.shared_with(step.stretch);
    straddled = straddled || crosses;
  }
  const std::uint64_t ours = step.samples.at(event);
  // A clock that was set back makes a new step reach into the one before.
  if (same_time.empty() || (straddled && covered <= step.stretch.length() / 2)) return true;
  if (step.late) {
    // Which samples are late can differ from one reading of a recording to the next, but not their sum.
    if (const auto earlier = step.earlier.find(event); earlier != step.earlier.end())
      return there < earlier->second + ours;
    return std::ranges::none_of(same_time, [&](const Held* each) { return each->stretch == step.stretch; });
  }
  const bool longer = std::ranges::all_of(
      same_time, [&](const Held* each) { return each->stretch.length() < step.stretch.length(); });
  if (longer && !straddled && ours > there) {
    for (Held* each : same_time) each->replaced = true;
    return true;
  }
  conflict = conflict || ours > there ||
             (ours != there && same_time.size() == 1 && same_time.front()->stretch == step.stretch);
  return false;
}

// The steps of a capture of other events on the same host stay.
void replace_steps_by(const PlacedStep& step, Holdings& steps) {
  const std::string events = events_of(step);
  for (Held& each : steps) {
    if (!each.stretch.coincides_with(step.stretch) || each.stretch.length() > step.stretch.length()) continue;
    const bool is_ours = std::ranges::all_of(split_list(each.events), [&](const std::string& event) {
      return ("," + events + ",").find("," + event + ",") != std::string::npos;
    });
    each.replaced = each.replaced || is_ours;
  }
}

}  // namespace

Uploader::Uploader(Database& database) : database_(database) { prepare_tables(database); }

bool Uploader::has_step(std::uint64_t source, Stretch stretch) {
  return !held_steps(database_, source, stretch).empty();
}

Uploader::Outcome Uploader::upload(std::span<const PlacedStep> steps, const history::Opening& opening,
                                   const Source& source) {
  Stretch whole{kEndOfTime, {}};
  for (const PlacedStep& step : steps)
    whole = {std::min(whole.start, step.stretch.start), std::max(whole.end, step.stretch.end)};
  Holdings old_steps = held_steps(database_, source.id, whole);
  Holdings old_counts = held_counts(database_, source.id, old_steps, whole);
  // The one below it is for withdrawing.
  std::uint32_t version = 0;
  for (const Holdings* holdings : {&old_steps, &old_counts}) {
    for (const Held& each : *holdings) version = std::max(version, each.version + 2);
  }

  Outcome outcome;
  NameRows names;
  RowWriter step_rows;
  RowWriter count_rows;
  for (const PlacedStep& step : steps) {
    StepRows rows(step, opening, source, version);
    const auto stands_for_it = [&step](const Held& each) {
      return step.late ? each.stretch == step.stretch
                       : each.stretch.coincides_with(step.stretch) &&
                             each.stretch.length() >= step.stretch.length();
    };
    bool is_new = step.samples.empty() && std::ranges::none_of(old_steps, stands_for_it);
    for (const auto& [event, samples] : step.samples) {
      if (!lacks(old_counts, step, event, outcome.conflict)) continue;
      rows.add_counts(event, count_rows, names);
      is_new = true;
    }
    if (!is_new) continue;
    ++outcome.new_steps;
    if (!step.late) replace_steps_by(step, old_steps);
    rows.add_step(step_rows);
  }

  const Schema& tables = schema();
  add_missing(tables.binaries, names.binaries);
  add_missing(tables.functions, names.functions);
  add_missing(tables.stacks, names.stacks);
  withdraw(database_, tables.steps, source.id, old_steps, version - 1);
  database_.insert(tables.steps.name, tables.steps.column_names(), step_rows);
  withdraw(database_, tables.counts, source.id, old_counts, version - 1);
  database_.insert(tables.counts.name, tables.counts.column_names(), count_rows);
  return outcome;
}

// In a fleet, some other host has sent most names already.
void Uploader::add_missing(const Table& table, const NameRows::ById& rows) {
  // Forgetting now and then bounds the memory, and fills a table again that somebody has emptied.
  constexpr std::size_t kMostKnown = 250'000;
  const auto now = std::chrono::steady_clock::now();
  if (known_names_.size() > kMostKnown || now - known_since_ > std::chrono::hours(6)) {
    known_names_.clear();
    known_since_ = now;
  }
  std::vector<std::uint64_t> unknown;
  for (const auto& [id, row] : rows) {
    if (!known_names_.contains(id)) unknown.push_back(id);
  }
  database_.look_up(table.name, unknown, "", [this](RowReader& row) { known_names_.insert(row.u64()); });
  RowWriter missing;
  for (const std::uint64_t id : unknown) {
    if (known_names_.insert(id).second) missing.append(rows.at(id));
  }
  database_.insert(table.name, table.column_names(), missing);
}

}  // namespace tracepipe::clickhouse
