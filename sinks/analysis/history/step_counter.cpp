#include "sinks/analysis/history/step_counter.hpp"

#include "decode/model/marks.hpp"

namespace tracepipe {
namespace {

// One run as a batch of its own, cut so that each piece has one time.
Batch pieces_of(const Batch& batch, Run run, Span span) {
  const std::span<const Step> steps = batch.steps_of(run);
  const std::span<const Mark> marks = batch.marks_of(run);
  Batch pieces{.origins = batch.origins,
               .mappings = batch.mappings,
               .flow = batch.flow,
               .steps = {steps.begin(), steps.end()},
               .marks = {marks.begin(), marks.end()}};
  for (Mark& mark : pieces.marks) mark.step -= run.first_step;
  run.first_step = run.first_mark = span.begin = 0;
  span.end = 1;
  pieces.runs.push_back(run);
  pieces.spans.push_back(span);
  cut_at_marks(pieces);
  return pieces;
}

template <class Item>
Time last_time_of(const Batch& batch, const Item& item) {
  if constexpr (std::is_same_v<Item, Run>) {
    return batch.end_time_of(item);
  } else {
    return item.time;
  }
}

}  // namespace

void StepGrid::note(const ClockAnchor& anchor) {
  // Anchors jitter. The steps move with them only once they are surely this far off.
  constexpr Time kMostDrift = std::chrono::milliseconds(250);
  constexpr std::size_t kMostSettings = 64;
  const std::scoped_lock lock(mutex_);
  // A worker has each anchor before the summariser does.
  if (!offsets_.empty() && anchor.time <= anchored_at_) return;
  anchored_at_ = anchor.time;
  if (!offsets_.empty()) {
    const Time change = anchor.offset() - Time{static_cast<std::uint64_t>(offsets_.rbegin()->second)};
    if (std::min(change, Time{} - change) <= plus(kMostDrift, anchor.error)) return;
  }
  offsets_[++setting_] = anchor.signed_offset();
  if (offsets_.size() > kMostSettings) offsets_.erase(offsets_.begin());
}

StepKey StepGrid::around(Time time) const {
  if (time == kNoTime) return {.to = length_};
  time = std::min(time, kEndOfTime - Time{1});
  const std::scoped_lock lock(mutex_);
  const StepTimes clock{.wall_offset = offsets_.empty() ? 0 : offsets_.rbegin()->second};
  const Time within = clock.placed(time) % length_;
  return {setting_, minus(time, within), plus(time, length_ - within)};
}

std::optional<std::int64_t> StepGrid::wall_offset(std::uint32_t setting) const {
  const std::scoped_lock lock(mutex_);
  const auto known = offsets_.lower_bound(setting);
  return known == offsets_.end() ? std::nullopt : std::optional(known->second);
}

void StepCounter::consume(const Batch& batch, const Span& span) {
  if (span.kind != ItemKind::task)
    return batch.with_items(span.kind, [&](const auto& items) { split(batch, span, items); });
  if (current_ != nullptr) current_->second.counts.consume(batch, span);
}

template <class Item>
void StepCounter::split(const Batch& batch, const Span& span, const std::vector<Item>& items) {
  for (Span part = span; part.begin != span.end; part.begin = part.end) {
    enter_step_of(items[part.begin].time);
    const auto [setting, from, to] = current_->first;
    const Time length = setting == StepKey::kTimeless ? Time{1} : to - from;
    // SPE records are so many that they are not looked at twice. A call stack has to hear of every span.
    if (span.kind == ItemKind::spe && !grouping_.etm_stacks) {
      part.end = span.end;
      part.end = part.begin + current_->second.counts.consume_records(batch, part, from, length);
      if (part.end != part.begin) {
        newest_ = std::max({newest_, items[part.begin].time, items[part.end - 1].time});
        close_if_full();
        continue;
      }
    }
    for (part.end = part.begin; part.end != span.end; ++part.end) {
      if (items[part.end].time - from >= length || last_time_of(batch, items[part.end]) - from >= length)
        break;
    }
    if (part.end == part.begin) {
      ++part.end;
      if constexpr (std::is_same_v<Item, Run>) {
        if (items[part.begin].marks != 0) {
          const Batch pieces = pieces_of(batch, items[part.begin], span);
          consume(pieces, pieces.spans.front());
          continue;
        }
      }
    }
    newest_ = std::max({newest_, items[part.begin].time, last_time_of(batch, items[part.end - 1])});
    count(batch, part);
  }
}

void StepCounter::count(const Batch& batch, const Span& span) {
  Open& step = current_->second;
  if (span.kind == ItemKind::kept) {
    for (const KeptTrace& kept : span.of(batch.kept)) step.deferred += kept.decoded ? 0 : 1;
  }
  if (span.kind == ItemKind::gap) {
    for (const Gap& gap : span.of(batch.gaps)) {
      if (gap.cause == GapCause::lost_records) step.lost_records += gap.amount;
      if (gap.cause == GapCause::lost_samples) step.lost_samples += gap.amount;
    }
  }
  step.counts.consume(batch, span);
  close_if_full();
}

// A step of very many stacks is handed over in parts, which the summariser makes smaller.
void StepCounter::close_if_full() {
  if (current_->second.counts.memory() > most_memory_) close(open_.find(current_->first));
}

// What has no time belongs to the step of what came before it, if there is one.
void StepCounter::enter_step_of(Time time) {
  constexpr std::size_t kMostOpen = 8;
  if (current_ != nullptr) {
    const StepKey& key = current_->first;
    if (time == kNoTime || (key.from <= time && time < key.to && key.setting == grid_->setting())) return;
  }
  const StepKey key = grid_->around(time);
  auto step = open_.find(key);
  if (step == open_.end()) {
    // Call stacks go on from step to step in the aggregator, so in time order there is only one.
    for (step = open_.begin(); step != open_.end();) {
      const bool is_over = grouping_.etm_stacks || step->first.to <= minus(key.from, kStepGrace);
      step = is_over || open_.size() == kMostOpen ? close(step) : std::next(step);
    }
    const bool late = key.to <= std::max(grid_->passed.load(), minus(newest_, kStepGrace));
    step = open_.emplace(key, Open{spare_ ? std::move(*spare_) : Aggregator(grouping_), late}).first;
    spare_.reset();
  }
  current_ = &*step;
}

StepCounter::Steps::iterator StepCounter::close(Steps::iterator step) {
  Open& open = step->second;
  Profile profile = open.counts.take();
  profile.gaps[raw(GapCause::deferred)] += open.deferred;
  parts_.push_back({step->first,
                    {.profile = std::move(profile),
                     .lost_records = open.lost_records,
                     .lost_samples = open.lost_samples}});
  spare_ = std::move(open.counts);
  closed_in_stripe_ = true;
  if (current_ == &*step) current_ = nullptr;
  return open_.erase(step);
}

StepProgress StepCounter::hand_over(Pause pause) {
  // Taking a step's counts empties the caches, so it is put off for as long as nobody waits. Where steps are
  // shorter than stripes, the summariser would wait for this counter's next stripe.
  const bool all = pause == Pause::end || (pause == Pause::stripe && closed_in_stripe_);
  const Time passed = std::max(grid_->passed.load(), minus(newest_, kStepGrace));
  StepProgress progress{.newest = std::exchange(newest_, kNoTime)};
  for (auto step = open_.begin(); step != open_.end();) {
    const auto& [key, open] = *step;
    const bool is_over = key.setting == StepKey::kTimeless
                             ? passed != kNoTime || Clock::now() - open.opened >= grid_->length()
                             : key.to <= passed && (!open.late || pause >= Pause::tick);
    if (!all && !is_over) progress.open.push_back(key);
    step = all || is_over ? close(step) : std::next(step);
  }
  if (pause == Pause::stripe) closed_in_stripe_ = false;
  progress.parts = std::exchange(parts_, {});
  return progress;
}

}  // namespace tracepipe
