#include "sinks/export/clickhouse/placed_step.hpp"

#include "sinks/analysis/history/step_coding.hpp"

namespace tracepipe::clickhouse {
namespace {

std::optional<StepSummary> summary_of(history::SegmentReader& segment, std::size_t index,
                                      const Filter& filter) {
  const history::Counts* counts = segment.counts_of(index);
  if (counts == nullptr) return std::nullopt;
  StepSum sum(segment.names(), "", filter);
  ProfileBuilder builder(kStepGrouping);
  sum.add(*counts);
  sum.move_to(builder, kNoTime);
  return StepSummary{.times = segment.steps()[index].times,
                     .profile = builder.take(),
                     .lost_records = sum.take_lost_records(),
                     .lost_samples = sum.take_lost_samples(),
                     .latency_bits = sum.take_latency_bits()};
}

void add_samples(const Profile& profile, SamplesByEvent& sum) {
  for (const Row& row : profile.rows) sum[profile[row.key.event].name] += row.measures[Measure::samples];
}

// Late samples have no captured time of their own, and can be anywhere in their step.
Stretch stretch_of(const StepTimes& times) {
  return times.captured() == Time{}
             ? Stretch{times.placed(times.from), times.placed(times.to)}
             : Stretch{times.placed(times.captured_from), times.placed(times.captured_to)};
}

}  // namespace

Source::Source(std::string host, Labels labels) {
  std::ranges::sort(labels);
  std::vector<std::string> keys;
  std::vector<std::string> values;
  for (auto& [key, value] : labels) {
    if (key == kHostLabel) {
      host = std::move(value);
    } else {
      keys.push_back(std::move(key));
      values.push_back(std::move(value));
    }
  }
  id = id_of(RowWriter().add(host, keys, values));
  columns.add(id, host, keys, values);
}

std::optional<PlacedStep> placed_step(history::SegmentReader& segment, std::size_t index,
                                      const Filter& filter) {
  constexpr std::size_t kMostLookedBack = 512;
  std::optional summary = summary_of(segment, index, filter);
  if (!summary) return std::nullopt;
  const StepTimes times = summary->times;
  const Stretch own = stretch_of(times);
  PlacedStep step{.summary = std::move(*summary), .stretch = own};
  add_samples(step.summary.profile, step.samples);

  // A step also meets an earlier one of its run if the wall clock was set back, or samples have no times.
  for (std::size_t before = index - std::min(index, kMostLookedBack); before < index; ++before) {
    const StepTimes& other = segment.steps()[before].times;
    const Stretch theirs = stretch_of(other);
    if (other.stream != times.stream || !theirs.coincides_with(own)) continue;
    if (!std::exchange(step.late, true)) {
      step.stretch.start = std::max(own.start, theirs.start) + Time{index - before};
      step.stretch.end = std::max(std::min(own.end, theirs.end), step.stretch.start + Time{1});
    }
    if (const std::optional earlier = summary_of(segment, before, filter))
      add_samples(earlier->profile, step.earlier);
  }
  if (!step.late && times.captured() == Time{}) {
    // The step that it adds to is in an earlier segment.
    step.late = true;
    step.stretch.start = minus(own.end, Time{index + 1});
  }
  return step;
}

}  // namespace tracepipe::clickhouse
