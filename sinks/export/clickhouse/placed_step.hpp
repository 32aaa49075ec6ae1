// A step of history, with the identity that it has in a fleet.
#pragma once

#include <map>

#include "sinks/analysis/history/summary.hpp"
#include "sinks/export/clickhouse/schema.hpp"
#include "sinks/stages/filter.hpp"
#include "store/history/segment_reader.hpp"

namespace tracepipe::clickhouse {

// Nanoseconds since 1970, without the end.
struct Stretch {
  Time start{};
  Time end{};

  [[nodiscard]] Time length() const { return minus(end, start); }
  [[nodiscard]] Time shared_with(Stretch other) const {
    return minus(std::min(end, other.end), std::max(start, other.start));
  }
  // Whether they share more than half of the shorter. Clocks jitter, so neighbours can share a little.
  [[nodiscard]] bool coincides_with(Stretch other) const {
    return shared_with(other) > std::min(length(), other.length()) / 2;
  }
  bool operator==(const Stretch&) const = default;
};

// A host with its labels.
struct Source {
  // The label `host` takes the place of `host`.
  Source(std::string host, Labels labels);

  RowWriter columns;  // Those from `source` to `label_values`.
  std::uint64_t id = 0;
};

using SamplesByEvent = std::map<std::string, std::uint64_t>;

struct PlacedStep {
  StepSummary summary;
  SamplesByEvent samples;
  Stretch stretch;  // In which the capture ran. No other step of its source starts with it.
  // It adds to an earlier step, and starts a few nanoseconds after that.
  bool late = false;
  SamplesByEvent earlier;  // If so, what the steps before it have in the same stretch.
};

// Nothing if it is damaged. Of the filter, only names apply.
[[nodiscard]] std::optional<PlacedStep> placed_step(history::SegmentReader& segment, std::size_t index,
                                                    const Filter& filter);

}  // namespace tracepipe::clickhouse
