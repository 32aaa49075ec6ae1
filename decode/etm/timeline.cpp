#include "decode/etm/timeline.hpp"

#include <utility>

namespace tracepipe {
namespace {

constexpr std::uint64_t kMostTicks = std::uint64_t{1} << 62U;

// Rounded down, but an unchanged value is always within it.
std::uint64_t ticks_in(Time time, const TimeConversion& conversion) {
  if (!conversion.usable()) return 1;
  return static_cast<std::uint64_t>(std::clamp<Uint128>(
      (Uint128{time.count()} << conversion.shift) / conversion.multiplier, 1, kMostTicks));
}

}  // namespace

Timeline::Timeline(Batch& batch, std::uint32_t step, const TimeConversion& conversion, Time resolution)
    : batch_(&batch),
      conversion_(&conversion),
      resolution_(resolution),
      resolution_ticks_(ticks_in(resolution, conversion)),
      undated_run_(batch.runs.size()),
      undated_gap_(batch.gaps.size()),
      undated_mark_(batch.marks.size()),
      first_step_(step),
      first_mark_(batch.marks.size()),
      dated_step_(step) {}

void Timeline::timestamp(std::uint64_t ticks, Time time, std::uint32_t step) {
  if (!run_time_) date_closed(time);
  if (step == dated_step_) return;
  if (!run_time_ || ticks - ticks_ >= resolution_ticks_) {
    if (run_time_ && time != time_) mark_undated_steps();
    if (!run_time_) run_time_ = time;
    time_ = time;
    ticks_ = ticks;
  }
  date_marks(time_, step);
  dated_step_ = step;
}

QuietTicks Timeline::quiet_from(std::uint64_t ticks, Time time, Time until) const {
  const Time margin = plus(time, resolution_);
  if (margin >= until) return {};
  return {.from = ticks,
          .count = resolution_ticks_,
          .marks = kMostMarks - 1 - (batch_->marks.size() - first_mark_),
          .horizon = until == kEndOfTime ? kMostTicks : ticks_in(until - margin, *conversion_)};
}

QuietTicks Timeline::quiet(Time until) const {
  return run_time_ ? quiet_from(ticks_, time_, until) : QuietTicks{};
}

QuietTicks Timeline::quiet_without_steps(std::uint64_t ticks, Time time, Time until) const {
  return has_undated_items() ? QuietTicks{} : quiet_from(ticks, time, until);
}

bool Timeline::has_undated_items() const {
  return undated_run_ != batch_->runs.size() || undated_gap_ != batch_->gaps.size();
}

// The marks from undated_mark_ on are those at or after the latest timestamp.
void Timeline::mark_undated_steps() {
  std::vector<Mark>& marks = batch_->marks;
  if (undated_mark_ != marks.size() && marks[undated_mark_].step == dated_step_) return;
  marks.insert(marks.begin() + static_cast<std::ptrdiff_t>(undated_mark_), Mark{.step = dated_step_});
}

void Timeline::date_marks(Time time, std::uint32_t before_step) {
  std::vector<Mark>& marks = batch_->marks;
  for (; undated_mark_ < marks.size() && marks[undated_mark_].step < before_step; ++undated_mark_)
    marks[undated_mark_].time = time;
}

void Timeline::date_closed(Time time) {
  for (; undated_run_ < batch_->runs.size(); ++undated_run_) batch_->runs[undated_run_].time = time;
  for (; undated_gap_ < batch_->gaps.size(); ++undated_gap_) batch_->gaps[undated_gap_].time = time;
  date_marks(time, first_step_);
}

// A count covers what ran before it. One that comes before any step of its run counts with the first.
void Timeline::add_cycles(std::uint64_t cycles, std::uint32_t step) {
  std::vector<Mark>& marks = batch_->marks;
  cycles_ += cycles;
  if (step == first_step_) {
    leading_cycles_ += cycles;
    return;
  }
  if (marks.size() == first_mark_ || marks.back().step != step) marks.push_back({.step = step});
  marks.back().cycles += cycles + std::exchange(leading_cycles_, 0);
}

void Timeline::take_back_to(std::uint32_t step) {
  std::vector<Mark>& marks = batch_->marks;
  while (marks.size() > first_mark_ && marks.back().step >= step) marks.pop_back();
  undated_mark_ = std::min(undated_mark_, marks.size());
  dated_step_ = std::min(dated_step_, step);
  if (step == first_step_) run_time_.reset();
}

void Timeline::close(Run& run) {
  const std::uint32_t end = run.first_step + run.steps;
  take_back_to(end);
  if (run_time_) {
    if (dated_step_ != end) mark_undated_steps();
    run.time = *std::exchange(run_time_, std::nullopt);
    ++undated_run_;
  }
  run.first_mark = static_cast<std::uint32_t>(first_mark_);
  run.marks = static_cast<std::uint32_t>(batch_->marks.size() - first_mark_);
  run.cycles = std::exchange(cycles_, 0);
  leading_cycles_ = 0;
  first_mark_ = batch_->marks.size();
  first_step_ = dated_step_ = end;
}

}  // namespace tracepipe
