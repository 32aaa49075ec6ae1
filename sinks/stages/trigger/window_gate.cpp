#include "sinks/stages/trigger/window_gate.hpp"

#include <algorithm>

namespace tracepipe {
namespace {

// Past windows are remembered for trace that comes late.
constexpr std::size_t kPastWindows = 1024;

bool overlaps_any(std::span<const Interval> intervals, Interval times) {
  return std::ranges::any_of(intervals, [&](Interval each) { return each.overlaps(times); });
}

bool is_claimed(const WindowGate::Claims& claims, Interval times) {
  return times.to >= claims.horizon || overlaps_any(claims.others, times);
}

void include(Interval& all, Interval more) {
  all = {std::min(all.from, more.from), std::max(all.to, more.to)};
}

}  // namespace

void WindowGate::add(const Origin& origin, Trigger trigger) {
  Interval window{trigger.from, trigger.to};
  records_.emplace_back(origin, std::move(trigger));
  for (auto after = windows_.upper_bound(window.to); after != windows_.begin();) {
    const auto other = std::prev(after);
    if (other->second < window.from) break;
    include(window, {other->first, other->second});
    windows_.erase(other);
  }
  windows_.emplace(window.from, window.to);
  while (windows_.size() > kPastWindows && windows_.begin()->second < last_passed_)
    windows_.erase(windows_.begin());
}

void WindowGate::pass_records(Time before) {
  DerivedBatch made;
  for (; !records_.empty() && records_.front().second.start < before; records_.pop_front()) {
    auto& [origin, trigger] = records_.front();
    made.batch.tasks.push_back({.time = last_passed_,
                                .origin = made.index_of(origin),
                                .kind = TaskEvent::Kind::trigger,
                                .trigger = std::make_shared<const Trigger>(std::move(trigger))});
  }
  if (!made.batch.tasks.empty())
    next_.consume(made.batch, made.close({}, ItemKind::task, made.batch.tasks.size()));
}

bool WindowGate::in_window(Interval times) const {
  if (times.to >= open_from_) return true;
  const auto after = windows_.upper_bound(times.to);
  return after != windows_.begin() && std::prev(after)->second >= times.from;
}

std::optional<Time> WindowGate::waiting_window() const {
  if (waiting_from_ == kEndOfTime) return std::nullopt;
  const auto next = windows_.upper_bound(waiting_from_);
  if (next != windows_.end()) return next->second;
  return open_from_ == kEndOfTime ? std::nullopt : std::optional(open_from_);
}

void WindowGate::release(const Claims& claims) {
  while (!look_back_.empty() && release_oldest(claims, nullptr)) {
  }
  std::ignore = look_back_.drop_later(claims.horizon, SIZE_MAX, [&](Interval times) {
    return !in_window(times) && !is_claimed(claims, times);
  });
}

Interval WindowGate::shed(const Claims& claims) {
  Interval lost;
  while (look_back_.is_over_budget()) {
    Interval later;
    if (overlaps_any(claims.others, look_back_.oldest_times())) {
      later = look_back_.drop_later(kEndOfTime, 1, [&](Interval times) {
        return !in_window(times) && !overlaps_any(claims.others, times);
      });
    }
    if (later.from > later.to) release_oldest(claims, &lost);
    include(lost, later);
  }
  release(claims);
  return lost;
}

Interval WindowGate::force(const Claims& claims) {
  Interval lost;
  while (!look_back_.empty() && waiting_window()) {
    release_oldest(claims, &lost);
    release(claims);
  }
  return lost;
}

bool WindowGate::release_oldest(const Claims& claims, Interval* lost) {
  const Interval times = look_back_.oldest_times();
  if (taken_ == 0 && look_back_.oldest_follows_hole()) note_hole();
  if (taken_ == 0 && !in_window(times)) {
    if (is_claimed(claims, times)) {
      waiting_from_ = times.from;
      if (lost == nullptr) return false;
      include(*lost, times);
    }
    note_hole();
  } else {
    for (const std::span items = look_back_.oldest_items(); taken_ != items.size(); ++taken_) {
      const LookBack::Item& item = items[taken_];
      const Interval instant{item.time, item.time};
      const bool passes = in_window(instant);
      if (!passes && is_claimed(claims, instant)) {
        waiting_from_ = item.time;
        pass_pending();
        if (lost == nullptr) return false;
        include(*lost, instant);
      }
      take(item, passes);
    }
    pass_pending();
  }
  look_back_.drop_oldest();
  taken_ = 0;
  waiting_from_ = kEndOfTime;
  return true;
}

void WindowGate::take(const LookBack::Item& item, bool passes) {
  Batch& batch = *item.batch;
  const Span& span = item.span;
  if (passes && !span.late) last_passed_ = std::max(last_passed_, item.time);
  if (span.kind != ItemKind::run) {
    replay_.consume(batch, span);
    if (passes && !item.snapshot) pass(batch, span);
    // What follows a gap that is left out must not seem to join what came before it.
    if (!passes && span.kind == ItemKind::gap) introduced_.clear();
    return;
  }
  Run& run = batch.runs[span.begin];
  const CallThread& thread = replay_.enter(batch, run, span.late);
  if (passes) {
    if (introduced_.insert(thread.serial).second) {
      pass_pending();
      DerivedBatch made;
      add_stack_item(made, thread.origin, run.time, *thread.stack);
      next_.consume(made.batch, made.close(span, ItemKind::task, 1));
    }
    if (begun_.insert(thread.origin.cpu).second) run.begins = true;
    pass(batch, span);
  } else {
    introduced_.erase(thread.serial);
    begun_.erase(thread.origin.cpu);
  }
  replay_.follow(batch, run);
}

void WindowGate::pass(const Batch& batch, const Span& span) {
  if (!pending_.empty() && pending_.back().batch == &batch) {
    Span& last = pending_.back().span;
    if (last.kind == span.kind && last.end == span.begin && last.lane == span.lane &&
        last.late == span.late) {
      last.end = span.end;
      return;
    }
  }
  pending_.push_back({&batch, span});
}

void WindowGate::pass_pending() {
  if (!pending_.empty()) next_.consume_each(pending_);
  pending_.clear();
}

void WindowGate::note_hole() {
  replay_.clear();
  begun_.clear();
}

void WindowGate::reset() {
  replay_.clear();
  begun_.clear();
  windows_.clear();
  open_from_ = waiting_from_ = kEndOfTime;
  last_passed_ = kNoTime;
}

}  // namespace tracepipe
