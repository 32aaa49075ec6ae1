#include "sinks/analysis/diff_side.hpp"

#include <fmt/core.h>

#include "base/time_text.hpp"
#include "sinks/analysis/aggregator.hpp"
#include "sinks/analysis/history/summary.hpp"
#include "sinks/analysis/table_sink.hpp"
#include "store/time_selection.hpp"

namespace tracepipe {

struct DiffGatherer::State {
  // What one recording has in the range.
  struct Seen {
    HeaderTracker tracker;
    std::optional<std::int64_t> first_wall_offset;
    std::optional<std::int64_t> wall_offset;
  };

  Grouping grouping;
  tpz::TimeSelection selection;
  DiffSide side;
  std::vector<Summary> summaries;
  std::vector<Seen> recordings;
};

namespace {

using State = DiffGatherer::State;

class Counter final : public TableSink, public SummarySink {
 public:
  explicit Counter(std::shared_ptr<State> state) : state_(std::move(state)), counts_(state_->grouping) {}

  [[nodiscard]] bool needs_time_order() const override { return counts_.needs_time_order(); }
  void begin(const Recording& recording) override {
    counts_.begin(recording.host);
    TableSink::begin(recording);
  }

  void consume(const Batch& batch, const Span& span) override {
    TableSink::consume(batch, span);
    counts_.consume(batch, span);
  }
  void finish(const Status& status) override {
    state_->side.profile = counts_.take();
    state_->side.header = tracker.header(status.counters);
  }

  [[nodiscard]] Grouping summary_grouping(const std::string& /*itrace*/) const override {
    return state_->grouping;
  }
  [[nodiscard]] std::string needs_samples() const override {
    return too_fine_for_summaries(state_->grouping);
  }
  void take(Summary summary) override { state_->summaries.push_back(std::move(summary)); }

 private:
  std::shared_ptr<State> state_;
  Aggregator counts_;
};

class Timer final : public Sink {
 public:
  explicit Timer(std::shared_ptr<State> state) : state_(std::move(state)) {}

  [[nodiscard]] bool needs_time_order() const override { return false; }
  void begin(const Recording& /*recording*/) override { state_->recordings.emplace_back(); }
  void anchor(const ClockAnchor& anchor) override {
    State::Seen& seen = state_->recordings.back();
    seen.wall_offset = anchor.signed_offset();
    if (!seen.first_wall_offset) seen.first_wall_offset = seen.wall_offset;
  }
  void consume(const Batch& batch, const Span& span) override {
    state_->recordings.back().tracker.consume(batch, span);
  }

 private:
  std::shared_ptr<State> state_;
};

// From the first sample to the last, and on to an end of the range if the silence up to that is no
// surprise at this rate. Nothing else says whether the capture ran in it.
std::optional<StepTimes> captured_in(const State::Seen& seen, const tpz::TimeSelection& selection,
                                     Time summarised) {
  constexpr std::uint64_t kUnsurprising = 20;
  const TableHeader header = seen.tracker.header({});
  if (header.time.first == kNoTime) return std::nullopt;
  StepTimes times{
      .captured_from = header.time.first, .captured_to = header.time.last, .wall_offset = seen.wall_offset};
  tpz::TimeRange wanted = selection.wanted_of({.wall_offset = seen.wall_offset});
  if (summarised <= times.captured_from) wanted.from = std::max(wanted.from, summarised);
  const Time patience =
      header.samples < 2 ? kEndOfTime : times.captured() / (header.samples - 1) * kUnsurprising;
  if (wanted.from != Time{} && times.captured_from - wanted.from <= patience)
    times.captured_from = wanted.from;
  if (wanted.to != kEndOfTime && wanted.to - times.captured_to <= patience)
    times.captured_to = wanted.to + Time{1};
  return times;
}

// Leaves out of a recording's `times` what the steps of the same run already stand for.
void add_beyond_steps(StepTimes times, const State::Seen& seen, std::span<const StepTimes> steps,
                      std::vector<StepTimes>& captured) {
  const auto is_its_own = [&](const StepTimes& step) {
    const auto has_clock = [&step](std::optional<std::int64_t> offset) {
      return offset && step.wall_offset &&
             std::chrono::abs(std::chrono::nanoseconds(*offset - *step.wall_offset)) < kLeastClockSetting;
    };
    return step.captured_from <= times.captured_to && times.captured_from < step.captured_to &&
           (has_clock(seen.first_wall_offset) || has_clock(seen.wall_offset));
  };
  const auto own = std::ranges::find_if(steps, is_its_own);
  for (const StepTimes& step : steps) {
    if (own == steps.end() || step.stream != own->stream || step.captured() == Time{}) continue;
    StepTimes before = times;
    before.captured_to = std::clamp(step.captured_from, times.captured_from, times.captured_to);
    if (before.captured() != Time{}) captured.push_back(before);
    times.captured_from = std::clamp(step.captured_to, times.captured_from, times.captured_to);
  }
  captured.push_back(times);
}

}  // namespace

DiffGatherer::DiffGatherer(const Grouping& grouping, const std::string& time)
    : state_(std::make_shared<State>(
          State{grouping, tpz::TimeSelection(time), {.profile = {.grouping = grouping}}})) {}

std::unique_ptr<Sink> DiffGatherer::counter() const { return std::make_unique<Counter>(state_); }
std::unique_ptr<Sink> DiffGatherer::timer() const { return std::make_unique<Timer>(state_); }

DiffSide DiffGatherer::take() const {
  using Form = tpz::TimeSelection::Form;
  DiffSide side = std::move(state_->side);
  std::vector<StepTimes> captured;
  Time summarised{};
  for (const Summary& summary : state_->summaries) {
    summary.add_to(side.profile);
    summary.add_to(side.header);
    captured.insert(captured.end(), summary.steps.begin(), summary.steps.end());
    if (summary.continued && !summary.steps.empty()) summarised = summary.steps.back().to;
  }
  // A history knows of quiet times too, which samples cannot show.
  std::vector<StepTimes> in_ring;
  for (const Summary& summary : state_->summaries) {
    if (summary.on_wall_clock) in_ring.insert(in_ring.end(), summary.in_ring.begin(), summary.in_ring.end());
  }
  captured.insert(captured.end(), in_ring.begin(), in_ring.end());
  for (const State::Seen& seen : state_->recordings) {
    if (const std::optional times = captured_in(seen, state_->selection, summarised))
      add_beyond_steps(*times, seen, in_ring, captured);
  }
  for (const StepTimes& times : captured) side.captured += times.captured();

  const Form form = state_->selection.form();
  side.on_wall_clock =
      form == Form::wall_clock || (form == Form::last && !captured.empty() && captured.front().wall_offset);
  side.start = form == Form::last ? kEndOfTime : state_->selection.wanted_of({.wall_offset = 0}).from;
  for (const StepTimes& times : captured) {
    if (times.captured() != Time{} && (!side.on_wall_clock || times.wall_offset))
      side.start =
          std::min(side.start, side.on_wall_clock ? times.placed(times.captured_from) : times.captured_from);
  }
  return side;
}

std::string range_before(const DiffSide& side, Time length) {
  const std::string_view clock = side.on_wall_clock ? "@" : "";
  return fmt::format("{0}{1},{0}{2}", clock, format_seconds(minus(side.start, length)),
                     format_seconds(minus(side.start, Time{1})));
}

}  // namespace tracepipe
