#include "sinks/analysis/diff.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/printable.hpp"
#include "base/units.hpp"
#include "sinks/analysis/report_columns.hpp"

namespace tracepipe {
namespace {

// Without all that differs between two builds of one program. Addresses cannot be matched that way.
Profile by_name(Profile profile, bool by_binary) {
  for (Module& module : profile.modules) {
    module.path = std::string(file_name_of(module.path));
    module.build_id.clear();
  }
  for (Function& function : profile.functions) function.start = 0;
  for (Site& site : profile.sites) {
    if (!by_binary && site.function != kNoFunction) site.module = kNoModule;
  }
  return profile;
}

Profile without_counts(Profile profile) {
  for (Row& row : profile.rows) row.measures = {};
  return profile;
}

double seconds_in(Time time) { return std::chrono::duration<double>(time).count(); }

struct Pair {
  const Measures& before;
  const Measures& after;
};

struct DiffColumn {
  ResultColumn column;
  std::function<Cell(const Pair&)> cell;
};

// One event's table.
class EventDiff {
 public:
  EventDiff(const Comparison& comparison, EventId event, const ReportOptions& options)
      : comparison_(comparison),
        event_(event),
        kind_(comparison.after()[event].kind),
        options_(options),
        before_(comparison.before().total(event)),
        after_(comparison.after().total(event)),
        weight_(options.order && before_[*options.order] + after_[*options.order] != 0 ? *options.order
                                                                                       : Measure::samples) {
    add_counts();
    add_spe_rates();
  }

  [[nodiscard]] ResultTable table() const {
    const Profile& after = comparison_.after();
    const TimeCovered no_time;
    const KeyColumns keys(after, options_, no_time);
    const bool text = options_.format == TableFormat::text;
    const auto in_order = [text](auto names, const auto& numbers) {
      names.insert(text ? names.begin() : names.end(), numbers.begin(), numbers.end());
      return names;
    };
    const Event& event = after[event_];
    ResultTable table("rows",
                      fmt::format("{}: change in {}{}", printable(event.name), measure_title(weight_, event),
                                  comparison_.has_times() ? " per second" : ""));
    std::vector<ResultColumn> numbers;
    numbers.reserve(columns_.size());
    for (const DiffColumn& each : columns_) numbers.push_back(each.column);
    for (const ResultColumn& column : in_order(keys.columns(), numbers)) table.add_column(column);

    struct Line {
      double size;
      CellRow names;
      std::size_t row;
    };
    std::vector<Line> lines;
    for (std::size_t row = 0; row < after.rows.size(); ++row) {
      const Pair pair = pair_at(row);
      if (after.rows[row].key.event == event_ && pair.before[weight_] + pair.after[weight_] != 0)
        lines.push_back({std::abs(change(pair)), keys.cells(after.rows[row].key), row});
    }
    std::ranges::sort(lines, [](const Line& left, const Line& right) {
      if (left.size != right.size) return left.size > right.size;
      return std::ranges::lexicographical_compare(left.names, right.names, std::less{}, &Cell::value,
                                                  &Cell::value);
    });
    const std::size_t shown =
        options_.row_limit() == 0 ? lines.size() : std::min<std::size_t>(lines.size(), options_.row_limit());
    for (const Line& line : std::span(lines).first(shown))
      table.add_row(in_order(line.names, cells(pair_at(line.row))));
    if (shown < lines.size()) table.add_remark({}, more_rows(lines.size() - shown));
    table.add_remark(cells({before_, after_}), "(total)");
    return table;
  }

 private:
  [[nodiscard]] Pair pair_at(std::size_t row) const {
    return {comparison_.before().rows[row].measures, comparison_.after().rows[row].measures};
  }
  [[nodiscard]] double change(const Pair& pair) const {
    return comparison_.rate_after(pair.after[weight_]) - comparison_.rate_before(pair.before[weight_]);
  }
  [[nodiscard]] CellRow cells(const Pair& pair) const {
    CellRow cells;
    for (const DiffColumn& column : columns_) cells.push_back(column.cell(pair));
    return cells;
  }

  // A sum of latencies is no count of draws, so it is judged as that many samples of the mean latency.
  [[nodiscard]] bool is_noise(const Pair& pair) const {
    const std::uint64_t samples = pair.before[Measure::samples] + pair.after[Measure::samples];
    const std::uint64_t unit =
        weight_ != Measure::latency || samples == 0
            ? 1
            : std::max<std::uint64_t>(1, (pair.before[weight_] + pair.after[weight_]) / samples);
    return comparison_.is_noise(event_, pair.before[weight_] / unit, pair.after[weight_] / unit);
  }

  void add_counts() {
    const auto add = [this](ResultColumn column, std::function<Cell(const Pair&)> cell) {
      // Text has its columns in another order, and only those that have a title.
      if (!(options_.format == TableFormat::text ? column.title : column.key).empty())
        columns_.push_back({std::move(column), std::move(cell)});
    };
    add({"event", ""}, [this](const Pair&) { return comparison_.after()[event_].name; });
    add({"samples", "", CellType::count}, [](const Pair& pair) { return pair.after[Measure::samples]; });
    add({"baseline_samples", "", CellType::count},
        [](const Pair& pair) { return pair.before[Measure::samples]; });
    add({"change", "Change", CellType::decimal}, [this](const Pair& pair) {
      return Cell(change(pair)).shown_as(fmt::format("{}{:+.2f}", is_noise(pair) ? "~" : "", change(pair)));
    });
    add({"within_noise", "", CellType::count}, [this](const Pair& pair) { return is_noise(pair) ? 1U : 0U; });
    add({"change_percent", "Relative", CellType::percent}, [this](const Pair& pair) {
      if (pair.before[weight_] == 0) return Cell().shown_as("new");
      const double percent = 100 * change(pair) / comparison_.rate_before(pair.before[weight_]);
      return Cell(percent).shown_as(pair.after[weight_] == 0 ? "gone" : fmt::format("{:+.0f}%", percent));
    });
    add({"baseline_rate", "Before", CellType::decimal, 2},
        [this](const Pair& pair) { return comparison_.rate_before(pair.before[weight_]); });
    add({"rate", "After", CellType::decimal, 2},
        [this](const Pair& pair) { return comparison_.rate_after(pair.after[weight_]); });
    add({"", "Samples", CellType::count}, [](const Pair& pair) {
      return Cell().shown_as(format_count(pair.before[Measure::samples]) + " > " +
                             format_count(pair.after[Measure::samples]));
    });
    add_both({"instructions", "Instructions", CellType::count}, kind_ == Event::Kind::etm,
             [](const Measures& row) { return Cell(row[Measure::instructions]); });
  }

  void add_spe_rates() {
    const auto rate = [this](const char* key, const char* title, Measure part, Measure whole) {
      add_both({key, title, CellType::percent},
               kind_ == Event::Kind::spe && (before_.has_rate(whole) || after_.has_rate(whole)),
               [=](const Measures& row) { return Cell::percent(row[part], row[whole]); });
    };
    rate("l1d_miss_percent", "L1 miss", Measure::l1d_misses, Measure::l1d_accesses);
    rate("llc_miss_percent", "LLC miss", Measure::llc_misses, Measure::llc_accesses);
    rate("tlb_miss_percent", "TLB miss", Measure::tlb_misses, Measure::tlb_accesses);
    rate("mispredicted_percent", "Mispred", Measure::mispredicted, Measure::branches);
    const bool timed = before_.latencies.total() + after_.latencies.total() != 0;
    add_both({"mean_latency", "Mean lat", CellType::decimal}, timed,
             [](const Measures& row) { return Cell::ratio(row[Measure::latency], row.latencies.total()); });
    add_both({"p99_latency", "p99 lat", CellType::count}, timed, [](const Measures& row) {
      return row.latencies.total() == 0 ? Cell() : Cell(row.latency_percentile(99));
    });
  }

  // Text has both sides in one cell. Programs get two columns, and get them for every event.
  void add_both(ResultColumn column, bool known, const std::function<Cell(const Measures&)>& cell) {
    if (options_.format != TableFormat::text) {
      columns_.push_back({column, [=](const Pair& pair) { return known ? cell(pair.after) : Cell(); }});
      column.key.insert(0, "baseline_");
      columns_.push_back({column, [=](const Pair& pair) { return known ? cell(pair.before) : Cell(); }});
    } else if (known) {
      columns_.push_back({column, [=](const Pair& pair) {
                            return Cell().shown_as(text_of(cell(pair.before), column) + " > " +
                                                   text_of(cell(pair.after), column));
                          }});
    }
  }

  const Comparison& comparison_;
  EventId event_;
  Event::Kind kind_;
  const ReportOptions& options_;
  Measures before_;
  Measures after_;
  Measure weight_;
  std::vector<DiffColumn> columns_;
};

// Recordings that were sampled at different rates differ in every row.
void note_periods(const Comparison& comparison, EventId event, TableHeader& header) {
  const auto mean_period = [event](const Profile& profile) {
    const Measures total = profile.total(event);
    return total[Measure::period] / std::max<std::uint64_t>(total[Measure::samples], 1);
  };
  const std::uint64_t before = mean_period(comparison.before());
  const std::uint64_t after = mean_period(comparison.after());
  if (const auto [least, most] = std::minmax(before, after); least == 0 || most - least <= least / 4) return;
  const std::string& name = comparison.after()[event].name;
  header.notes.emplace_back(
      "Period", fmt::format("a sample of {} stands for {} {} before and {} after", name, format_count(before),
                            period_unit(name), format_count(after)));
}

}  // namespace

// Merging gives the same ids whatever the counts are, so each side is merged with the other's rows emptied.
Comparison::Comparison(const DiffSide& before, const DiffSide& after, const Grouping& grouping,
                       bool by_binary)
    : has_times_(before.captured != Time{} && after.captured != Time{}),
      seconds_before_(has_times_ ? seconds_in(before.captured) : 1),
      seconds_after_(has_times_ ? seconds_in(after.captured) : 1) {
  const bool addresses = grouping.code >= CodeKey::block;
  const Profile old = addresses ? before.profile : by_name(before.profile, by_binary);
  const Profile now = addresses ? after.profile : by_name(after.profile, by_binary);
  const auto joined = [&grouping](const Profile& first, const Profile& second) {
    return merged(std::array{&first, &second}, grouping);
  };
  before_ = joined(old, without_counts(now));
  after_ = joined(without_counts(old), now);
  events_ = events_in_order(after_);
}

// If nothing changed, each sample falls on either side in proportion to the sides' lengths.
bool Comparison::is_noise(EventId event, std::uint64_t before, std::uint64_t after) const {
  constexpr double kDeviations = 3;
  if (after_[event].kind == Event::Kind::etm) return false;
  const double share = seconds_after_ / (seconds_before_ + seconds_after_);
  const double all = static_cast<double>(before) + static_cast<double>(after);
  // The last term allows for the skew of a small count.
  return std::abs(static_cast<double>(after) - (all * share)) <=
         (kDeviations * std::sqrt(all * share * (1 - share))) + std::abs(1 - (2 * share));
}

std::string diff_text(const DiffSide& before, const DiffSide& after, const ReportOptions& options) {
  Grouping grouping = options.grouping(0);
  grouping.edges = false;
  const Comparison comparison(before, after, grouping, options.has(SortKey::dso));
  std::vector<ResultTable> tables;
  for (const EventId event : comparison.events())
    tables.push_back(EventDiff(comparison, event, options).table());

  TableHeader header = after.header;
  const TableHeader& old = before.header;
  const std::string when = old.time.text();
  header.notes.emplace_back("Baseline", counted(old.samples, "sample") + (when.empty() ? "" : ", " + when));
  if (old.counters.total_gaps() != 0)
    header.notes.emplace_back("Baseline", "lost " + format_gaps(old.counters.gaps));
  for (const auto& [label, note] : old.notes)
    header.notes.emplace_back("Baseline", (label == "Missing" ? "missing: " : "") + note);
  for (const EventId event : comparison.events()) note_periods(comparison, event, header);
  header.notes.emplace_back(
      "Rates", comparison.has_times()
                   ? fmt::format("over {} before and {} after; ~ marks a change within sampling noise",
                                 format_duration(before.captured), format_duration(after.captured))
                   : "none, as a side has no length of time; these are counts");
  return format_tables(header, tables, options.format);
}

}  // namespace tracepipe
