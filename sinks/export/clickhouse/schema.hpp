// The tables, as docs/clickhouse-schema.md describes them. Released senders and readers rely on every name
// and type here: columns may be added, and any other change needs tables with a new version in their names.
#pragma once

#include "sinks/analysis/profile.hpp"
#include "sinks/export/clickhouse/database.hpp"

namespace tracepipe::clickhouse {

using Labels = std::vector<std::pair<std::string, std::string>>;
// The label that stands for the name of the host.
inline constexpr std::string_view kHostLabel = "host";

// Queries by time look back this far for steps that began earlier.
inline constexpr Time kLongestStep = std::chrono::hours(24);

struct Table {
  std::string_view name;
  std::string columns;  // "NAME TYPE, ..."
  std::string_view engine;

  [[nodiscard]] std::string column_names() const;
};

struct Schema {
  Table counts;
  Table steps;
  Table stacks;
  Table functions;
  Table binaries;
};
[[nodiscard]] const Schema& schema();

// By Measure.
inline constexpr std::array<std::string_view, kMeasures> kMeasureColumns{
    "samples",      "period",        "instructions", "calls",      "branches",        "mispredicted",
    "predictions",  "branch_cycles", "loads",        "stores",     "l1d_accesses",    "l1d_misses",
    "llc_accesses", "llc_misses",    "tlb_accesses", "tlb_misses", "remote_accesses", "latency"};
static_assert(!kMeasureColumns.back().empty(), "a new measure needs a column that older tables lack");

// By Event::Kind.
inline constexpr auto kEventKinds = std::to_array<std::string_view>({"etm", "spe", "pmu"});

// As a DateTime.
[[nodiscard]] std::uint32_t in_whole_seconds(Time time);
// The id of what these values name. It is never 0.
[[nodiscard]] std::uint64_t id_of(const RowWriter& values);

// Creates what is missing. Throws an Error if a table is there that would count a step twice.
void prepare_tables(Database& database);
// Throws an Error if nothing was ever sent there.
void require_tables(Database& database);

}  // namespace tracepipe::clickhouse
