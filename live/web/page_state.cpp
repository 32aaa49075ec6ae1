#include "live/web/page_state.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/printable.hpp"
#include "base/quoting.hpp"
#include "live/model/table.hpp"
#include "sinks/analysis/flame.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostRows = 1000;
constexpr std::size_t kMostEvents = 16;

std::string table_json(const Table& table) {
  const auto column_json = [](const TableColumn& column) {
    return fmt::format(R"({{"title":{},"help":{}}})", json_string(column.title), json_string(column.help));
  };
  const auto row_json = [&](const TableRow& row) {
    const auto value = [&](const TableColumn& column) {
      return fmt::format("{:.9g}", table.value(column, row.measures));
    };
    const auto text = [&](const TableColumn& column) {
      return json_string(table.text(column, row.measures));
    };
    return fmt::format("[{},{},{},{}]", json_string(row.name), json_string(row.place),
                       json_array(table.columns, value), json_array(table.columns, text));
  };
  return fmt::format(
      R"({{"total":{},"functions":{},"columns":{},"rows":{}}})", json_string(table.describe_total()),
      table.rows.size(), json_array(table.columns, column_json),
      json_array(std::span(table.rows).first(std::min(table.rows.size(), kMostRows)), row_json));
}

std::string flame_json(const Profile& stacks, const Event& event) {
  const auto found = std::ranges::find_if(stacks.events, [&](const Event& other) {
    return other.kind == event.kind && other.name == event.name;
  });
  if (found == stacks.events.end()) return R"({"units":[],"nodes":[]})";
  const Flame flame = make_flame(stacks, static_cast<EventId>(found - stacks.events.begin()));
  const auto node_json = [](const FlameNode& node) {
    return fmt::format("[{},{},{},{}]", node.depth, json_string(node.name), json_string(node.binary),
                       json_array(node.weights, [](std::uint64_t weight) { return std::to_string(weight); }));
  };
  return fmt::format(
      R"({{"units":{},"nodes":{}}})",
      json_array(flame.weights, [](const FlameWeight& weight) { return json_string(weight.unit); }),
      json_array(flame.nodes, node_json));
}

// One object for each second. The newest is left out, as it is not over.
std::string history_json(const Seconds& seconds) {
  JsonList history = JsonList::array();
  if (seconds.all().empty()) return history.text();
  Measures total;
  for (const auto& [second, totals] : seconds.all()) total += totals.measures;
  const Time newest = seconds.all().rbegin()->first;
  for (Time second = std::max(seconds.all().begin()->first, minus(newest, Seconds::kKept)); second < newest;
       second += kLiveQuantum) {
    const auto found = seconds.all().find(second);
    const SecondTotals totals = found == seconds.all().end() ? SecondTotals{} : found->second;
    const auto percent = [&](Measure part, Measure whole) -> std::string {
      const auto parts = static_cast<double>(totals.measures[part]);
      const auto wholes = static_cast<double>(totals.measures[whole]);
      return wholes == 0 || !total.has_rate(whole) ? "null" : fmt::format("{:.4g}", 100 * parts / wholes);
    };
    // ETM counts branches too, but knows nothing of their prediction.
    const bool predicts = total[Measure::mispredicted] != 0;
    const bool has_stacks = total[Measure::predictions] != 0;
    history.add(fmt::format(
        R"({{"age":{},"bytes":{:.0f},"samples":{},"gaps":{},"lost":{},"l1d":{},"llc":{},"tlb":{},"branch":{}}})",
        ((newest - second) / kLiveQuantum) - 1, totals.input_bytes, totals.measures[Measure::samples],
        totals.gaps, totals.lost_records, percent(Measure::l1d_misses, Measure::l1d_accesses),
        percent(Measure::llc_misses, Measure::llc_accesses),
        percent(Measure::tlb_misses, Measure::tlb_accesses),
        predicts ? percent(Measure::mispredicted, has_stacks ? Measure::predictions : Measure::branches)
                 : "null"));
  }
  return history.text();
}

}  // namespace

PageState::PageState(std::uint32_t stack_depth)
    : functions_(grouping_for(TableOf::functions)), stacks_({.comm = true, .stack_depth = stack_depth}) {}

void PageState::add(const Update& update) {
  vitals_.add(update);
  functions_.add(*update.profile, update);
  stacks_.add(*update.details, update);
}

std::string PageState::to_json(Scope scope, std::uint64_t sequence) const {
  if (vitals_.ended()) scope = Scope::whole;
  const Profile functions = functions_.sum(scope);
  const Profile stacks = stacks_.sum(scope);
  std::vector<EventId> events = events_of(functions);
  events.resize(std::min(events.size(), kMostEvents));

  const auto event_json = [&](EventId event) {
    return fmt::format(
        R"({{"name":{},"table":{},"flame":{}}})", json_string(printable(functions[event].name)),
        table_json(make_table(functions, event, TableOf::functions)), flame_json(stacks, functions[event]));
  };
  const auto fact_json = [](const Fact& fact) {
    return fmt::format(R"({{"label":{},"value":{},"alarming":{}}})", json_string(fact.label),
                       json_string(fact.value), fact.alarming);
  };
  return fmt::format(
      R"({{"sequence":{},"ended":{},"source":{},"scope":{},"facts":{},"notices":{},"events":{},"history":{}}})",
      sequence, vitals_.ended(), json_string(vitals_.source()), json_string(vitals_.describe(scope)),
      json_array(vitals_.facts(), fact_json), json_array(vitals_.notices(), json_string),
      json_array(events, event_json), history_json(vitals_.seconds()));
}

}  // namespace tracepipe
