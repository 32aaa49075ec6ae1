#include "pipeline/reorder_window.hpp"

#include <algorithm>

namespace tracepipe {
namespace {

constexpr auto kLater = [](const auto& left, const auto& right) {
  return left.time != right.time ? left.time > right.time : left.arrival > right.arrival;
};

Time believed(Time time, Time ceiling) { return time <= ceiling ? time : kNoTime; }

template <class Visit>
Span with_items(const Batch& batch, ItemKind kind, Visit visit) {
  if (kind == ItemKind::run) return visit(batch.runs);
  if (kind == ItemKind::spe) return visit(batch.spe);
  if (kind == ItemKind::sample) return visit(batch.samples);
  if (kind == ItemKind::task) return visit(batch.tasks);
  return kind == ItemKind::gap ? visit(batch.gaps) : visit(batch.kept);
}

}  // namespace

void ReorderWindow::add(std::unique_ptr<Batch> batch, std::size_t memory, Time ceiling) {
  if (batch->spans.empty()) return;
  memory += batch->spans.size() * sizeof(Entry);
  memory_ += memory;
  const auto held = std::make_shared<Held>(Held{std::move(batch), memory, ceiling});
  const Batch& added = *held->batch;
  const bool has_trace = !added.runs.empty() || !added.spe.empty() || !added.kept.empty();
  std::shared_ptr<Lane> own_lane;
  for (const Span& span : added.spans) {
    // Trace from a per-thread ring can have no CPU, and still has an order.
    std::shared_ptr<Lane>& lane = span.lane == kNoCpu && !has_trace ? own_lane : lanes_[span.lane];
    if (!lane) lane = std::make_shared<Lane>();
    lane->push_back({held, span, arrivals_++});
    if (lane->size() == 1) push_head(lane);
  }
}

void ReorderWindow::push_head(std::shared_ptr<Lane> lane) {
  const Entry& first = lane->front();
  const Time time =
      believed(first.held->batch->time_of(first.span.kind, first.span.begin), first.held->ceiling);
  heads_.push_back({time, first.arrival, std::move(lane)});
  std::ranges::push_heap(heads_, kLater);
}

// The longest start of the entry that is due, and is all late or all in time.
template <class Item>
Span ReorderWindow::stretch_of(const std::vector<Item>& items, const Entry& entry, Time until) {
  constexpr bool kIsSample =
      std::is_same_v<Item, Run> || std::is_same_v<Item, SpeSample> || std::is_same_v<Item, Sample>;
  const Time ceiling = entry.held->ceiling;
  Time released = released_;
  const auto is_late = [&](Time time) { return kIsSample && time < released && time != kNoTime; };
  Span stretch = entry.span;
  stretch.late = is_late(believed(items[stretch.begin].time, ceiling));
  // Short enough that the sinks find in the cache what this loop has just looked at.
  constexpr std::uint32_t kLongestStretch = 256;
  const std::uint32_t end = std::min(entry.span.end, stretch.begin + kLongestStretch);
  for (stretch.end = stretch.begin; stretch.end != end; ++stretch.end) {
    const Time time = believed(items[stretch.end].time, ceiling);
    if (time > until || is_late(time) != stretch.late) break;
    if (kIsSample) released = std::max(released, time);
  }
  released_ = released;
  return stretch;
}

void ReorderWindow::release_one_stretch(Time until) {
  std::ranges::pop_heap(heads_, kLater);
  std::shared_ptr lane = std::move(heads_.back().lane);
  heads_.pop_back();
  if (!heads_.empty()) until = std::min(until, next_time());

  Entry& entry = lane->front();
  const Batch& batch = *entry.held->batch;
  const Span stretch =
      with_items(batch, entry.span.kind, [&](const auto& items) { return stretch_of(items, entry, until); });
  if (stretch.late) late_samples_ += batch.samples_in(stretch);
  output_(batch, stretch);

  entry.span.begin = stretch.end;
  if (entry.span.begin == entry.span.end) {
    if (entry.held.use_count() == 1) memory_ -= entry.held->memory;
    lane->pop_front();
  }
  if (!lane->empty()) push_head(std::move(lane));
}

void ReorderWindow::release(Time until) {
  // What is late already has nothing to wait for.
  until = std::max(until, released_);
  while (!empty() && next_time() <= until) release_one_stretch(until);
}

void ReorderWindow::shrink_to(std::size_t memory) {
  while (!empty() && memory_ > memory) release_one_stretch(kEndOfTime);
}

void ReorderWindow::restart() {
  release(kEndOfTime);
  released_ = kNoTime;
}

}  // namespace tracepipe
