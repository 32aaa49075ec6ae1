#pragma once

#include "sinks/analysis/history/summary.hpp"
#include "sinks/export/clickhouse/schema.hpp"
#include "sinks/stages/filter.hpp"
#include "store/time_selection.hpp"

namespace tracepipe::clickhouse {

// The steps of a fleet in a range of time, added up by the server. Its times are those of the wall clock.
// Failures throw an Error.
class FleetInput {
 public:
  struct Question {
    std::string time;                     // As for --time.
    Labels labels;                        // Only sources that match one value of each key, with `*`.
    std::vector<std::string> label_keys;  // Those that fill Context::labels.
    HttpClient::Waiting waiting;          // Empty to wait until the run is asked to stop.
  };

  FleetInput(Url url, Question question);

  // That of the newest step.
  [[nodiscard]] const std::string& itrace() const { return itrace_; }

  // With a time quantum, each step's rows have the time of its start. Of the filter, only names apply.
  [[nodiscard]] Summary sum(const Grouping& grouping, const Filter& filter);

  // For `info`, by label: its time, hosts and labels.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> describe();

  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void require_label(const std::string& key);
  void choose_range();
  void set_range(tpz::TimeRange range);
  // Returns the range with all of the steps that it touches.
  tpz::TimeRange find_steps();
  void find_hosts_and_losses();
  [[nodiscard]] std::string from_steps() const;

  Database database_;
  Question question_;
  tpz::TimeRange range_;
  std::string sources_;  // Conditions in SQL, for both tables.
  std::string times_;
  std::string counted_times_ = "0";
  std::string itrace_;
  Summary outline_;  // All but the rows.
  std::vector<std::string> warnings_;
};

}  // namespace tracepipe::clickhouse
