// Adds up the parts of each step, which come from several workers, and decides when a step is complete.
#include "sinks/analysis/history/summariser.hpp"

#include "sinks/analysis/history/step_counter.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

class Summariser final : public Sink {
 public:
  Summariser(Time step, std::uint32_t etm_stack_depth, std::uint64_t memory,
             std::unique_ptr<StepOutput> output)
      : length_(step), memory_(std::clamp(memory, kLeastMemory, kMostMemory)), output_(std::move(output)) {
    grouping_.etm_stacks = etm_stack_depth != 0;
    if (grouping_.etm_stacks) grouping_.stack_depth = std::min(etm_stack_depth, grouping_.stack_depth);
  }

  [[nodiscard]] bool needs_time_order() const override { return grouping_.etm_stacks; }
  [[nodiscard]] bool takes_marks() const override { return !grouping_.etm_stacks; }
  // A quiet minute is on record too, so it needs calls when nothing comes.
  [[nodiscard]] bool is_live() const override { return true; }
  // The shards of a stored input get no anchors.
  [[nodiscard]] bool shards_need_stripes() const override { return true; }

  [[nodiscard]] ShardMaker shard_maker() override {
    if (needs_time_order()) return {};
    return [this, grid = grid_] { return std::make_unique<Shard>(*this, grid); };
  }

  void begin(const Recording& recording) override {
    close_all();
    run_ = {.stream = output_->begin({.step = length_,
                                      .trace = recording.trace,
                                      .host = recording.host,
                                      .itrace = recording.itrace,
                                      .filter = recording.filter}),
            .may_be_live = !recording.boot_id.empty()};
    grid_ = std::make_shared<StepGrid>(length_);
    own_.emplace(grid_, grouping_, memory_per_counter());
  }

  void anchor(const ClockAnchor& anchor) override {
    run_.live = run_.live || anchor.source == ClockAnchor::Source::arrival;
    grid_->note(anchor);
  }

  void consume(const Batch& batch, const Span& span) override {
    own_->consume(batch, span);
    if (own_->has_parts()) add(this, own_->hand_over(Pause::job));
  }

  void flush(const Status& status) override {
    if (!own_) return;
    add(this, own_->hand_over(Pause::tick));
    const Clock::time_point now = Clock::now();
    if (run_.newest != run_.heard) {
      run_.heard = run_.newest;
      run_.heard_at = now;
    }
    // Time passes for a live recording even when nothing runs.
    if (run_.live && run_.newest != kNoTime) {
      run_.reached = std::max(run_.reached, plus(run_.heard, now - run_.heard_at));
      if (const Time quiet = minus(run_.reached, kStepGrace); quiet > std::max(run_.covered, run_.newest))
        pending_.try_emplace(grid_->around(quiet));
    }
    // The pause gives the workers time to hand over. An input that is read faster than it was recorded gets
    // far ahead meanwhile, so that its steps seldom have late samples.
    if (now - run_.passed_at >= 500ms) {
      close_until(grid_->passed);
      const Time passed = std::max(run_.newest, run_.reached);
      grid_->passed = status.silent_for >= 1s && !run_.live ? passed : minus(passed, kStepGrace);
      run_.passed_at = now;
    }
    // Late samples are written with the next step, but that may never come.
    for (auto step = pending_.begin(); step != pending_.end();) {
      const bool waits_for_nothing =
          is_late(step->first) && now - step->second.since >= std::max(length_, kStepGrace);
      step = waits_for_nothing || (is_timeless(step->first) && run_.newest == kNoTime) ? close(step, false)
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
  using Clock = std::chrono::steady_clock;

  static constexpr std::size_t kMostPending = 16;
  // With less, steps would get fewer rows than a history keeps.
  static constexpr std::uint64_t kLeastMemory = std::uint64_t{64} << 20U;
  static constexpr std::uint64_t kMostMemory = std::uint64_t{256} << 20U;

  [[nodiscard]] std::size_t most_rows() const { return memory_ / 2048; }
  [[nodiscard]] std::size_t memory_per_counter() const { return memory_ * 3 / 16; }

  class Shard final : public Sink {
   public:
    Shard(Summariser& whole, const std::shared_ptr<StepGrid>& grid)
        : whole_(&whole), grid_(grid), counter_(grid, whole.grouping_, whole.memory_per_counter()) {}

    [[nodiscard]] bool takes_marks() const override { return true; }
    void anchor(const ClockAnchor& anchor) override { grid_->note(anchor); }
    void consume(const Batch& batch, const Span& span) override { counter_.consume(batch, span); }

    Handover hand_over(Pause pause, const Watermark& watermark) override {
      StepProgress progress = counter_.hand_over(pause);
      // One corrupt timestamp must not make all that follows late.
      if (watermark.newest != kNoTime && progress.newest > plus(watermark.newest, 1h))
        progress.newest = watermark.newest;
      std::size_t rows = 0;
      for (const StepPart& part : progress.parts) rows += part.counts.profile.rows.size();
      return {[whole = whole_, from = this, progress = std::move(progress)]() mutable {
                whole->add(from, std::move(progress));
              },
              2 * rows * sizeof(Row)};
    }

   private:
    Summariser* whole_;
    std::shared_ptr<StepGrid> grid_;
    StepCounter counter_;
  };

  struct Pending {
    StepSummary counts;
    Clock::time_point since = Clock::now();
  };
  using Steps = std::map<StepKey, Pending>;

  struct RunState {
    std::uint32_t stream = 0;
    bool may_be_live = false;
    bool live = false;
    Time newest = kNoTime;
    Time covered = kNoTime;  // Up to here, the written steps say that the capture ran.
    Time heard = kNoTime;    // What `newest` was at `heard_at`.
    Clock::time_point heard_at;
    Time reached = kNoTime;       // By the clock.
    Clock::time_point passed_at;  // When StepGrid::passed was set.
  };

  static bool is_timeless(const StepKey& key) { return key.setting == StepKey::kTimeless; }
  [[nodiscard]] bool is_late(const StepKey& key) const { return is_timeless(key) || key.to <= run_.covered; }

  void add_to(StepSummary& sum, StepSummary part) const {
    sum.lost_records += part.lost_records;
    sum.lost_samples += part.lost_samples;
    const bool is_first = sum.profile.rows.empty() && sum.profile.gaps == GapCounts{};
    sum.profile = is_first ? std::move(part.profile)
                           : merged(std::array<const Profile*, 2>{&sum.profile, &part.profile}, grouping_);
    if (sum.profile.rows.size() > most_rows()) sum = bounded(std::move(sum), most_rows() / 2);
  }

  void add(const Sink* counter, StepProgress progress) {
    run_.newest = std::max(run_.newest, progress.newest);
    open_[counter] = std::move(progress.open);
    if (progress.parts.empty()) return;
    for (StepPart& part : progress.parts) add_to(pending_[part.key].counts, std::move(part.counts));
    std::size_t rows = 0;
    for (const auto& [key, step] : pending_) rows += step.counts.profile.rows.size();
    while (pending_.size() > (rows > most_rows() ? 2 : kMostPending)) {
      const auto oldest = std::next(pending_.begin(), is_timeless(pending_.begin()->first) ? 1 : 0);
      close(oldest, false);
    }
  }

  // Whether a counter has yet to hand over some of this step, or of one that is to be written before it.
  [[nodiscard]] bool is_awaited(const StepKey& step) const {
    return std::ranges::any_of(open_, [&](const auto& counter) {
      return std::ranges::any_of(counter.second,
                                 [&](const StepKey& key) { return key <= step && !is_late(key); });
    });
  }

  void close_until(Time time) {
    auto end = pending_.begin();
    for (auto step = end; step != pending_.end() && step->first.to <= time && !is_awaited(step->first);) {
      if (!is_late((step++)->first)) end = step;
    }
    close_before(end, false);
  }

  void close_before(Steps::iterator end, bool ends) {
    auto step = pending_.begin();
    // What has no time, such as the gap of a restart, joins the first step that has.
    if (step != end && std::next(step) != end && is_timeless(step->first)) ++step;
    while (step != end) step = close(step, ends && std::next(step) == end);
  }

  void close_all() {
    if (own_) add(this, own_->hand_over(Pause::end));
    close_before(pending_.end(), true);
    open_.clear();
  }

  // With `ends`, the capture is not known to have run after the step's last sample.
  Steps::iterator close(Steps::iterator entry, bool ends) {
    const StepKey key = entry->first;
    StepSummary step = std::move(entry->second.counts);
    const auto next = pending_.erase(entry);
    if (!is_timeless(key) && !pending_.empty() && is_timeless(pending_.begin()->first))
      add_to(step, std::move(pending_.extract(pending_.begin()).mapped().counts));

    StepTimes& times = step.times = {run_.stream, key.from, key.to, key.from, key.from};
    if (!is_timeless(key)) {
      times.wall_offset = grid_->wall_offset(key.setting);
      if (key.from <= std::max(run_.newest, run_.reached)) note_capture(step, key, ends);
    } else if (run_.may_be_live) {
      // Samples with no time are dated by when they come.
      times.wall_offset =
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch() - length_).count();
    }
    output_->write(step);
    return next;
  }

  void note_capture(StepSummary& step, const StepKey& key, bool ends) {
    StepTimes& times = step.times;
    if (run_.covered != kNoTime && run_.covered < times.from)
      output_->write(
          {.times = {times.stream, run_.covered, times.from, run_.covered, times.from, times.wall_offset}});
    // Once the steps have moved, the samples after this one's last are in the next.
    const bool moved = key.setting != grid_->setting();
    const Time last = std::max(step.profile.last_time, moved ? kNoTime : std::max(run_.newest, run_.reached));
    times.captured_from =
        std::clamp(run_.covered != kNoTime ? run_.covered : step.profile.first_time, times.from, times.to);
    times.captured_to =
        ends || moved ? std::clamp(plus(last, Time{1}), times.captured_from, times.to) : times.to;
    if (times.captured() != Time{}) times.to = times.captured_to;
    run_.covered = std::max(run_.covered, times.captured_to);
  }

  Time length_;
  std::uint64_t memory_;
  std::unique_ptr<StepOutput> output_;
  Grouping grouping_ = kStepGrouping;
  RunState run_;
  std::shared_ptr<StepGrid> grid_;
  std::optional<StepCounter> own_;                    // For the items that no worker had.
  std::map<const Sink*, std::vector<StepKey>> open_;  // By counter.
  Steps pending_;
};

}  // namespace

std::unique_ptr<Sink> make_summariser(Time step, std::uint32_t etm_stack_depth, std::uint64_t memory,
                                      std::unique_ptr<StepOutput> output) {
  return std::make_unique<Summariser>(step, etm_stack_depth, memory, std::move(output));
}

}  // namespace tracepipe
