#include "pipeline/reorder_window.hpp"

#include <algorithm>

namespace tracepipe {
namespace {

Time believed(Time time, Time ceiling) { return time <= ceiling ? time : kNoTime; }

template <class Visit>
Time with_items(const Batch& batch, ItemKind kind, Visit visit) {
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
  const LaneId own_lane = --last_own_lane_;
  for (const Span& span : added.spans) {
    // Trace from a per-thread ring can have no CPU, and still has an order.
    auto& lane = *lanes_.try_emplace(span.lane == kNoCpu && !has_trace ? own_lane : raw(span.lane)).first;
    lane.second.push_back({held, span, arrivals_++});
    if (lane.second.size() > 1) continue;
    heads_.push_back(head_of(lane));
    std::ranges::push_heap(heads_, [](const Head& left, const Head& right) { return right.precedes(left); });
  }
}

ReorderWindow::Head ReorderWindow::head_of(Lanes::value_type& lane) {
  const Entry& first = lane.second.front();
  return {believed(first.held->batch->time_of(first.span.kind, first.span.begin), first.held->ceiling),
          first.arrival, &lane};
}

// One pass down the heap, where popping and pushing would take two. With SPE this runs for each record.
void ReorderWindow::replace_first_head(Head head) {
  std::size_t place = 0;
  for (std::size_t child = 1; child < heads_.size(); child = (2 * place) + 1) {
    const std::size_t sibling = std::min(child + 1, heads_.size() - 1);
    child += static_cast<std::size_t>(heads_[sibling].precedes(heads_[child]));
    if (!heads_[child].precedes(head)) break;
    heads_[place] = heads_[child];
    place = child;
  }
  heads_[place] = head;
}

// Releases the longest start of the entry that is due, and is all late or all in time.
// Returns the time of the item after it, if the entry has one.
template <class Item>
Time ReorderWindow::release_from(const std::vector<Item>& items, Entry& entry, Time until) {
  constexpr bool kIsSample =
      std::is_same_v<Item, Run> || std::is_same_v<Item, SpeSample> || std::is_same_v<Item, Sample>;
  // Short enough that the sinks find in the cache what this has just looked at.
  constexpr std::uint32_t kLongestStretch = 128;
  const Time ceiling = entry.held->ceiling;
  Time released = released_;
  const auto is_late = [&](Time time) { return kIsSample && time < released && time != kNoTime; };
  Span stretch = entry.span;
  Time time = believed(items[stretch.begin].time, ceiling);
  stretch.late = is_late(time);
  stretch.end = stretch.begin;
  do {
    if (kIsSample) released = std::max(released, time);
    if (++stretch.end == entry.span.end) break;
    time = believed(items[stretch.end].time, ceiling);
  } while (time <= until && is_late(time) == stretch.late && stretch.end - stretch.begin < kLongestStretch);
  released_ = released;
  entry.span.begin = stretch.end;

  // The hardware cannot prefetch for hundreds of lanes that take turns.
  if (stretch.end + 2 < items.size()) {
    __builtin_prefetch(&items[stretch.end + 1]);
    __builtin_prefetch(&items[stretch.end + 2]);
    __builtin_prefetch(reinterpret_cast<const char*>(&items[stretch.end + 2]) - (sizeof(Item) / 2));
  }
  if (stretch.late) late_samples_ += entry.held->batch->samples_in(stretch);
  output_(*entry.held->batch, stretch);
  return time;
}

void ReorderWindow::release_one_stretch(Time until) {
  for (std::size_t runner_up = 1; runner_up <= 2 && runner_up < heads_.size(); ++runner_up) {
    until = std::min(until, heads_[runner_up].time);
  }
  Head head = heads_.front();
  auto& [id, lane] = *head.lane;
  Entry& entry = lane.front();
  head.time = with_items(*entry.held->batch, entry.span.kind,
                         [&](const auto& items) { return release_from(items, entry, until); });
  if (entry.span.begin != entry.span.end) return replace_first_head(head);

  if (entry.held.use_count() == 1) memory_ -= entry.held->memory;
  lane.pop_front();
  if (!lane.empty()) return replace_first_head(head_of(*head.lane));
  if (id < raw(kNoCpu)) lanes_.erase(LaneId{id});
  head = heads_.back();
  heads_.pop_back();
  if (!heads_.empty()) replace_first_head(head);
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
