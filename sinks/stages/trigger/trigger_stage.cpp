#include "sinks/stages/trigger/trigger_stage.hpp"

#include <fmt/core.h>

#include "base/time_text.hpp"
#include "base/units.hpp"
#include "sinks/stages/forwarding_sink.hpp"
#include "sinks/stages/trigger/fault_watch.hpp"
#include "sinks/stages/trigger/signal_watch.hpp"
#include "sinks/stages/trigger/trigger_rules.hpp"
#include "sinks/stages/trigger/window_gate.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using Cause = Trigger::Cause;
using SteadyTime = std::chrono::steady_clock::time_point;

// A call begins before the timestamp that dates it.
constexpr Time kSlack = 100us;
// A slow call fires before its end, and a window is written whatever is in its way, after this long.
constexpr Time kLongestWait = 1s;
// A program has mostly loaded its libraries by then, so a name that none of them has is likely wrong.
constexpr auto kTimeToFindNames = 5s;

class TriggerStage final : public ForwardingSink, private CallWatcher {
 public:
  TriggerStage(const TriggerOptions& options, const TriggerSetup& setup, std::unique_ptr<Sink> next)
      : ForwardingSink(std::move(next)),
        options_(options),
        setup_(setup),
        watches_faults_(options.has(Cause::fault)),
        rules_(options),
        limits_(options),
        look_back_(setup.memory),
        gate_(look_back_, this->next()) {
    if (options.has(Cause::signal)) signals_.emplace();
  }

  [[nodiscard]] bool takes_marks() const override { return true; }
  [[nodiscard]] bool needs_time_order() const override { return true; }
  [[nodiscard]] bool takes_items() const override { return true; }
  [[nodiscard]] bool shards_need_stripes() const override { return false; }
  // A signal, or a window that waits, cannot wait for more input.
  [[nodiscard]] bool is_live() const override { return true; }

  void begin(const Recording& recording) override {
    end_recording();
    if (signals_) signals_->begin(recording);
    ForwardingSink::begin(recording);
  }

  void anchor(const ClockAnchor& anchor) override {
    if (signals_) signals_->anchor(anchor);
    ForwardingSink::anchor(anchor);
  }

  void consume(const Batch& batch, const Span& span) override {
    if (span.begin == span.end) return;
    is_busy_ = true;
    if (span.kind == ItemKind::run) {
      for (const Run& run : span.of(batch.runs)) take_run(batch, span, run);
    } else {
      saw_samples_ = saw_samples_ || span.kind == ItemKind::spe || span.kind == ItemKind::sample;
      advance_to(batch.time_of(span.kind, span.begin), span);
      look_back_.add(batch, span);
      tracker_.consume(batch, span);
      faults_.note(batch, span);
      note_time(batch.time_of(span.kind, span.end - 1), span);
    }
    check_signal();
  }

  void flush(const Status& status) override {
    newest_read_ = plus(now_, status.lag);
    check_signal();
    // While items come, the slot that is under way will soon be over.
    settle_due_ = std::exchange(is_busy_, false) && !look_back_.chunk_may_end(now_);
    if (!settle_due_) settle(status.silent_for > kLongestWait);
    const SteadyTime now = std::chrono::steady_clock::now();
    if ((saw_flow_ || saw_samples_) && !check_due_) check_due_ = now + kTimeToFindNames;
    if (check_due_ && now >= *check_due_) check_rules(" so far");
    if (now < flushed_ + setup_.flush) return;
    flushed_ = now;
    ForwardingSink::flush(status);
  }

  void finish(const Status& status) override {
    check_signal();
    end_recording();
    if (check_due_ != SteadyTime::max()) check_rules("");
    ForwardingSink::finish(status);
  }

  void describe(Status& status) const override {
    ForwardingSink::describe(status);
    if (!setup_.reports) return;
    status.triggers = counts_;
    status.warnings.insert(status.warnings.end(), warnings_.begin(), warnings_.end());
  }

 private:
  using CallKey = std::pair<std::uint64_t, std::size_t>;  // A thread, and a place among its open calls.
  struct Ending {
    Time duration{};
    bool complete = true;
    Time dated{};  // The time that its last instruction has as a sample.
  };
  // Within a slot, each CPU's calls come in one go. So those that may fire wait for the slot's end, and
  // --holdoff then picks the same ones as it would in strict order.
  struct Candidate {
    Time time{};
    Cause cause = Cause::call;
    Origin origin;
    CallKey key;
    OpenCall call;  // Its note is its number, if it was a candidate as it began.
    std::optional<Ending> ending;
  };

  void take_run(const Batch& batch, const Span& span, const Run& run) {
    saw_flow_ = true;
    advance_to(run.time, span);
    if (!span.late) reached_ = batch.end_time_of(run);
    look_back_.add(batch, span, run, *tracker_.enter(batch, run, span.late).stack);
    tracker_.follow(batch, run);
    if (watches_faults_) {
      if (FaultWatch::Fault* fault = faults_.note(batch, run)) fault->lost_until = lost_until_;
    }
  }

  // Comes before an item of that time.
  void advance_to(Time time, const Span& span) {
    if (!candidates_.empty() && (slot_of(time) != slot_of(now_) || candidates_.size() >= kMostCandidates))
      choose();
    if ((settle_due_ || look_back_.chunk_is_full()) &&
        look_back_.chunk_may_end(span.late ? now_ : std::max(time, now_))) [[unlikely]] {
      settle();
    }
    note_time(time, span);
  }

  // Only samples are in strict order. Taking theirs as it comes keeps one damaged time from lasting.
  void note_time(Time time, const Span& span) {
    if (time == kNoTime || span.late) return;
    now_ = span.kind == ItemKind::gap || span.kind == ItemKind::task ? std::max(now_, time) : time;
    first_time_ = std::min(first_time_, time);
  }

  void began(const CallThread& thread, OpenCall& call) override {
    const FunctionRules::Watch& watch = rules_.of(call.function);
    if (watch.longer_than != kEndOfTime && std::exchange(last_timed_, &thread) != &thread)
      timed_.try_emplace(thread.serial, &thread);
    if (!watch.every_call || !may_fire(Cause::call, call.start.time)) return;
    call.note = earlier_candidates_ + candidates_.size() + 1;
    candidates_.push_back(
        {call.start.time, Cause::call, thread.origin, {thread.serial, thread.open.size() - 1}, call});
  }

  void ended(const CallThread& thread, const OpenCall& call, const Moment& end, CallEnd how) override {
    const CallKey key{thread.serial, thread.open.size() - 1};
    const Ending ending{
        end.time - call.start.time, is_complete(how),
        is_complete(how) ? thread.clock.piece_time() : std::max(thread.clock.end().time, now_)};
    if (auto early = unended_.extract(key)) {
      unended_from_.erase(unended_from_.find(early.mapped().from));
      return close(thread.origin, std::move(early.mapped()), ending);
    }
    if (call.note > earlier_candidates_) candidates_[call.note - earlier_candidates_ - 1].ending = ending;
    if (ending.duration > rules_.of(call.function).longer_than && may_fire(Cause::slow_call, end.time))
      candidates_.push_back({end.time, Cause::slow_call, thread.origin, key, call, ending});
  }

  void choose() {
    earlier_candidates_ += candidates_.size();
    std::ranges::stable_sort(candidates_, {},
                             [](const Candidate& each) { return std::pair(each.time, each.origin.cpu); });
    std::set<std::uint64_t> chosen;
    for (const Candidate& each : candidates_) {
      if (each.cause == Cause::slow_call && (chosen.contains(each.call.note) || !tracker_.has_timestamps()))
        continue;
      if (!admit(each.cause, each.time)) continue;
      if (each.cause == Cause::call) chosen.insert(each.call.note);
      if (each.ending) {
        close(each.origin, fired(each.cause, each.call), *each.ending);
      } else {
        fire_early(each.cause, each.key, each.call);
      }
    }
    candidates_.clear();
  }

  void forgotten(const CallThread& thread) override {
    timed_.erase(thread.serial);
    last_timed_ = nullptr;
  }

  void take_fault(const FaultWatch::Fault& fault) {
    if (!admit(Cause::fault, fault.time)) return;
    const std::string function =
        fault.mapping ? function_name_at(*fault.mapping->binary, fault.mapping->offset_of(fault.address))
                      : fmt::format("{:#x}", fault.address);
    close(fault.origin, fired(Cause::fault, function, fault.time, fault.lost_until), {});
  }

  void check_signal() {
    const std::optional<Time> time =
        signals_ ? signals_->take(std::max({now_, reached_, newest_read_})) : std::nullopt;
    if (time && admit(Cause::signal, *time)) close({}, fired(Cause::signal, "", *time, lost_until_), {});
  }

  bool may_fire(Cause cause, Time time) {
    const bool allowed = limits_.allow(cause, time);
    if (!allowed) ++counts_.skipped;
    return allowed;
  }

  bool admit(Cause cause, Time time) {
    const bool allowed = may_fire(cause, time);
    if (allowed) limits_.note(cause, time);
    return allowed;
  }

  Trigger fired(Cause cause, std::string function, Time start, Time lost_until) {
    Trigger trigger{.cause = cause,
                    .function = std::move(function),
                    .start = start,
                    .from = minus(start, options_.before)};
    if (lost_until != kNoTime && lost_until >= trigger.from) {
      trigger.missing = minus(lost_until + Time{1}, std::max({trigger.from, first_time_, kept_until_}));
      trigger.from = lost_until + Time{1};
    }
    if (trigger.missing != Time{}) {
      warnings_.push_back(
          fmt::format("the look-back was too short for the trigger at {}: its first {} of trace were gone; "
                      "raise --memory, or lower --before",
                      format_seconds(start), format_duration(trigger.missing)));
      if (warnings_.size() > kMostWarnings) warnings_.pop_back();
    }
    counts_.add(trigger);
    return trigger;
  }

  Trigger fired(Cause cause, const OpenCall& call) {
    return fired(cause, rules_.functions()[call.function].name, call.start.time, lost_until_);
  }

  // All trace is passed on until the call ends.
  void fire_early(Cause cause, const CallKey& key, const OpenCall& call) {
    unended_from_.insert((unended_[key] = fired(cause, call)).from);
  }

  void close(const Origin& origin, Trigger trigger, const Ending& ending) {
    trigger.duration = ending.duration;
    trigger.complete = ending.complete;
    trigger.to =
        std::max({plus(plus(trigger.start, trigger.duration), options_.after), ending.dated, trigger.from});
    counts_.latest[raw(trigger.cause)] = {trigger.start, trigger.duration};
    kept_until_ = std::max(kept_until_, trigger.to);
    gate_.add(origin, std::move(trigger));
  }

  // Also fires the calls that have been slow for `patience`, so that their trace need not be held.
  WindowGate::Claims claims(Time patience) {
    Time earliest = minus(now_, kSlack);
    last_timed_ = nullptr;
    for (auto entry = timed_.begin(); entry != timed_.end();) {
      const CallThread& thread = *entry->second;
      for (std::size_t index = 0; index < thread.open.size(); ++index) {
        const OpenCall& call = thread.open[index];
        const Time limit = rules_.of(call.function).longer_than;
        if (limit == kEndOfTime || unended_.contains({thread.serial, index})) continue;
        const Time age = minus(thread.late ? thread.clock.end().time : now_, call.start.time);
        if (age > std::max(patience, limit) && tracker_.has_timestamps() &&
            limits_.allow(Cause::slow_call, now_)) {
          limits_.note(Cause::slow_call, now_);
          fire_early(Cause::slow_call, {thread.serial, index}, call);
          continue;
        }
        if (!thread.late) earliest = std::min(earliest, call.start.time);
        break;
      }
      entry = thread.open.empty() ? timed_.erase(entry) : std::next(entry);
    }
    gate_.set_open_from(unended_from_.empty() ? kEndOfTime : *unended_from_.begin());
    if (limits_.is_used_up()) return {};
    WindowGate::Claims claims{.horizon = minus(earliest, options_.before)};
    faults_.for_each_open(
        [&](const FaultWatch::Fault& fault) { claims.others.push_back(around(fault.time)); });
    return claims;
  }

  [[nodiscard]] Interval around(Time time) const {
    return {minus(time, options_.before), plus(time, options_.after)};
  }

  // Takes from the look-back all that can go.
  void settle(bool input_is_silent = false) {
    settle_due_ = false;
    choose();
    look_back_.end_chunk();
    faults_.pass_time(now_);
    gate_.release(claims(kLongestWait));
    if (look_back_.is_over_budget()) note_loss(gate_.shed(claims({})));
    if (const auto end = gate_.waiting_window(); end && (input_is_silent || minus(now_, *end) > kLongestWait))
      note_loss(gate_.force(claims({})));
    gate_.pass_records(input_is_silent ? kEndOfTime : std::min(gate_.waiting_from(), plus(now_, Time{1})));
  }

  void note_loss(Interval lost) {
    if (lost.from > lost.to) return;
    lost_until_ = std::max(lost_until_, lost.to);
    faults_.for_each_open([&](FaultWatch::Fault& fault) {
      if (around(fault.time).overlaps(lost))
        fault.lost_until = std::max(fault.lost_until, std::min(lost.to, fault.time));
    });
  }

  void end_recording() {
    faults_.finish();
    tracker_.clear();
    choose();
    look_back_.end_chunk();
    gate_.set_open_from(kEndOfTime);
    gate_.release({});
    gate_.pass_records(kEndOfTime);
    gate_.reset();
    now_ = reached_ = newest_read_ = lost_until_ = kNoTime;
    first_time_ = kEndOfTime;
    kept_until_ = {};
    limits_.forget_times();
  }

  // Once: a recorder that runs for days should say early that it waits in vain.
  void check_rules(std::string_view when) {
    check_due_ = SteadyTime::max();
    if (!setup_.reports) return;
    const auto warn = [&](std::string_view why) {
      warnings_.push_back(fmt::format("--trigger cannot fire{}: {}", when, why));
    };
    for (const std::string& sentence : rules_.unknown_names()) warn(sentence);
    if (!saw_flow_ && (watches_faults_ || options_.has(Cause::call) || options_.has(Cause::slow_call)))
      warn("calls and faults show only in ETM trace, and there was none");
    if (saw_flow_ && options_.has(Cause::slow_call) && !tracker_.has_timestamps())
      warn("the trace has no timestamps, so no call counts as slow; record with cs_etm/timestamp/");
  }

  static constexpr std::size_t kMostWarnings = 16;
  static constexpr std::size_t kMostCandidates = 1U << 14U;

  TriggerOptions options_;
  TriggerSetup setup_;
  bool watches_faults_;
  std::optional<SignalWatch> signals_;
  FunctionRules rules_;
  TriggerLimits limits_;
  CallTracker tracker_{rules_.functions(), *this};
  FaultWatch faults_{[this](const FaultWatch::Fault& fault) { take_fault(fault); }};
  LookBack look_back_;
  WindowGate gate_;

  // The threads that may be in a call that may turn out slow.
  IdMap<std::uint64_t, const CallThread*> timed_;
  const CallThread* last_timed_ = nullptr;
  std::map<CallKey, Trigger> unended_;  // Calls that have fired.
  std::multiset<Time> unended_from_;
  std::vector<Candidate> candidates_;
  std::uint64_t earlier_candidates_ = 0;

  Time now_ = kNoTime;
  Time reached_ = kNoTime;  // By the end of the latest run.
  Time first_time_ = kEndOfTime;
  Time kept_until_{};          // The end of the latest window.
  Time lost_until_ = kNoTime;  // The newest that was dropped while it could still be wanted.
  Time newest_read_ = kNoTime;
  TriggerCounts counts_;
  std::vector<std::string> warnings_;
  bool saw_flow_ = false;
  bool saw_samples_ = false;
  bool is_busy_ = false;  // Since the last flush.
  bool settle_due_ = false;
  SteadyTime flushed_;
  std::optional<SteadyTime> check_due_;
};

}  // namespace

std::unique_ptr<Sink> triggered(const TriggerOptions& options, const TriggerSetup& setup,
                                std::unique_ptr<Sink> next) {
  return std::make_unique<TriggerStage>(options, setup, std::move(next));
}

}  // namespace tracepipe
