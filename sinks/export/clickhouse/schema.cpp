#include "sinks/export/clickhouse/schema.hpp"

#include <fmt/core.h>
#include <openssl/sha.h>

#include "base/names.hpp"

namespace tracepipe::clickhouse {
namespace {

Schema make_schema() {
  const std::string step =
      "time DateTime('UTC'), start_ns UInt64, end_ns UInt64, step_ns UInt64, version UInt32, source UInt64, "
      "host String, label_keys Array(String), label_values Array(String), ";
  std::string counts = step +
                       "event String, event_kind String, comm String, cgroup String, container String, "
                       "binary UInt64, dso String, build_id String, symbol String, symbol_offset UInt64, "
                       "ip_offset UInt64, callers UInt64, key UInt64, ";
  for (const std::string_view measure : kMeasureColumns) counts += fmt::format("{} UInt64, ", measure);
  counts +=
      "latency_buckets Array(UInt16), latency_counts Array(UInt64), data_sources Array(String), "
      "data_source_counts Array(UInt64)";
  constexpr std::string_view kById = "ReplacingMergeTree ORDER BY id";
  return {
      // Within an hour, the steps of one row are neighbours, and so its names take next to no room.
      .counts = {"counts_v1", counts,
                 "ReplacingMergeTree(version) PARTITION BY toYYYYMMDD(time) "
                 "ORDER BY (toStartOfHour(time), source, key, start_ns)"},
      .steps =
          {"steps_v1",
           step + "events String, late UInt8, itrace String, filter String, samples UInt64, "
                  "lost_records UInt64, lost_samples UInt64, gap_causes Array(String), "
                  "gap_counts Array(UInt64), latency_bits UInt8",
           "ReplacingMergeTree(version) PARTITION BY toYYYYMMDD(time) ORDER BY (source, start_ns, events)"},
      .stacks = {"stacks_v1", "id UInt64, functions Array(UInt64)", kById},
      .functions = {"functions_v1", "id UInt64, binary UInt64, symbol String, symbol_offset UInt64", kById},
      .binaries = {"binaries_v1",
                   "id UInt64, dso String, build_id String, kernel UInt8, segment_offsets Array(UInt64), "
                   "segment_addresses Array(UInt64), segment_sizes Array(UInt64), "
                   "segment_executable Array(UInt8)",
                   kById}};
}

// By name.
std::map<std::string, std::string, std::less<>> engines_in(Database& database) {
  std::map<std::string, std::string, std::less<>> engines;
  database.select(
      "SELECT name, engine_full FROM system.tables WHERE database = " + literal(database.url().database),
      [&](RowReader& row) {
        const std::string name = row.text();
        engines[name] = row.text();
      });
  return engines;
}

// Rows replace each other only within a shard.
void check_engine(Database& database, const Table& table, const std::string& engine) {
  if (engine.starts_with("Distributed")) database.wait_for_shards();
  if (table.columns.starts_with("id ")) return;
  const auto has = [&engine](std::string_view part) { return matches_pattern(part, engine); };
  if (has("Distributed*") ? !has("*, *, *, *source*") && !has("*, *, *, *host*") : !has("*Replacing*")) {
    throw database.error(fmt::format(
        "{} would count a step twice if it were sent twice. It must be a ReplacingMergeTree, or a "
        "Distributed table whose sharding key is `source`",
        table.name));
  }
}

}  // namespace

std::string Table::column_names() const {
  std::string names;
  for (const std::string& column : split_list(columns))
    names += (names.empty() ? "" : ",") + column.substr(0, column.find(' '));
  return names;
}

const Schema& schema() {
  static const Schema tables = make_schema();
  return tables;
}

std::uint32_t in_whole_seconds(Time time) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(time / std::chrono::seconds(1), UINT32_MAX));
}

std::uint64_t id_of(const RowWriter& values) {
  std::array<std::uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(as_bytes(values.bytes()).data(), values.bytes().size(), digest.data());
  return std::max<std::uint64_t>(load<std::uint64_t>(digest.data()), 1);
}

void prepare_tables(Database& database) {
  const auto engines = engines_in(database);
  const std::string& name = database.url().database;
  // Asking first spares a user the right to create databases.
  bool exists = !engines.empty();
  if (!exists) {
    database.select("SELECT toUInt8(1) FROM system.databases WHERE name = " + literal(name),
                    [&](RowReader& row) { exists = row.u8() != 0; });
  }
  if (!exists) database.execute(fmt::format("CREATE DATABASE IF NOT EXISTS `{}`", name));
  const Schema& all = schema();
  // Readers look for `steps`, so it comes last.
  for (const Table* table : {&all.binaries, &all.functions, &all.stacks, &all.counts, &all.steps}) {
    if (const auto found = engines.find(table->name); found != engines.end()) {
      check_engine(database, *table, found->second);
    } else {
      database.execute(fmt::format("CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = {}",
                                   database.table(table->name), table->columns, table->engine));
    }
  }
}

void require_tables(Database& database) {
  if (engines_in(database).contains(schema().steps.name)) return;
  throw Error(ExitStatus::bad_usage,
              database
                  .error(fmt::format("there is no table {}. Check the name of the database, or send it steps "
                                     "with -o clickhouse:URL",
                                     schema().steps.name))
                  .what());
}

}  // namespace tracepipe::clickhouse
