#include "sinks/analysis/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/names.hpp"
#include "sinks/analysis/profile_builder.hpp"
#include "sinks/analysis/report_ranking.hpp"
#include "sinks/analysis/report_trees.hpp"
#include "sinks/stages/filter.hpp"

namespace tracepipe {
namespace {

using Tables = std::vector<ResultTable>;

ResultTable table_with(std::string name, std::string heading, const std::vector<ResultColumn>& columns) {
  ResultTable table(std::move(name), std::move(heading));
  for (const ResultColumn& column : columns) table.add_column(column);
  return table;
}

Measure weight_of(const Event& event, const Measures& total, const ReportOptions& options) {
  return options.order && total[*options.order] != 0 ? *options.order : main_measure(event, total);
}

// The tables of one event.
class EventReport {
 public:
  EventReport(const Profile& profile, EventId id, const ReportOptions& options, const TimeCovered& time)
      : profile_(profile),
        id_(id),
        event_(profile[id]),
        options_(options),
        time_(time),
        total_(profile.total(id)),
        weight_(weight_of(event_, total_, options)),
        keys_(profile, options, time),
        has_stacks_(std::ranges::any_of(profile.rows, [id](const Row& row) {
          return row.key.event == id && row.key.callers != kEmptyStack;
        })) {
    if (has_stacks_) {
      sum_over_stacks();
      return;
    }
    for (const Row& row : profile.rows) {
      if (row.key.event == id) rows_.push_back({row.key, &row.measures, row.measures[weight_]});
    }
  }

  void add_tables(Tables& tables) const {
    tables.push_back(row_table("rows", title(), rows_));
    add_sum(tables.back(), total_, "(total)");
    if (options_.format == TableFormat::csv) return;
    const DataKey data = profile_.grouping.data;
    if (event_.kind == Event::Kind::spe &&
        (data == DataKey::cache_line || data == DataKey::physical_cache_line))
      tables.push_back(shared_lines());
    std::array others{data_sources(), edge_table(false), edge_table(true)};
    for (ResultTable& table : others) {
      if (!table.lines().empty()) tables.push_back(std::move(table));
    }
  }

  [[nodiscard]] bool has_stacks() const { return has_stacks_; }

 private:
  struct Sum {
    RowKey key;
    const Measures* measures = nullptr;
    std::uint64_t inclusive = 0;  // The weight of the stacks that it is on.
  };

  void sum_over_stacks() {
    WordMap<2, std::size_t> positions;
    const auto position_of = [&](const RowKey& key, SiteId site) {
      const auto [entry, added] = positions.try_emplace({word_of(key.context, site), key.data}, rows_.size());
      if (added)
        rows_.push_back({{key.event, key.context, site, kEmptyStack, key.data}, &sums_.emplace_back()});
      return entry->second;
    };
    for (const Row& row : profile_.rows) {
      if (row.key.event != id_) continue;
      sums_[position_of(row.key, row.key.site)] += row.measures;
      std::vector<SiteId> frames = options_.inclusive ? profile_.frames_of(row) : std::vector{row.key.site};
      std::sort(frames.begin(), frames.end());
      frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
      for (const SiteId site : frames) rows_[position_of(row.key, site)].inclusive += row.measures[weight_];
    }
  }

  [[nodiscard]] std::string title() const {
    const std::string samples = counted(total_[Measure::samples], "sample");
    if (event_.kind == Event::Kind::etm) {
      return fmt::format("ETM: {}, {}, {} (one for each taken branch)",
                         counted(total_[Measure::instructions], "instruction"),
                         counted(total_[Measure::calls], "call"), samples);
    }
    if (event_.kind == Event::Kind::spe) {
      return fmt::format("SPE: {} ({}, {}, {}); latencies in cycles", samples,
                         counted(total_[Measure::loads], "load"), counted(total_[Measure::stores], "store"),
                         counted(total_[Measure::branches], "branch", "branches"));
    }
    const std::uint64_t entries = total_[Measure::branches];
    return fmt::format(
        "{}: {}{}", event_.name, samples,
        entries == 0 ? "" : " with " + counted(entries, "branch-stack entry", "branch-stack entries"));
  }

  [[nodiscard]] bool is_text() const { return options_.format == TableFormat::text; }

  // Text has the counts first, since names differ in length. Programs get the keys first.
  template <class Item>
  [[nodiscard]] std::vector<Item> in_order(const std::vector<Item>& names, const Item& event,
                                           const std::vector<Item>& inclusive,
                                           const std::vector<Item>& measures) const {
    std::vector<Item> items = is_text() ? std::vector<Item>() : names;
    const bool has_inclusive =
        options_.inclusive && (is_text() ? has_stacks_ : profile_.grouping.stack_depth != 0);
    std::vector<Item> middle = has_inclusive ? inclusive : std::vector<Item>();
    middle.insert(is_text() ? middle.end() : middle.begin(), measures.begin(), measures.end());
    if (!is_text()) middle.insert(middle.begin(), event);
    items.insert(items.begin() + static_cast<std::ptrdiff_t>(is_text() ? 0 : keys_.typed()), middle.begin(),
                 middle.end());
    if (is_text()) append(items, names);
    return items;
  }

  [[nodiscard]] CellRow cells_of(const CellRow& names, const CellRow& inclusive,
                                 const Measures& measures) const {
    CellRow counts;
    for (const MeasureColumn& column : measure_columns_) counts.push_back(column.cell(measures));
    return in_order(names, Cell(event_.name), inclusive, counts);
  }

  void add_sum(ResultTable& table, const Measures& sum, std::string remark) const {
    if (is_text()) table.add_remark(cells_of({}, {"", ""}, sum), std::move(remark));
  }

  [[nodiscard]] ResultTable row_table(std::string name, std::string heading,
                                      const std::vector<Sum>& rows) const {
    std::vector<ResultColumn> counts;
    counts.reserve(measure_columns_.size());
    for (const MeasureColumn& column : measure_columns_) counts.push_back(column.column);
    ResultTable table = table_with(
        std::move(name), std::move(heading),
        in_order(keys_.columns(), {"event", ""},
                 {{"inclusive", "", CellType::count}, {"inclusive_share", "Inclusive", CellType::percent, 2}},
                 counts));

    std::vector<RankedLine> lines;
    lines.reserve(rows.size());
    for (std::size_t index = 0; index < rows.size(); ++index)
      lines.push_back({profile_[rows[index].key.context].time, rows[index].inclusive, {}, index});
    const std::size_t shown = rank_lines(lines, options_, total_[weight_], [&](RankedLine& line) {
      line.names = keys_.cells(rows[line.source].key);
    });
    Measures rest;
    for (std::size_t index = 0; index < lines.size(); ++index) {
      const Sum& row = rows[lines[index].source];
      if (index < shown) {
        table.add_row(cells_of(lines[index].names,
                               {row.inclusive, Cell::percent(row.inclusive, total_[weight_])},
                               *row.measures));
      } else {
        rest += *row.measures;
      }
    }
    if (shown < lines.size()) add_sum(table, rest, hidden_rows(lines.size() - shown, options_));
    return table;
  }

  // A line is shared whichever code or thread writes it, so the other keys are left out here.
  [[nodiscard]] ResultTable shared_lines() const {
    const DataKey data = profile_.grouping.data;
    const Profile by_line = regrouped(profile_, {.code = CodeKey::none, .data = data});
    ReportOptions options = options_;
    options.keys = {data == DataKey::cache_line ? SortKey::cacheline : SortKey::phys_cacheline};
    // A thread that moves between CPUs also writes its stack from each, but seldom misses on it.
    options.order = options_.order.value_or(Measure::l1d_misses);
    const EventReport report(by_line, events_in_order(by_line).front(), options, time_);
    std::vector<Sum> shared;
    for (const Sum& row : report.rows_) {
      if (row.key.data != RowKey::kOtherData && row.measures->writers.entries().size() > 1)
        shared.push_back(row);
    }
    ResultTable table = report.row_table("shared_lines", "Cache lines that several CPUs write", shared);
    table.add_remark({}, shared.empty()
                             ? "None among the sampled stores."
                             : "(One thread that moves is listed too; `tracepipe c2c` goes by thread.)");
    return table;
  }

  [[nodiscard]] ResultTable data_sources() const {
    ResultTable table = table_with("data_sources", "Where loads found their data",
                                   {{"share", "Share", CellType::percent, 2},
                                    {"loads", "Loads", CellType::count},
                                    {"source", "Source"}});
    for (const SparseCounts::Entry& entry : total_.data_sources.by_count(profile_.data_sources)) {
      table.add_row({Cell::percent(entry.count, total_.data_sources.total()), std::uint64_t{entry.count},
                     profile_.data_sources[entry.key]});
    }
    return table;
  }

  [[nodiscard]] ResultTable edge_table(bool system_calls) const {
    const KeyColumns keys = keys_.contexts_only();
    std::vector<RankedLine> lines;
    std::uint64_t whole = 0;
    const bool by_misses = !system_calls && weight_ == Measure::mispredicted;
    for (std::size_t index = 0; index < profile_.edges.size(); ++index) {
      const Edge& edge = profile_.edges[index];
      if (edge.event != id_ || (system_calls && !edge.system_call)) continue;
      lines.push_back({profile_[edge.context].time, by_misses ? edge.mispredicted : edge.count, {}, index});
      whole += lines.back().weight;
    }

    std::vector<ResultColumn> columns{{"event", ""},
                                      {"share", "Share", CellType::percent, 2},
                                      {"count", "Count", CellType::count},
                                      {"mispredicted_share", "Mispred", CellType::percent},
                                      {"mean_cycles", "Mean cycles", CellType::decimal}};
    append(columns, keys.columns());
    append(columns, {{"from", "From"}, {"to", "To"}});
    ResultTable table = system_calls ? table_with("system_calls", "System-call sites", columns)
                                     : table_with("edges", "Hot edges", columns);
    const auto edge_cells = [&](const Edge& edge, const CellRow& names) {
      CellRow cells{event_.name, Cell::percent(by_misses ? edge.mispredicted : edge.count, whole), edge.count,
                    Cell::percent(edge.mispredicted, edge.predictions), Cell::ratio(edge.cycles, edge.timed)};
      append(cells, names);
      return cells;
    };
    const std::size_t shown = rank_lines(lines, options_, whole, [&](RankedLine& line) {
      const Edge& edge = profile_.edges[line.source];
      line.names = keys.cells({.context = edge.context, .site = edge.from});
      append(line.names, {keys.instruction_name(edge.from), keys.instruction_name(edge.to)});
    });
    Edge rest;
    for (std::size_t index = 0; index < lines.size(); ++index) {
      const Edge& edge = profile_.edges[lines[index].source];
      index < shown ? table.add_row(edge_cells(edge, lines[index].names)) : rest.add_counts(edge);
    }
    if (shown < lines.size())
      table.add_remark(edge_cells(rest, {}), hidden_rows(lines.size() - shown, options_));
    return table;
  }

  const Profile& profile_;
  EventId id_;
  const Event& event_;
  const ReportOptions& options_;
  const TimeCovered& time_;
  Measures total_;
  Measure weight_;
  KeyColumns keys_;
  bool has_stacks_;
  std::vector<MeasureColumn> measure_columns_ = measure_columns(profile_, event_, total_, weight_, options_);
  std::vector<Sum> rows_;
  std::deque<Measures> sums_;  // Of rows_, if there are stacks to add up.
};

void add_tree(TreeKind kind, const Profile& profile, const Event& event, const ReportOptions& options,
              const TimeCovered& time, Tables& tables) {
  Grouping grouping = profile.grouping;
  grouping.code = std::min(grouping.code, CodeKey::function);
  grouping.lines = grouping.edges = false;
  grouping.data = DataKey::none;
  const Profile stacks = regrouped(profile, grouping);
  const auto same = std::ranges::find_if(stacks.events, [&](const Event& other) {
    return other.kind == event.kind && other.name == event.name;
  });
  const auto id = static_cast<EventId>(same - stacks.events.begin());
  tables.push_back(tree_table(kind, stacks, id, weight_of(event, stacks.total(id), options), options, time));
}

Tables tables_of(const Profile& profile, const ReportOptions& options, const TimeCovered& time) {
  Tables tables;
  for (const EventId event : events_in_order(profile)) {
    if (!options.callers.empty()) add_tree(TreeKind::callers, profile, profile[event], options, time, tables);
    if (!options.callees.empty()) add_tree(TreeKind::callees, profile, profile[event], options, time, tables);
    if (!options.callers.empty() || !options.callees.empty()) continue;
    const EventReport report(profile, event, options, time);
    report.add_tables(tables);
    if (report.has_stacks() && options.call_tree && profile.grouping.code != CodeKey::none &&
        options.format != TableFormat::csv)
      add_tree(TreeKind::whole, profile, profile[event], options, time, tables);
  }
  if (!tables.empty() || options.format == TableFormat::text) return tables;

  // Programs get their columns even if there are no rows.
  Profile empty{.grouping = profile.grouping, .events = {Event{}}};
  if (!options.callers.empty() || !options.callees.empty()) {
    tables.push_back(tree_table(options.callers.empty() ? TreeKind::callees : TreeKind::callers, empty,
                                EventId{}, Measure::samples, options, time));
  } else {
    EventReport(empty, EventId{}, options, time).add_tables(tables);
  }
  return tables;
}

}  // namespace

Profile within_symbols(Profile profile, const std::vector<std::string>& patterns, TableHeader& header) {
  const Filter filter{.symbols = patterns};
  std::vector<bool> kept(profile.sites.size());
  for (std::uint32_t site = 0; site < kept.size(); ++site)
    kept[site] = filter.keeps_symbol(profile.function_name(SiteId{site}));
  std::erase_if(profile.rows, [&](const Row& row) { return !kept[raw(row.key.site)]; });
  std::erase_if(profile.edges, [&](const Edge& edge) { return !kept[raw(edge.from)]; });
  header.samples = profile.total()[Measure::samples];
  return profile;
}

std::string report_text(const Profile& profile, const ReportOptions& options, TableHeader header) {
  const std::uint64_t without = header.samples - std::min(header.samples, profile.total()[Measure::samples]);
  if (without != 0 && profile.grouping.data != DataKey::none) {
    header.notes.emplace_back("Left out", fmt::format("{} without a {} address", counted(without, "sample"),
                                                      profile.grouping.data == DataKey::physical_cache_line
                                                          ? "physical (see pa_enable=1)"
                                                          : "data"));
  }
  if (options.symbols.empty())
    return format_tables(header, tables_of(profile, options, header.time), options.format);

  ReportOptions unfiltered = options;
  unfiltered.symbols.clear();
  const Profile part = regrouped(within_symbols(profile, options.symbols, header),
                                 unfiltered.grouping(profile.grouping.stack_depth));
  return format_tables(header, tables_of(part, options, header.time), options.format);
}

std::vector<std::string> report_warnings(const Profile& profile, const ReportOptions& options) {
  std::vector<std::string> warnings;
  if (profile.rows.empty()) return warnings;
  if (options.has(SortKey::srcline) && profile.source_files.empty()) {
    warnings.emplace_back(
        "no source lines were found: build with -g, and give --symfs a folder that holds the binaries or "
        "their debug files");
  }
  const auto lacks_cgroup = [](const Context& context) {
    return context.cgroup.empty() && context.container.empty();
  };
  if ((options.has(SortKey::cgroup) || options.has(SortKey::container)) &&
      std::ranges::all_of(profile.contexts, lacks_cgroup)) {
    warnings.emplace_back(
        "the recording does not say which cgroups its threads are in: use `tracepipe record -a`, or give "
        "perf --all-cgroups");
  }
  if (std::ranges::any_of(profile.rows, [](const Row& row) { return row.key.data == RowKey::kOtherData; })) {
    warnings.emplace_back(
        "there are too many data addresses to keep: the rarest were added up as [rare], and an address "
        "that came back later shows only its later samples");
  }
  const auto require_function = [&](std::string_view option, const std::string& pattern) {
    NearestNames nearest(pattern);
    for (std::uint32_t site = 0; site < profile.sites.size(); ++site) {
      if (matches_function(pattern, profile.frame_name(SiteId{site})) ||
          matches_function(pattern, profile.function_name(SiteId{site})))
        return;
    }
    for (const Function& function : profile.functions) nearest.consider(function.name);
    warnings.push_back(
        fmt::format("{} {} matches no function that has samples{}", option, pattern, nearest.suggestion()));
  };
  for (const std::string& pattern : options.symbols) require_function("--symbols", pattern);
  if (!options.callers.empty()) require_function("--callers", options.callers);
  if (!options.callees.empty()) require_function("--callees", options.callees);
  return warnings;
}

}  // namespace tracepipe
