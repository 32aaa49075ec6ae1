#include "sinks/analysis/calls/call_tables.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/time_text.hpp"

namespace tracepipe {
namespace {

constexpr auto kUnits = std::to_array<std::string_view>({"ns", "cycles", "instructions"});
constexpr std::uint64_t kLongestBar = 40;

// In nanoseconds, as the rows of samples have it.
Cell time_cell(Time when) { return when == kNoTime ? Cell() : Cell(when); }

}  // namespace

ResultTable CallTables::functions(std::span<const CallCosts> costs, std::size_t limit) const {
  std::vector<std::uint32_t> order;
  for (std::uint32_t index = 0; index < costs.size(); ++index) {
    if (costs[index].calls != 0) order.push_back(index);
  }
  std::ranges::sort(order, [&](std::uint32_t one, std::uint32_t other) {
    const auto weight = [&](std::uint32_t index) {
      return std::pair(costs[index].by_measure[raw(measure_)].sum(), costs[index].calls);
    };
    if (weight(one) != weight(other)) return weight(one) > weight(other);
    return functions_[CalleeId{one}].name < functions_[CalleeId{other}].name;
  });
  const auto title_if_any = [&](std::uint64_t CallCosts::* member, const char* title) {
    return std::ranges::any_of(costs, [&](const CallCosts& each) { return each.*member != 0; }) ? title : "";
  };

  ResultTable table("functions");
  table.add_column({"calls", "Calls", CellType::count});
  table.add_column({"with_gap", title_if_any(&CallCosts::with_gap, "With gap"), CellType::count});
  table.add_column({"unfinished", title_if_any(&CallCosts::unfinished, "Unfinished"), CellType::count});
  table.add_column({"total", "Total", measure_type()});
  table.add_column({"median", "Median", measure_type()});
  table.add_column({"p99", "99%", measure_type()});
  table.add_column({"longest", "Longest", measure_type()});
  table.add_column({"unit", ""});
  table.add_column({"dso", ""});
  table.add_column({"", "Binary"});
  table.add_column({"symbol", "Function"});
  const std::size_t shown = limit == 0 ? order.size() : std::min(limit, order.size());
  for (const std::uint32_t index : std::span(order).first(shown)) {
    const CallCosts& each = costs[index];
    const Distribution& all = each.by_measure[raw(measure_)];
    const auto if_any = [&](std::uint64_t value) { return all.count() == 0 ? Cell() : Cell(value); };
    const CalledFunction& function = functions_[CalleeId{index}];
    table.add_row({each.calls, each.with_gap, each.unfinished, if_any(all.sum()), if_any(all.percentile(50)),
                   if_any(all.percentile(99)), if_any(all.largest()), kUnits[raw(measure_)], function.binary,
                   file_name_of(function.binary), function.name});
  }
  if (shown != order.size()) table.add_remark({}, more_rows(order.size() - shown));
  return table;
}

ResultTable CallTables::histogram(std::span<const CallCosts> costs) const {
  Distribution all;
  for (const CallCosts& each : costs) all += each.by_measure[raw(measure_)];
  ResultTable table("histogram", measure_ == CallMeasure::time
                                     ? "Calls by duration"
                                     : fmt::format("Calls by {}", kUnits[raw(measure_)]));
  table.add_column({"from", "From", measure_type()});
  table.add_column({"below", "Below", measure_type()});
  table.add_column({"calls", "Calls", CellType::count});
  table.add_column({"", " "});
  const std::vector<Distribution::Bar> bars = all.bars();
  std::uint64_t most = 1;
  for (const Distribution::Bar& bar : bars) most = std::max(most, bar.count);
  for (const Distribution::Bar& bar : bars)
    table.add_row(
        {bar.from, bar.to, bar.count, std::string(((bar.count * kLongestBar) + most - 1) / most, '#')});
  return table;
}

void CallTables::add_cost_columns(ResultTable& table) const {
  const bool timed = measure_ == CallMeasure::time;
  table.add_column({"duration", timed ? "Duration" : "", CellType::duration});
  table.add_column({"on_cpu", timed ? "On CPU" : "", CellType::duration});
  table.add_column({"instructions", "Instructions", CellType::count});
  table.add_column({"cycles", has_cycles_ ? "Cycles" : "", CellType::count});
}

void CallTables::add_cost_cells(CellRow& row, const Cost& cost, bool known) const {
  const bool timed = known && measure_ == CallMeasure::time;
  row.push_back(timed ? Cell(cost.duration) : Cell());
  row.push_back(timed ? Cell(cost.on_cpu) : Cell());
  row.push_back(known ? Cell(cost.instructions) : Cell());
  row.push_back(known && has_cycles_ ? Cell(cost.cycles) : Cell());
}

void CallTables::add_call_columns(ResultTable& table) const {
  table.add_column({"time", "", CellType::duration});
  table.add_column({"", measure_ == CallMeasure::time ? "Began" : "", CellType::time});
  add_cost_columns(table);
  table.add_column({"pid", "PID", CellType::id});
  table.add_column({"tid", "TID", CellType::id});
  table.add_column({"comm", "Thread"});
  table.add_column({"symbol", ""});
  table.add_column({"end", ""});
}

CellRow CallTables::call_cells(const CallRecord& record) const {
  CellRow row{time_cell(record.time), time_cell(record.time)};
  add_cost_cells(row, record.cost, is_complete(record.end));
  row.insert(row.end(), {Cell::id(record.pid), Cell::id(record.tid), *record.comm,
                         functions_[record.function].name, name_of(record.end)});
  return row;
}

ResultTable CallTables::calls(std::span<const CallRecord> records) const {
  ResultTable table("calls");
  add_call_columns(table);
  for (const CallRecord& record : records) table.add_row(call_cells(record));
  return table;
}

ResultTable CallTables::slowest(std::span<const SlowCall> calls) const {
  ResultTable table("calls", "The slowest calls");
  add_call_columns(table);
  table.add_column({"rank", "", CellType::id});
  for (const SlowCall& call : calls) {
    CellRow row = call_cells(call.record);
    row.emplace_back(call.rank);
    table.add_row(std::move(row));
  }
  return table;
}

ResultTable CallTables::empty_tree(std::string heading) const {
  ResultTable table("tree", std::move(heading));
  table.add_column({"time", "", CellType::duration});
  add_cost_columns(table);
  table.add_column({"pid", "", CellType::id});
  table.add_column({"tid", "", CellType::id});
  table.add_column({"rank", "", CellType::id});
  table.add_column({"depth", "", CellType::id});
  table.add_column({"calls", "Calls", CellType::count});
  table.add_column({"symbol", "Function"});
  return table;
}

ResultTable CallTables::tree(const SlowCall& call) const {
  const CallRecord& record = call.record;
  ResultTable table = empty_tree(fmt::format(
      "Number {}{}", call.rank, measure_ == CallMeasure::time ? ", at " + format_seconds(record.time) : ""));
  const std::vector<CalleeTree::Node>& nodes = call.tree->nodes();
  std::vector<std::pair<std::uint32_t, std::size_t>> to_visit{{0, 0}};  // With the depth of each.
  while (!to_visit.empty()) {
    const auto [index, depth] = to_visit.back();
    to_visit.pop_back();
    const CalleeTree::Node& node = nodes[index];
    const std::string& function = functions_[node.function].name;
    CellRow row{time_cell(record.time)};
    add_cost_cells(row, node.cost, true);
    row.insert(row.end(), {Cell::id(record.pid), Cell::id(record.tid), call.rank, depth, node.calls,
                           Cell(function).shown_as(std::string(2 * depth, ' ') + function)});
    table.add_row(std::move(row));
    if (node.next_sibling != CalleeTree::kNoNode) to_visit.emplace_back(node.next_sibling, depth);
    if (node.first_child != CalleeTree::kNoNode) to_visit.emplace_back(node.first_child, depth + 1);
  }
  if (call.tree->overflowed()) table.add_remark({}, "(further callees count only in their callers)");
  return table;
}

}  // namespace tracepipe
