// Samples come before the reorder window, so a few steps are open at once, each with its own aggregator.
#include "sinks/analysis/history/summariser.hpp"

#include <map>

#include "sinks/analysis/aggregator.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long a step waits for samples of other CPUs.
constexpr Time kGrace = 2s;
constexpr std::size_t kMostOpen = 16;
// Anchors jitter. The steps move with them only once they are this far off.
constexpr std::chrono::nanoseconds kMostDrift = 250ms;

class Summariser final : public Sink {
 public:
  Summariser(Time step, std::uint32_t etm_stack_depth, std::unique_ptr<StepOutput> output)
      : length_(step), output_(std::move(output)) {
    grouping_.etm_stacks = etm_stack_depth != 0;
    if (grouping_.etm_stacks) grouping_.stack_depth = std::min(etm_stack_depth, grouping_.stack_depth);
  }

  [[nodiscard]] bool needs_time_order() const override { return grouping_.etm_stacks; }
  // A quiet minute is on record too, so it needs calls when nothing comes.
  [[nodiscard]] bool is_live() const override { return true; }

  void begin(const Recording& recording) override {
    close_all();
    run_ = {.stream = output_->begin({.step = length_,
                                      .trace = recording.trace,
                                      .host = recording.host,
                                      .itrace = recording.itrace,
                                      .filter = recording.filter}),
            .may_be_live = !recording.boot_id.empty()};
    spare_.reset();
  }

  void anchor(const ClockAnchor& anchor) override {
    run_.live = run_.live || anchor.source == ClockAnchor::Source::arrival;
    const std::int64_t offset =
        static_cast<std::int64_t>((Time(anchor.wall.time_since_epoch()) - anchor.time).count());
    if (run_.wall_offset && distance(offset, *run_.wall_offset) <= kMostDrift) return;
    // The first anchor comes just after the first samples, whose step should have a date too.
    for (auto& [from, step] : open_) step.times.wall_offset = step.times.wall_offset.value_or(offset);
    close_all();
    run_.wall_offset = offset;
  }

  void consume(const Batch& batch, const Span& span) override {
    if (span.kind == ItemKind::task) {
      if (current_ != nullptr) current_->counts.consume(batch, span);
      return;
    }
    batch.with_items(span.kind, [&](const auto& items) {
      for (Span part = span; part.begin != span.end; part.begin = part.end) {
        const Time time = items[part.begin].time;
        Open* step = step_for(time, span.kind);
        const Time from = step != nullptr ? step->times.from : Time{};
        const Time length = step != nullptr ? step->times.to - from : Time{};
        for (part.end = part.begin + 1; part.end != span.end && items[part.end].time - from < length;)
          ++part.end;
        run_.newest = std::max({run_.newest, time, items[part.end - 1].time});
        count(batch, part, step);
      }
    });
  }

  void flush(const Status& status) override {
    const Clock::time_point now = Clock::now();
    if (run_.newest != run_.heard) {
      run_.heard = run_.newest;
      run_.heard_at = now;
    }
    // Time passes for a live recording even when nothing runs.
    if (run_.live && run_.newest != kNoTime) {
      run_.reached = std::max(run_.reached, plus(run_.heard, now - run_.heard_at));
      if (const Time quiet = minus(run_.reached, kGrace); quiet > std::max(run_.covered, run_.newest))
        step_for(quiet, ItemKind::sample);
    }
    const Time passed = std::max(run_.newest, run_.reached);
    close_until(status.silent_for >= 1s && !run_.live ? passed : minus(passed, kGrace));
    for (auto step = open_.begin(); step != open_.end();) {
      const bool waits_for_nothing = step->second.times.to <= run_.covered || run_.newest == kNoTime;
      step = waits_for_nothing && now - step->second.opened >= std::max(length_, kGrace) ? close(step, false)
                                                                                         : std::next(step);
    }
    output_->flush();
  }

  void finish(const Status& /*status*/) override {
    close_all();
    output_->flush();
  }

  void describe(Status& status) const override { output_->describe(status.warnings); }

 private:
  struct Open {
    StepTimes times;
    Aggregator counts;
    Clock::time_point opened = Clock::now();
    GapCounts gaps{};  // Those that the aggregator does not see.
    std::uint64_t lost_records = 0;
  };
  using Steps = std::map<Time, Open>;

  struct RunState {
    std::uint32_t stream = 0;
    bool may_be_live = false;
    bool live = false;
    std::optional<std::int64_t> wall_offset;
    Time newest = kNoTime;
    Time covered = kNoTime;  // Up to here, the written steps say that the capture ran.
    Time heard = kNoTime;    // What `newest` was at `heard_at`.
    Clock::time_point heard_at;
    Time reached = kNoTime;  // By the clock.
    GapCounts early_gaps{};  // With no time, and before any step.
  };

  static Time distance(std::int64_t one, std::int64_t other) {
    return Time{static_cast<std::uint64_t>(std::max(one, other)) -
                static_cast<std::uint64_t>(std::min(one, other))};
  }

  void count(const Batch& batch, const Span& span, Open* step) {
    if (span.kind == ItemKind::kept) {
      for (const KeptTrace& kept : span.of(batch.kept))
        step->gaps[raw(GapCause::deferred)] += kept.decoded ? 0 : 1;
    }
    if (span.kind == ItemKind::gap) {
      for (const Gap& gap : span.of(batch.gaps)) {
        if (step == nullptr && raw(gap.cause) < kGapCauses) ++run_.early_gaps[raw(gap.cause)];
        if (step != nullptr && gap.cause == GapCause::lost_records) step->lost_records += gap.amount;
      }
    }
    if (step != nullptr) step->counts.consume(batch, span);
  }

  // Null only for a gap that has no time.
  Open* step_for(Time time, ItemKind kind) {
    if (current_ != nullptr &&
        (time == kNoTime || (current_->times.from <= time && time < current_->times.to)))
      return current_;
    if (time == kNoTime && kind == ItemKind::gap) return nullptr;
    const StepTimes times =
        times_around(time == kNoTime ? run_.newest : std::min(time, kEndOfTime - Time{1}));
    if (const auto known = open_.find(times.from); known != open_.end()) return current_ = &known->second;

    // Call stacks go on from step to step in the aggregator, so in time order it is handed over.
    close_until(needs_time_order() ? times.from : minus(times.from, kGrace));
    if (open_.size() == kMostOpen) close(open_.begin(), false);
    Open step{.times = times, .counts = spare_ ? std::move(*spare_) : Aggregator(grouping_)};
    spare_.reset();
    return current_ = &open_.emplace(times.from, std::move(step)).first->second;
  }

  [[nodiscard]] StepTimes times_around(Time time) const {
    StepTimes times{.stream = run_.stream, .wall_offset = run_.wall_offset};
    // Samples with no time are dated by when they come, if that means anything.
    if (time == kNoTime && run_.may_be_live)
      times.wall_offset =
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
    const Time within = time == kNoTime ? Time{} : times.placed(time) % length_;
    times.from = minus(time, within);
    times.to = plus(time, length_ - within);
    return times;
  }

  void close_until(Time time) {
    for (auto step = open_.begin(); step != open_.end() && step->second.times.to <= time;)
      step = step->second.times.to > run_.covered ? close(step, false) : std::next(step);
  }

  void close_all() {
    while (!open_.empty()) close(open_.begin(), open_.size() == 1);
  }

  // With `ends`, the capture is not known to have run after the step's last sample.
  Steps::iterator close(Steps::iterator entry, bool ends) {
    Open& open = entry->second;
    StepSummary step{.times = open.times, .profile = open.counts.take(), .lost_records = open.lost_records};
    for (std::size_t cause = 0; cause < kGapCauses; ++cause)
      step.profile.gaps[cause] += open.gaps[cause] + std::exchange(run_.early_gaps[cause], 0);
    if (open.times.to > run_.covered) spare_ = std::move(open.counts);
    if (current_ == &open) current_ = nullptr;
    const auto next = open_.erase(entry);

    StepTimes& times = step.times;
    if (run_.covered != kNoTime && run_.covered < times.from)
      output_->write(
          {.times = {times.stream, run_.covered, times.from, run_.covered, times.from, times.wall_offset}});
    const Time last = plus(std::max({run_.newest, run_.reached, step.profile.last_time}), Time{1});
    times.captured_from =
        std::clamp(run_.covered != kNoTime ? run_.covered : step.profile.first_time, times.from, times.to);
    times.captured_to =
        ends || run_.newest == kNoTime ? std::clamp(last, times.captured_from, times.to) : times.to;
    // Samples after it are in the next step, even if the steps move.
    if (ends && run_.newest != kNoTime && times.captured() != Time{}) times.to = times.captured_to;
    if (run_.newest != kNoTime) run_.covered = std::max(run_.covered, times.captured_to);
    output_->write(step);
    return next;
  }

  Time length_;
  std::unique_ptr<StepOutput> output_;
  Grouping grouping_ = kStepGrouping;
  RunState run_;
  Steps open_;
  Open* current_ = nullptr;
  std::optional<Aggregator> spare_;
};

}  // namespace

std::unique_ptr<Sink> make_summariser(Time step, std::uint32_t etm_stack_depth,
                                      std::unique_ptr<StepOutput> output) {
  return std::make_unique<Summariser>(step, etm_stack_depth, std::move(output));
}

}  // namespace tracepipe
