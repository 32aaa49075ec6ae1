#include "live/model/table.hpp"

#include <fmt/core.h>
#include <tsl/robin_map.h>

#include <algorithm>

#include "base/printable.hpp"
#include "base/units.hpp"
#include "live/model/vitals.hpp"
#include "sinks/analysis/code/annotation_table.hpp"

namespace tracepipe {
namespace {

using Format = TableColumn::Format;

std::vector<TableColumn> all_columns(Event::Kind kind, Measure weight) {
  using enum Measure;
  switch (kind) {
    case Event::Kind::etm:
      return {{"Share", "Share of the instructions", Format::share, weight},
              {"Instructions", "Instructions that ran", Format::count, instructions},
              {"Calls", "How often it was called", Format::count, calls},
              {"Branches", "Taken branches", Format::count, branches, {}, 0, 1}};
    case Event::Kind::spe:
      return {{"Share", "Share of the samples", Format::share, weight},
              {"Samples", "SPE records", Format::count, samples, {}, 0, 2},
              {"Lat", "Mean total latency, in cycles", Format::cycles, latency},
              {"p99", "The latency that 99% do not exceed", Format::cycles, latency, {}, 99, 3},
              {"L1miss", "Level 1 data cache misses per access", Format::percent, l1d_misses, l1d_accesses},
              {"LLCmiss", "Last-level cache misses per access", Format::percent, llc_misses, llc_accesses},
              {"TLBmiss", "TLB misses per access", Format::percent, tlb_misses, tlb_accesses},
              {"Mispred", "Mispredictions per branch", Format::percent, mispredicted, branches, 0, 4},
              {"Source", "Where most loads found their data", Format::data_source, loads, {}, 0, 1}};
    case Event::Kind::pmu:
      break;
  }
  return {{"Share", "Share of the events", Format::share, weight},
          {"Samples", "Samples", Format::count, samples},
          {"Branches", "Taken branches in branch stacks", Format::count, branches, {}, 0, 1},
          {"Mispred", "Mispredictions per taken branch", Format::percent, mispredicted, predictions},
          {"Cycles", "Cycles that led up to those branches", Format::count, cycles, {}, 0, 2}};
}

bool has_data(const TableColumn& column, const Measures& total) {
  if (column.format == Format::data_source) return !total.data_sources.entries().empty();
  if (column.format == Format::percent) return total.has_rate(column.per);
  return total[column.measure] != 0 || column.format == Format::share || column.measure == Measure::calls;
}

std::string function_id(const Profile& profile, const Site& site) {
  if (site.module == kNoModule) return "";
  const Module& module = profile[site.module];
  const std::string start = site.function == kNoFunction ? "" : std::to_string(profile[site.function].start);
  return fmt::format("{} {} {}", start, module.build_id, module.path);
}

std::string id_in(TableOf kind, const Profile& profile, const RowKey& key) {
  const Site& site = profile[key.site];
  const Context& context = profile[key.context];
  switch (kind) {
    case TableOf::functions:
      return function_id(profile, site);
    case TableOf::processes:
      return fmt::format("{} {}", raw(context.pid), context.comm);
    case TableOf::cpus:
      return std::to_string(raw(context.cpu));
    case TableOf::binaries:
      return function_id(profile, {.module = site.module});
    case TableOf::containers:
      return context.container;
    case TableOf::cgroups:
      return context.cgroup;
    case TableOf::addresses:
      break;
  }
  return std::to_string(site.offset);
}

std::pair<std::string, std::string> label_in(TableOf kind, const Profile& profile, const RowKey& key) {
  const Site& site = profile[key.site];
  const Context& context = profile[key.context];
  switch (kind) {
    case TableOf::functions:
      return {printable(profile.function_name(key.site)), printable(profile.module_name(key.site))};
    case TableOf::processes:
      return {context.comm.empty() ? "[unknown]" : printable(context.comm),
              context.pid == kNoPid ? "-" : std::to_string(raw(context.pid))};
    case TableOf::cpus:
      return {context.cpu == kNoCpu ? "[not recorded]" : fmt::format("CPU {}", raw(context.cpu)), ""};
    case TableOf::binaries:
      return {printable(profile.module_name(key.site)), ""};
    case TableOf::containers:
      return {context.container.empty() ? "[unknown]" : printable(context.container), ""};
    case TableOf::cgroups:
      return {context.cgroup.empty() ? "[unknown]" : printable(context.cgroup), ""};
    case TableOf::addresses:
      break;
  }
  if (site.function == kNoFunction) return {fmt::format("{:#x}", site.offset), ""};
  const FileOffset start = profile[site.function].start;
  // An old part of a long capture can have lost its addresses.
  if (site.offset < start) return {"[earlier]", ""};
  return {fmt::format("+{:#x}", site.offset - start), fmt::format("{:#x}", site.offset)};
}

double percentage(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? -1 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

// Replaces the rows, if the site is in a function whose code is at hand.
void make_listing(const Profile& profile, EventId event, const Site& site, Annotator& annotator,
                  Table& table) {
  if (site.function == kNoFunction || site.module == kNoModule || !profile[site.module].binary) return;
  const Symbol* symbol = profile[site.module].binary->symbol_at(profile[site.function].start);
  if (symbol == nullptr) return;
  const std::array function{FunctionPlace{site.module, *symbol}};
  const Annotation annotation = std::move(annotator.annotate(profile, event, function).front());
  if (!annotation.has_code) return;

  table.is_listing = true;
  table.rows.clear();
  const bool etm = table.event.kind == Event::Kind::etm;
  for (const AnnotatedInstruction& instruction : annotation.instructions) {
    const std::string source =
        instruction.line ? short_name_of(*instruction.line) + "  " + instruction.source.value_or("") : "";
    TableRow& row = table.rows.emplace_back(
        TableRow{std::to_string(instruction.offset),
                 printable(fmt::format("+{:<#6x} {}", instruction.offset - annotation.start,
                                       text_with_target(instruction))),
                 printable(source), instruction.measures});
    // ETM has no other use for this measure, which here is how often the branch could have been taken.
    if (etm && instruction.conditional)
      row.measures[Measure::predictions] = row.measures[Measure::instructions];
  }
  if (!etm) return;
  table.columns = {
      table.columns.front(),
      {"Count", "How often it ran", Format::count, Measure::instructions},
      {"Taken", "How often the branch was taken", Format::percent, Measure::branches, Measure::predictions}};
}

}  // namespace

bool rests_on_few(const TableColumn& column, const Measures& measures) {
  const std::uint64_t base = measures[column.format == Format::data_source ? column.measure : column.per];
  return column.format != Format::share && column.format != Format::count && base != 0 &&
         base < kEnoughForRate;
}

double Table::value(const TableColumn& column, const Measures& measures) const {
  switch (column.format) {
    case Format::share:
      return percentage(measures[column.measure], total[column.measure]);
    case Format::percent:
      return percentage(measures[column.measure], measures[column.per]);
    case Format::cycles:
      if (measures.latencies.entries().empty()) return -1;
      return column.percentile == 0 ? measures.mean_latency()
                                    : measures.latency_percentile(column.percentile);
    case Format::data_source: {
      std::uint64_t commonest = 0;
      for (const SparseCounts::Entry& source : measures.data_sources.entries())
        commonest = std::max<std::uint64_t>(commonest, source.count);
      return percentage(commonest, measures.data_sources.total());
    }
    case Format::count:
      break;
  }
  return static_cast<double>(measures[column.measure]);
}

std::string Table::text(const TableColumn& column, const Measures& measures) const {
  const double number = value(column, measures);
  if (number < 0) return "-";
  switch (column.format) {
    case Format::share:
    case Format::percent:
      return fmt::format("{:.1f}%", number);
    case Format::cycles:
      return fmt::format("{:.0f}", number);
    case Format::data_source:
      return fmt::format("{} {:3.0f}%",
                         printable(data_sources[measures.data_sources.by_count(data_sources).front().key]),
                         number);
    case Format::count:
      break;
  }
  return format_roughly(measures[column.measure]);
}

void Table::sort_by(const TableColumn& column) {
  std::vector<std::pair<double, std::size_t>> order;
  order.reserve(rows.size());
  for (const TableRow& row : rows) order.emplace_back(-value(column, row.measures), order.size());
  std::ranges::sort(order);
  std::vector<TableRow> sorted;
  sorted.reserve(rows.size());
  for (const auto& place : order) sorted.push_back(std::move(rows[place.second]));
  rows = std::move(sorted);
}

std::string Table::describe_total() const {
  const bool etm = event.kind == Event::Kind::etm;
  const std::uint64_t count = total[etm ? Measure::instructions : Measure::samples];
  return fmt::format("{} {}{}", format_count(count), etm ? "instruction" : "sample", count == 1 ? "" : "s");
}

std::vector<EventId> events_of(const Profile& profile) {
  std::vector<bool> used(profile.events.size());
  std::vector<EventId> events;
  for (const Row& row : profile.rows) {
    if (!used[raw(row.key.event)]) events.push_back(row.key.event);
    used[raw(row.key.event)] = true;
  }
  std::ranges::sort(events, {}, [&](EventId id) { return std::tie(profile[id].kind, profile[id].name); });
  return events;
}

Grouping grouping_for(TableOf table, const std::optional<Narrowing>& within) {
  Grouping grouping{.code = CodeKey::none};
  if (table == TableOf::addresses) grouping = kListingGrouping;
  for (const TableOf kind : {table, within ? within->table : table}) {
    if (kind == TableOf::processes) grouping.comm = grouping.pid = true;
    if (kind == TableOf::cpus) grouping.cpu = true;
    if (kind == TableOf::containers) grouping.container = true;
    if (kind == TableOf::cgroups) grouping.cgroup = true;
    if (kind == TableOf::binaries) grouping.code = std::max(grouping.code, CodeKey::module);
    if (kind == TableOf::functions) grouping.code = std::max(grouping.code, CodeKey::function);
  }
  return grouping;
}

Table make_table(const Profile& profile, EventId event, TableOf kind, const std::optional<Narrowing>& within,
                 Annotator* annotator) {
  const Site* any_site = nullptr;
  Table table{.event = profile[event], .data_sources = profile.data_sources};
  tsl::robin_map<std::string, std::size_t> positions;
  for (const Row& row : profile.rows) {
    if (row.key.event != event || (within && id_in(within->table, profile, row.key) != within->id)) continue;
    const auto [entry, is_new] = positions.try_emplace(id_in(kind, profile, row.key), table.rows.size());
    if (is_new) {
      auto [name, place] = label_in(kind, profile, row.key);
      table.rows.push_back({entry->first, std::move(name), std::move(place), {}});
    }
    table.rows[entry->second].measures += row.measures;
    table.total += row.measures;
    any_site = &profile[row.key.site];
  }

  const Measure weight = main_measure(table.event, table.total);
  table.columns = all_columns(table.event.kind, weight);
  for (TableColumn& column : table.columns) {
    if (column.measure == Measure::llc_misses && !table.total.has_rate(Measure::llc_accesses))
      column = {"LLCmiss", "Last-level cache misses; no hits are reported", Format::count,
                Measure::llc_misses};
  }
  std::erase_if(table.columns, [&](const TableColumn& column) { return !has_data(column, table.total); });
  if (kind == TableOf::addresses && annotator != nullptr && any_site != nullptr)
    make_listing(profile, event, *any_site, *annotator, table);
  std::ranges::sort(table.rows, [&](const TableRow& a, const TableRow& b) {
    if (a.measures[weight] != b.measures[weight]) return a.measures[weight] > b.measures[weight];
    return std::tie(a.name, a.id) < std::tie(b.name, b.id);
  });
  return table;
}

}  // namespace tracepipe
