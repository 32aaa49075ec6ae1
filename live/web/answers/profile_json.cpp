#include "live/web/answers/profile_json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/printable.hpp"
#include "base/quoting.hpp"
#include "base/units.hpp"
#include "live/model/table.hpp"
#include "live/web/answers/call_links.hpp"
#include "sinks/analysis/flame.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostEvents = 16;
constexpr auto kEventKinds = std::to_array<std::string_view>({"etm", "spe", "pmu"});

struct PageCell {
  std::optional<double> value;
  std::string text;
  bool unsure = false;
};

std::string row_json(const std::string& name, const std::string& binary, const std::vector<PageCell>& cells) {
  const auto cell_json = [](const PageCell& cell) {
    return fmt::format("[{},{}{}]", cell.value ? fmt::format("{:.9g}", *cell.value) : "null",
                       json_string(cell.text), cell.unsure ? ",1" : "");
  };
  return fmt::format("[{},{},{}]", json_string(name), json_string(binary), json_array(cells, cell_json));
}

std::string table_json(const std::string& total, std::size_t functions, std::span<const TableColumn> columns,
                       const JsonList& rows, const std::string& unsure) {
  const auto column_json = [](const TableColumn& column) {
    return JsonList::object()
        .add("title", json_string(column.title))
        .add("help", json_string(column.help))
        .text();
  };
  return JsonList::object()
      .add("total", json_string(total))
      .add("functions", fmt::to_string(functions))
      .add("columns", json_array(columns, column_json))
      .add("unsure", json_string(unsure))
      .add("rows", rows.text())
      .text();
}

std::string table_json(const Table& table, std::size_t most_rows) {
  JsonList rows = JsonList::array();
  for (const TableRow& row : std::span(table.rows).first(std::min(table.rows.size(), most_rows))) {
    std::vector<PageCell> cells;
    cells.reserve(table.columns.size());
    for (const TableColumn& column : table.columns) {
      const double value = table.value(column, row.measures);
      cells.push_back({value < 0 ? std::nullopt : std::optional(value), table.text(column, row.measures),
                       rests_on_few(column, row.measures)});
    }
    rows.add(row_json(row.name, row.place, cells));
  }
  return table_json(
      table.describe_total(), table.rows.size(), table.columns, rows,
      fmt::format("rests on fewer than {} accesses or samples, and is sorted last", kEnoughForRate));
}

// `weights` spells what follows a node's names.
std::string flame_json(const Flame& flame, const std::string& units,
                       const std::function<std::string(const FlameNode&)>& weights) {
  return JsonList::object()
      .add("units", units)
      .add("nodes", json_array(flame.nodes,
                               [&](const FlameNode& node) {
                                 return fmt::format("[{},{},{},{}]", node.depth, json_string(node.name),
                                                    json_string(node.binary), weights(node));
                               }))
      .text();
}

std::string flame_json(const Flame& flame) {
  return flame_json(
      flame, json_array(flame.weights, [](const FlameWeight& weight) { return json_string(weight.unit); }),
      [](const FlameNode& node) {
        return json_array(node.weights, [](std::uint64_t weight) { return std::to_string(weight); });
      });
}

std::string event_json(const Event& event, const std::string& table, const std::string& flame,
                       const std::string& links) {
  return JsonList::object()
      .add("name", json_string(printable(event.name)))
      .add("kind", json_string(kEventKinds[raw(event.kind)]))
      .add("table", table)
      .add("flame", flame)
      .add("links", links)
      .text();
}

std::string rate_text(double rate) {
  return std::abs(rate) < 1000
             ? fmt::format("{:.2f}", rate)
             : (rate < 0 ? "-" : "") + format_count(static_cast<std::uint64_t>(std::abs(rate)));
}

// `both` is both_sides(), by function alone.
std::string change_table_json(const Comparison& comparison, const Profile& both, EventId event) {
  const Measure counted_by = counted_weight(both[event]).measure;
  const auto change = [&](const Row* row) {
    return comparison.rate_after(row->measures[counted_by]) -
           comparison.rate_before(row->measures[kBaseline]);
  };
  std::vector<const Row*> order;
  for (const Row& row : both.rows) {
    if (row.key.event == event) order.push_back(&row);
  }
  std::ranges::stable_sort(order, std::greater{}, [&](const Row* row) { return std::abs(change(row)); });

  JsonList rows = JsonList::array();
  for (const Row* row : std::span(order).first(std::min(order.size(), PageLimits{}.rows))) {
    const std::uint64_t old_count = row->measures[kBaseline];
    const std::uint64_t new_count = row->measures[counted_by];
    const double before = comparison.rate_before(old_count);
    const double after = comparison.rate_after(new_count);
    const bool noise = comparison.is_noise(event, old_count, new_count);
    PageCell relative{std::numeric_limits<float>::max(), "new", noise};
    if (old_count != 0) {
      relative.value = 100 * change(row) / before;
      relative.text = new_count == 0 ? "gone" : fmt::format("{:+.0f}%", *relative.value);
    }
    rows.add(row_json(printable(both.function_name(row->key.site)),
                      printable(both.module_name(row->key.site)),
                      {{std::abs(change(row)), (after > before ? "+" : "") + rate_text(change(row)), noise},
                       relative,
                       {before, rate_text(before)},
                       {after, rate_text(after)}}));
  }
  const Measures total = both.total(event);
  const std::array columns{TableColumn{"Change", "By how much the rate rose or fell; sorted by size"},
                           TableColumn{"Relative", "The change as a share of the baseline's rate"},
                           TableColumn{"Before", "The rate in the baseline"},
                           TableColumn{"After", "The rate in the chosen range"}};
  return table_json(
      fmt::format("from {} to {} {}{}", rate_text(comparison.rate_before(total[kBaseline])),
                  rate_text(comparison.rate_after(total[counted_by])), counted_weight(both[event]).unit,
                  comparison.has_times() ? " per second" : ""),
      order.size(), columns, rows, "is within noise, and is sorted last");
}

// A frame is as wide as its mean rate.
std::string change_flame_json(const Comparison& comparison, const Profile& both, EventId event) {
  const FlameWeight weight = counted_weight(both[event]);
  const std::string unit = std::string(weight.unit) + (comparison.has_times() ? " per second" : "");
  return flame_json(make_flame(both, event, {weight, {weight.unit, kBaseline}}, PageLimits{}.frames),
                    "[" + json_string(unit) + "]", [&](const FlameNode& node) {
                      const double after = comparison.rate_after(node.weights[0]);
                      const double before = comparison.rate_before(node.weights[1]);
                      return fmt::format("[{:.9g}],[{:.6g},{:.6g},{}]", (before + after) / 2, before, after,
                                         comparison.is_noise(event, node.weights[1], node.weights[0]));
                    });
}

}  // namespace

std::string events_json(const Profile& functions, const Profile& stacks, const PageLimits& limits) {
  std::vector<EventId> events = events_of(functions);
  events.resize(std::min(events.size(), kMostEvents));
  return json_array(events, [&](EventId id) {
    const Event& event = functions[id];
    const std::string table = table_json(make_table(functions, id, TableOf::functions), limits.rows);
    const auto found = std::ranges::find_if(stacks.events, [&](const Event& other) {
      return other.kind == event.kind && other.name == event.name;
    });
    if (found == stacks.events.end()) return event_json(event, table, flame_json({}), "null");
    const auto in_stacks = static_cast<EventId>(found - stacks.events.begin());
    return event_json(event, table, flame_json(make_flame(stacks, in_stacks, limits.frames)),
                      call_links_json(stacks, in_stacks, limits.links));
  });
}

std::string profile_json(const DiffSide& side) {
  return JsonList::object()
      .add("header", side.header.json().text())
      .add("events", events_json(regrouped(side.profile, grouping_for(TableOf::functions)), side.profile, {}))
      .text();
}

std::string change_json(const DiffSide& before, const DiffSide& after) {
  const Comparison by_function(before, after, grouping_for(TableOf::functions), true);
  const Comparison by_stack(before, after, after.profile.grouping, true);
  const Profile functions = both_sides(by_function);
  const Profile stacks = both_sides(by_stack);
  std::vector<EventId> events = by_function.events();
  events.resize(std::min(events.size(), kMostEvents));
  const auto one_json = [&](EventId event) {
    return event_json(
        functions[event], change_table_json(by_function, functions, event),
        change_flame_json(by_stack, stacks, event_named(stacks, printable(functions[event].name))), "null");
  };
  return JsonList::object()
      .add("header", after.header.json().text())
      .add("baseline", before.header.json().text())
      .add("events", json_array(events, one_json))
      .text();
}

EventId event_named(const Profile& profile, std::string_view name) {
  const std::vector<EventId> events = events_of(profile);
  if (events.empty()) throw Error(ExitStatus::bad_usage, "there are no samples in this view");
  const auto found = std::ranges::find(events, name, [&](EventId id) { return printable(profile[id].name); });
  return found == events.end() ? events.front() : *found;
}

}  // namespace tracepipe
