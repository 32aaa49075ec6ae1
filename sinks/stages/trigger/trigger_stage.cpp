#include "sinks/stages/trigger/trigger_stage.hpp"

#include <fmt/core.h>

#include <atomic>
#include <csignal>

#include "base/time_text.hpp"
#include "base/units.hpp"
#include "sinks/stages/calls/function_search.hpp"
#include "sinks/stages/forwarding_sink.hpp"
#include "sinks/stages/trigger/fault_watch.hpp"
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

std::atomic<std::uint64_t> signals_caught{0};

std::atomic<void (*)(int)> other_handler{nullptr};

void on_signal(int number) {
  ++signals_caught;
  if (const auto other = other_handler.load()) other(number);
}

// `record --snapshot` wants the same signal.
void catch_trigger_signal() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  struct sigaction before{};
  sigaction(SIGUSR2, &action, &before);
  if (before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN && before.sa_handler != on_signal)
    other_handler = before.sa_handler;
}

class TriggerStage final : public ForwardingSink, private CallWatcher {
 public:
  TriggerStage(const TriggerOptions& options, const TriggerSetup& setup, std::unique_ptr<Sink> next)
      : ForwardingSink(std::move(next)),
        options_(options),
        setup_(setup),
        watches_faults_(options.has(Cause::fault)),
        watches_signals_(options.has(Cause::signal)),
        look_back_(setup.memory),
        gate_(look_back_, this->next()) {
    for (const TriggerRule& rule : options.rules) {
      if (!rule.function.empty()) searches_.emplace_back(rule, FunctionSearch(rule.function));
    }
    if (watches_signals_) catch_trigger_signal();
  }

  [[nodiscard]] bool needs_time_order() const override { return true; }
  [[nodiscard]] bool takes_items() const override { return true; }
  [[nodiscard]] bool shards_need_stripes() const override { return false; }
  // A signal, or a window that waits, cannot wait for more input.
  [[nodiscard]] bool is_live() const override { return true; }

  void begin(const Recording& recording) override {
    end_recording();
    if (watches_signals_) catch_trigger_signal();
    is_recording_here_ = !recording.boot_id.empty();
    ForwardingSink::begin(recording);
  }

  void anchor(const ClockAnchor& anchor) override {
    anchor_ = anchor;
    ForwardingSink::anchor(anchor);
  }

  void consume(const Batch& batch, const Span& span) override {
    if (span.begin == span.end) return;
    if (span.kind == ItemKind::run) {
      for (const Run& run : span.of(batch.runs)) take_run(batch, span, run);
    } else {
      note_time(batch.time_of(span.kind, span.end - 1), span);
      look_back_.add(batch, span);
      tracker_.consume(batch, span);
      faults_.note(batch, span);
      if (look_back_.chunk_is_full()) settle();
    }
    check_signal();
  }

  void flush(const Status& status) override {
    newest_read_ = plus(now_, status.lag);
    check_signal();
    settle(status.silent_for > kLongestWait);
    const SteadyTime now = std::chrono::steady_clock::now();
    if (saw_flow_ && !names_due_) names_due_ = now + kTimeToFindNames;
    if (names_due_ && now >= *names_due_) {
      check_names(" so far");
      names_due_ = SteadyTime::max();
    }
    if (now < flushed_ + setup_.flush) return;
    flushed_ = now;
    ForwardingSink::flush(status);
  }

  void finish(const Status& status) override {
    check_signal();
    end_recording();
    if (names_due_ != SteadyTime::max()) check_names("");
    if (!searches_.empty() && !saw_flow_)
      warnings_.emplace_back("a trigger on a function needs ETM trace, and there was none");
    if (options_.has(Cause::slow_call) && saw_flow_ && !tracker_.has_timestamps())
      warnings_.emplace_back(
          "the trace has no timestamps, so no call counted as slow; record with cs_etm/timestamp/");
    ForwardingSink::finish(status);
  }

  void describe(Status& status) const override {
    ForwardingSink::describe(status);
    if (!setup_.reports) return;
    status.triggers = counts_;
    status.warnings.insert(status.warnings.end(), warnings_.begin(), warnings_.end());
  }

 private:
  // What the rules ask of one function.
  struct Watch {
    bool known = false;
    bool every_call = false;
    Time longer_than = kEndOfTime;
  };
  struct Record {
    Origin origin;
    Trigger trigger;
  };
  using CallKey = std::pair<std::uint64_t, std::size_t>;  // A thread, and a place among its open calls.

  void take_run(const Batch& batch, const Span& span, const Run& run) {
    saw_flow_ = true;
    note_time(run.time, span);
    look_back_.add(batch, span, run, *tracker_.enter(batch, run, span.late).stack);
    tracker_.follow(batch, run);
    if (watches_faults_) {
      if (FaultWatch::Fault* fault = faults_.note(batch, run)) fault->lost_until = lost_until_;
    }
    if (look_back_.chunk_is_full()) [[unlikely]] {
      settle();
    }
  }

  // Only samples are in strict order. Taking theirs as it comes keeps one damaged time from lasting.
  void note_time(Time time, const Span& span) {
    if (time == kNoTime || span.late) return;
    now_ = span.kind == ItemKind::gap || span.kind == ItemKind::task ? std::max(now_, time) : time;
    first_time_ = std::min(first_time_, time);
  }

  bool wants(const BinaryPtr& binary, std::string_view name) {
    bool wanted = false;
    for (auto& [rule, search] : searches_) wanted = search.offer(binary, name) || wanted;
    return wanted;
  }

  const Watch& watch_of(CalleeId function) {
    if (raw(function) >= watches_.size()) watches_.resize(std::size_t{raw(function)} + 1);
    Watch& watch = watches_[raw(function)];
    if (std::exchange(watch.known, true)) return watch;
    for (const auto& [rule, search] : searches_) {
      if (!search.matches(functions_[function].name)) continue;
      if (rule.cause == Cause::call) watch.every_call = true;
      if (rule.cause == Cause::slow_call) watch.longer_than = std::min(watch.longer_than, rule.longer_than);
    }
    return watch;
  }

  void began(const CallThread& thread, OpenCall& call) override {
    const Watch& watch = watch_of(call.function);
    if (watch.longer_than != kEndOfTime && std::exchange(last_timed_, &thread) != &thread)
      timed_.try_emplace(thread.serial, &thread);
    if (watch.every_call && admit(Cause::call, call.start.time)) fire_early(Cause::call, thread, call);
  }

  void ended(const CallThread& thread, const OpenCall& call, const Moment& end, CallEnd how) override {
    const Time duration = end.time - call.start.time;
    Trigger trigger;
    if (auto early = unended_.extract({thread.serial, thread.open.size() - 1})) {
      trigger = std::move(early.mapped());
      unended_from_.erase(unended_from_.find(trigger.from));
    } else if (is_slow(call, duration) && admit(Cause::slow_call, end.time)) {
      trigger = fired(Cause::slow_call, functions_[call.function].name, call.start.time, lost_until_);
    } else {
      return;
    }
    trigger.duration = duration;
    trigger.complete = is_complete(how);
    // The run in which it ends has the time of its last instruction.
    close(thread.origin, std::move(trigger),
          std::max(thread.clock.end().time, is_complete(how) ? kNoTime : now_));
  }

  void forgotten(const CallThread& thread) override {
    timed_.erase(thread.serial);
    last_timed_ = nullptr;
  }

  bool is_slow(const OpenCall& call, Time duration) {
    return duration > watch_of(call.function).longer_than && tracker_.has_timestamps();
  }

  void take_fault(const FaultWatch::Fault& fault) {
    if (!admit(Cause::fault, fault.time)) return;
    const std::string function =
        fault.mapping ? function_name_at(*fault.mapping->binary, fault.mapping->offset_of(fault.address))
                      : fmt::format("{:#x}", fault.address);
    close(fault.origin, fired(Cause::fault, function, fault.time, fault.lost_until), fault.time);
  }

  // The trace of this moment is still on its way: in perf's ring, in the pipe or in the reorder window.
  void check_signal() {
    if (!watches_signals_ || signals_caught.load(std::memory_order_relaxed) == signals_seen_) return;
    signals_seen_ = signals_caught;
    Time time = std::max(now_, newest_read_);
    if (is_recording_here_ && anchor_ && std::chrono::system_clock::now() >= anchor_->wall)
      time = anchor_->time + Time(std::chrono::system_clock::now() - anchor_->wall);
    if (admit(Cause::signal, time)) close({}, fired(Cause::signal, "", time, lost_until_), time);
  }

  [[nodiscard]] bool is_used_up() const { return options_.most && admitted_ >= *options_.most; }
  [[nodiscard]] bool is_held_off(Time time) const {
    return last_fired_ && std::max(time, *last_fired_) - std::min(time, *last_fired_) < options_.holdoff;
  }

  bool admit(Cause cause, Time time) {
    if (is_used_up() || (cause != Cause::fault && is_held_off(time))) {
      ++counts_.skipped;
      return false;
    }
    if (cause != Cause::fault) last_fired_ = time;
    ++admitted_;
    return true;
  }

  Trigger fired(Cause cause, std::string function, Time start, Time lost_until) {
    Trigger trigger{.cause = cause,
                    .function = std::move(function),
                    .start = start,
                    .from = minus(start, options_.before)};
    if (lost_until != kNoTime && lost_until >= trigger.from) {
      trigger.missing = minus(lost_until + Time{1}, std::max(trigger.from, first_time_));
      trigger.from = lost_until + Time{1};
      warnings_.push_back(
          fmt::format("the look-back was too short for the trigger at {}: its first {} of trace were gone; "
                      "raise --memory, or "
                      "lower --before",
                      format_seconds(start), format_duration(trigger.missing)));
      if (warnings_.size() > kMostWarnings) warnings_.pop_back();
    }
    counts_.add(trigger);
    return trigger;
  }

  // All trace is passed on until the call ends.
  void fire_early(Cause cause, const CallThread& thread, const OpenCall& call) {
    const Trigger& trigger = unended_[{thread.serial, static_cast<std::size_t>(&call - thread.open.data())}] =
        fired(cause, functions_[call.function].name, call.start.time, lost_until_);
    unended_from_.insert(trigger.from);
  }

  void close(const Origin& origin, Trigger trigger, Time at_least_to) {
    trigger.to =
        std::max({plus(plus(trigger.start, trigger.duration), options_.after), at_least_to, trigger.from});
    gate_.add_window({trigger.from, trigger.to});
    counts_.latest[raw(trigger.cause)] = {trigger.start, trigger.duration};
    records_.push_back({origin, std::move(trigger)});
  }

  // Also fires the calls that have been slow for `patience`, so that their trace need not be held.
  WindowGate::Claims claims(Time patience) {
    Time earliest = minus(now_, kSlack);
    last_timed_ = nullptr;
    for (auto entry = timed_.begin(); entry != timed_.end();) {
      const CallThread& thread = *entry->second;
      for (std::size_t index = 0; index < thread.open.size(); ++index) {
        const OpenCall& call = thread.open[index];
        if (watch_of(call.function).longer_than == kEndOfTime || unended_.contains({thread.serial, index}))
          continue;
        const Time age = minus(thread.late ? thread.clock.end().time : now_, call.start.time);
        if (age > patience && is_slow(call, age) && !is_used_up() && !is_held_off(now_)) {
          admit(Cause::slow_call, now_);
          fire_early(Cause::slow_call, thread, call);
          continue;
        }
        if (!thread.late) earliest = std::min(earliest, call.start.time);
        break;
      }
      entry = thread.open.empty() ? timed_.erase(entry) : std::next(entry);
    }
    gate_.set_open_from(unended_from_.empty() ? kEndOfTime : *unended_from_.begin());
    if (is_used_up()) return {};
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
    look_back_.end_chunk();
    faults_.pass_time(now_);
    gate_.release(claims(kLongestWait));
    if (look_back_.is_over_budget()) note_loss(gate_.shed(claims({})));
    if (const auto end = gate_.waiting_window(); end && (input_is_silent || minus(now_, *end) > kLongestWait))
      note_loss(gate_.force(claims({})));
    pass_records(input_is_silent ? kEndOfTime : std::min(gate_.waiting_from(), plus(now_, Time{1})));
  }

  void note_loss(Interval lost) {
    if (lost.from > lost.to) return;
    lost_until_ = std::max(lost_until_, lost.to);
    faults_.for_each_open([&](FaultWatch::Fault& fault) {
      if (around(fault.time).overlaps(lost))
        fault.lost_until = std::max(fault.lost_until, std::min(lost.to, fault.time));
    });
  }

  // A record goes among the items of its window, or soon after them.
  void pass_records(Time before) {
    DerivedBatch made;
    for (; !records_.empty() && records_.front().trigger.start < before; records_.pop_front()) {
      Record& record = records_.front();
      made.batch.tasks.push_back({.time = gate_.last_passed(),
                                  .origin = made.index_of(record.origin),
                                  .kind = TaskEvent::Kind::trigger,
                                  .trigger = std::make_shared<const Trigger>(std::move(record.trigger))});
    }
    if (!made.batch.tasks.empty())
      next().consume(made.batch, made.close({}, ItemKind::task, made.batch.tasks.size()));
  }

  void end_recording() {
    faults_.finish();
    tracker_.clear();
    look_back_.end_chunk();
    gate_.set_open_from(kEndOfTime);
    gate_.release({});
    pass_records(kEndOfTime);
    gate_.reset();
    now_ = newest_read_ = lost_until_ = kNoTime;
    first_time_ = kEndOfTime;
    last_fired_.reset();
    anchor_.reset();
  }

  void check_names(std::string_view when) {
    for (const auto& [rule, search] : searches_) {
      if (!setup_.reports || search.has_matched() || !search.has_binaries()) continue;
      const FunctionSearch::Absence absence = search.explain_absence();
      if (!absence.exists)
        warnings_.push_back(fmt::format("--trigger cannot fire{}: {}", when, absence.text));
    }
  }

  static constexpr std::size_t kMostWarnings = 16;

  TriggerOptions options_;
  TriggerSetup setup_;
  bool watches_faults_;
  bool watches_signals_;
  std::vector<std::pair<TriggerRule, FunctionSearch>> searches_;
  FunctionTable functions_{
      [this](const BinaryPtr& binary, std::string_view name) { return wants(binary, name); }};
  std::vector<Watch> watches_;  // By CalleeId.
  CallTracker tracker_{functions_, *this};
  FaultWatch faults_{[this](const FaultWatch::Fault& fault) { take_fault(fault); }};
  LookBack look_back_;
  WindowGate gate_;

  IdMap<std::uint64_t, const CallThread*>
      timed_;  // The threads that may be in a call that may turn out slow.
  const CallThread* last_timed_ = nullptr;
  std::map<CallKey, Trigger> unended_;  // Calls that have fired.
  std::multiset<Time> unended_from_;
  std::deque<Record> records_;

  Time now_ = kNoTime;
  Time first_time_ = kEndOfTime;
  Time lost_until_ = kNoTime;  // The newest that was dropped while it could still be wanted.
  std::optional<Time> last_fired_;
  std::uint64_t admitted_ = 0;
  TriggerCounts counts_;
  std::vector<std::string> warnings_;
  bool saw_flow_ = false;

  std::uint64_t signals_seen_ = signals_caught;
  bool is_recording_here_ = false;
  std::optional<ClockAnchor> anchor_;
  Time newest_read_ = kNoTime;
  SteadyTime flushed_;
  std::optional<SteadyTime> names_due_;
};

}  // namespace

std::unique_ptr<Sink> triggered(const TriggerOptions& options, const TriggerSetup& setup,
                                std::unique_ptr<Sink> next) {
  return std::make_unique<TriggerStage>(options, setup, std::move(next));
}

}  // namespace tracepipe
