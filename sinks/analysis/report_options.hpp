#pragma once

#include <optional>

#include "sinks/analysis/profile.hpp"
#include "sinks/analysis/result_table.hpp"

namespace tracepipe {

// Those up to `time` say who ran, and those from `cacheline` on which data was used.
enum class SortKey : std::uint8_t {
  first_label,  // This and the next are positions in ReportOptions::labels.
  last_label = 15,
  host,
  cgroup,
  container,
  comm,
  pid,
  tid,
  cpu,
  time,
  dso,
  symbol,
  address,
  srcline,
  cacheline,
  page,
  phys_cacheline,
  data_sym,
};

struct ReportOptions {
  static constexpr std::uint32_t kUsualLimit = 30;

  std::vector<SortKey> keys{SortKey::dso, SortKey::symbol};
  std::vector<std::string> typed_keys;  // The words that gave them.
  std::vector<std::string> labels;      // The keys that are labels of a fleet.
  std::optional<Measure> order;         // If absent, or if an event lacks it: that event's main measure.
  Time time_quantum = std::chrono::milliseconds(100);
  TableFormat format = TableFormat::text;
  std::optional<std::uint32_t> limit;   // Rows per table, or per time quantum; 0 for all.
  std::optional<double> percent_limit;  // Rows with a smaller share are added up too.
  std::vector<std::string> symbols;     // Patterns: only what ran in these functions.
  bool always_samples = false;          // Even ETM's table has a column of them.
  bool nanoseconds = false;

  // With call stacks.
  bool inclusive = true;  // Rows count the functions that they call too, and are ordered by that.
  bool call_tree = true;
  std::string callers;  // Patterns. Either gives that tree in place of the other tables.
  std::string callees;

  // From the words of --sort. Throws an Error for one that is not known, unless it can be a label.
  [[nodiscard]] static ReportOptions parse(const std::vector<std::string>& sort, bool has_labels = false);

  [[nodiscard]] bool has(SortKey key) const;
  // Its key for CSV is the word that was typed.
  [[nodiscard]] ResultColumn column_of(SortKey key) const;
  // `limit`, or else the usual one for text that no percent limit shortens. 0 for all.
  [[nodiscard]] std::uint32_t row_limit() const;
  // What a report needs to be counted by. A depth of 0 leaves out call stacks.
  [[nodiscard]] Grouping grouping(std::uint32_t stack_depth) const;
};

// The words that --sort takes, without their aliases.
[[nodiscard]] std::vector<std::string> sort_words();

}  // namespace tracepipe
