// The table that `top` and the page show: one event's rows, with the columns that suit it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sinks/analysis/profile.hpp"

namespace tracepipe {

class Annotator;

enum class TableOf : std::uint8_t { functions, processes, cpus, binaries, containers, cgroups, addresses };

struct TableColumn {
  enum class Format : std::uint8_t { share, count, percent, cycles, data_source };

  std::string_view title;
  std::string_view help;
  Format format = Format::count;
  Measure measure = Measure::samples;
  Measure per = Measure::samples;  // What a percentage or a mean is taken over.
  unsigned percentile = 0;         // Of the latencies, in place of `measure`.
  std::uint8_t rank = 0;           // A narrow screen drops the highest ranks first.
};

// A rate or a mean of fewer accesses or samples than this is mostly chance.
inline constexpr std::uint64_t kEnoughForRate = 30;
[[nodiscard]] bool rests_on_few(const TableColumn& column, const Measures& measures);

struct TableRow {
  std::string id;     // Finds the row again in a later table.
  std::string name;   // These two are printable().
  std::string place;  // The binary of a function, the id of a process, the file offset of an address.
  Measures measures;
};

// Limits a table to one row of another.
struct Narrowing {
  TableOf table = TableOf::functions;
  std::string id;
};

struct Table {
  Event event;
  std::vector<TableColumn> columns;
  std::vector<TableRow> rows;  // Hottest first.
  Measures total;
  std::vector<std::string> data_sources;
  bool is_listing = false;  // A row for each instruction of a function, with its source as the place.

  // Negative where there is nothing to take a rate of.
  [[nodiscard]] double value(const TableColumn& column, const Measures& measures) const;
  [[nodiscard]] std::string text(const TableColumn& column, const Measures& measures) const;
  void sort_by(const TableColumn& column);
  // "1,234 instructions"
  [[nodiscard]] std::string describe_total() const;
};

// The events that have rows: trace first, the others by name.
[[nodiscard]] std::vector<EventId> events_of(const Profile& profile);

// The least that a profile must tell apart for such a table.
[[nodiscard]] Grouping grouping_for(TableOf table, const std::optional<Narrowing>& within = {});

// With an annotator, the addresses of a function whose code is at hand become a listing.
[[nodiscard]] Table make_table(const Profile& profile, EventId event, TableOf kind,
                               const std::optional<Narrowing>& within = {}, Annotator* annotator = nullptr);

}  // namespace tracepipe
