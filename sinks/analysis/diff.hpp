#pragma once

#include "sinks/analysis/diff_side.hpp"
#include "sinks/analysis/report_options.hpp"

namespace tracepipe {

// Two profiles with the same tables and the same rows in the same order. Code is matched by name, so that
// it can be of two builds.
class Comparison {
 public:
  // With `by_binary`, functions of one name stay apart if their binaries' file names differ.
  Comparison(const DiffSide& before, const DiffSide& after, const Grouping& grouping, bool by_binary);

  [[nodiscard]] const Profile& before() const { return before_; }
  [[nodiscard]] const Profile& after() const { return after_; }
  // The busiest first.
  [[nodiscard]] const std::vector<EventId>& events() const { return events_; }

  // If not, a "rate" is a count.
  [[nodiscard]] bool has_times() const { return has_times_; }
  [[nodiscard]] double rate_before(std::uint64_t count) const {
    return static_cast<double>(count) / seconds_before_;
  }
  [[nodiscard]] double rate_after(std::uint64_t count) const {
    return static_cast<double>(count) / seconds_after_;
  }

  // Whether chance alone would often make two counts of samples differ as much. Never for ETM, which is
  // exact.
  [[nodiscard]] bool is_noise(EventId event, std::uint64_t before, std::uint64_t after) const;

 private:
  Profile before_;
  Profile after_;
  std::vector<EventId> events_;
  bool has_times_;
  double seconds_before_;
  double seconds_after_;
};

// The tables of `tracepipe diff`, in the options' format.
[[nodiscard]] std::string diff_text(const DiffSide& before, const DiffSide& after,
                                    const ReportOptions& options);

}  // namespace tracepipe
