// Exact counts for steps of time, on their way into a history and out of one.
#pragma once

#include "sinks/analysis/profile.hpp"
#include "sinks/analysis/table_header.hpp"
#include "store/history/step.hpp"

namespace tracepipe {

using history::StepTimes;

// All that a step tells apart. Only its hottest instructions keep their offsets, and callers never do.
inline constexpr Grouping kStepGrouping{
    .code = CodeKey::block, .comm = true, .cgroup = true, .container = true, .stack_depth = 1024};

// The function that stands for the rows that were too rare to keep.
inline constexpr std::string_view kRareCode = "[other]";

// As a time quantum, it keeps all steps apart, even two that a restart has put into one minute.
inline constexpr Time kEachStep{1};

// See latency_bucket().
inline constexpr std::uint8_t kAllLatencyBits = 7;

// What was counted in one step. Samples that come after it was passed on make another with the same times.
struct StepSummary {
  StepTimes times;
  Profile profile;
  std::uint64_t lost_records = 0;
  std::uint64_t lost_samples = 0;
  std::uint8_t latency_bits = kAllLatencyBits;  // Fewer make wider buckets.
};

// The same totals in at most `most_rows` rows, or one for each event, and about as many latency buckets.
[[nodiscard]] StepSummary bounded(StepSummary step, std::size_t most_rows);

// Where steps go as they are closed. Failures throw an Error.
class StepOutput {
 public:
  virtual ~StepOutput() = default;

  // Returns a number for this run of perf that no earlier one has.
  [[nodiscard]] virtual std::uint32_t begin(const history::Opening& opening) = 0;
  virtual void write(const StepSummary& step) = 0;
  virtual void flush() = 0;
  virtual void describe(std::vector<std::string>& warnings) const = 0;
};

// The sum of the steps that answer one question.
struct Summary {
  Profile profile;
  std::vector<StepTimes> steps;          // In the order of their runs.
  std::vector<std::uint64_t> step_gaps;  // How many each has, where that is known.
  std::vector<std::string> hosts;        // One for each run.
  std::uint64_t samples = 0;
  std::uint64_t lost_records = 0;
  std::uint64_t lost_samples = 0;
  // What the capture is known to have covered of the time for which the ring has the samples.
  std::vector<StepTimes> in_ring;
  bool has_ring = false;
  bool on_wall_clock = false;                              // The times of its rows are since 1970.
  bool continued = false;                                  // Samples of its last run follow.
  std::vector<std::pair<std::string, std::string>> notes;  // As in a TableHeader.

  // Adds it to what was counted from samples.
  void add_to(TableHeader& header) const;
  void add_to(Profile& sum) const;
};

// A Sink that only counts is one of these too, and can then be given summaries in place of samples.
class SummarySink {
 public:
  virtual ~SummarySink() = default;

  // For a recording that was stored with this --itrace.
  [[nodiscard]] virtual Grouping summary_grouping(const std::string& itrace) const = 0;
  // What it was asked for that summaries do not hold, such as "--sort pid"; else nothing.
  [[nodiscard]] virtual std::string needs_samples() const { return {}; }
  // Called at most once for each input, before its samples.
  virtual void take(Summary summary) = 0;
  // A part of it that wants the same summaries by another grouping.
  [[nodiscard]] virtual SummarySink* companion() { return nullptr; }
};

// The sort key that makes a grouping too fine for summaries, as "--sort pid"; else nothing.
[[nodiscard]] std::string too_fine_for_summaries(const Grouping& grouping);

// The stretches between these steps in which no capture ran, where the wall clock tells.
[[nodiscard]] std::vector<std::pair<WallTime, WallTime>> pauses_between(std::span<const StepTimes> steps);
// For at least one.
[[nodiscard]] std::string pauses_note(std::span<const std::pair<WallTime, WallTime>> pauses);

// For samples that a filter left out, in rows that have lost the names that it asks for.
[[nodiscard]] std::string rare_rows_note(std::uint64_t samples);

// What wider latency buckets mean for a table.
[[nodiscard]] std::string latency_note(unsigned latency_bits);

// On the wall clock where that is known, and else in perf's seconds.
[[nodiscard]] std::string time_text(const StepTimes& step, Time time);

}  // namespace tracepipe
