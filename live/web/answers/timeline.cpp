#include "live/web/answers/timeline.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/printable.hpp"
#include "base/time_text.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostBars = 3000;
constexpr std::size_t kMostTriggers = 2000;

}  // namespace

void Timeline::begin() {
  stretches_.emplace_back();
  latest_ = nullptr;
}

void Timeline::anchor(const ClockAnchor& anchor) {
  const std::int64_t offset = anchor.signed_offset();
  // What follows a setting of the wall clock lies elsewhere, perhaps before all the rest.
  if (const Offset known = stretches_.back().offset;
      known &&
      std::chrono::abs(std::chrono::nanoseconds(offset - *known)) > kLeastClockSetting + anchor.error)
    begin();
  Stretch& stretch = stretches_.back();
  stretch.offset = offset;
  if (!stretch.first_offset) stretch.first_offset = stretch.offset;
}

Timeline::Bar& Timeline::find_bar(Time time) {
  // Each recording has bars of its own, however wide they are.
  while (bars_.size() >= kMostBars + (2 * stretches_.size())) widen();
  const Time from = time - (time % width_);
  const Bar empty{from, from + width_, stretches_.back().offset};
  return *(latest_ = &bars_.try_emplace({stretches_.size() - 1, from}, empty).first->second);
}

void Timeline::widen() {
  width_ *= 2;
  latest_ = nullptr;
  for (const auto& [key, bar] : std::exchange(bars_, {})) {
    const Time from = bar.from - (bar.from % width_);
    Bar& wider = bars_.try_emplace({key.first, from}, Bar{from, from + width_, bar.offset}).first->second;
    wider.samples += bar.samples;
    wider.gaps += bar.gaps;
  }
}

void Timeline::add_samples(Time from, Time to, std::uint64_t samples) {
  if (from == kNoTime || to <= from) return add_samples(from, samples);
  constexpr std::uint64_t kMostParts = 64;
  std::uint64_t parts = std::min((to - from) / width_, kMostParts) + 1;
  const Time stride = (to - from) / parts;
  for (Time time = from; parts != 0; --parts, time += stride) {
    const std::uint64_t part = samples / parts;
    add_samples(time, part);
    samples -= part;
  }
  add_samples(to, 0);
}

void Timeline::add_gap(Time time) {
  if (time == kNoTime) time = stretches_.back().last;
  if (time != kNoTime) ++bar_at(time).gaps;
}

void Timeline::add_trigger(const Trigger& trigger) {
  if (triggers_.size() == kMostTriggers) {
    triggers_.erase(triggers_.begin(), triggers_.begin() + (kMostTriggers / 4));
    triggers_left_out_ += kMostTriggers / 4;
  }
  triggers_.push_back({trigger, stretches_.size() - 1, stretches_.back().offset});
}

void Timeline::add(const Summary& summary) {
  const std::size_t first = steps_.size();
  std::map<Time, std::size_t> by_start;
  for (std::size_t index = 0; index < summary.steps.size(); ++index) {
    const StepTimes& step = summary.steps[index];
    const bool late = step.captured() == Time{};
    by_start.try_emplace(summary.on_wall_clock ? step.placed(step.start()) : step.start(), first + index);
    steps_.push_back({step.start(), late ? step.to : step.captured_to, step.wall_offset, 0,
                      index < summary.step_gaps.size() ? summary.step_gaps[index] : 0});
  }
  if (by_start.empty()) return;
  for (const Row& row : summary.profile.rows) {
    // A fleet's rows can start within a step, as it joins those of its hosts.
    auto step = by_start.upper_bound(summary.profile[row.key.context].time);
    if (step != by_start.begin()) --step;
    steps_[step->second].samples += row.measures[Measure::samples];
  }
}

// Steps that follow each other become one, up to the length that leaves few enough.
void Timeline::join_steps() {
  Time total{};
  for (const Bar& step : steps_) total += step.to - step.from;
  std::vector<Bar> joined;
  for (const Bar& step : steps_) {
    if (joined.empty() || step.from != joined.back().to ||
        step.to - joined.back().from > total / kMostBars * 2) {
      joined.push_back(step);
    } else {
      joined.back().to = step.to;
      joined.back().samples += step.samples;
      joined.back().gaps += step.gaps;
    }
  }
  steps_ = std::move(joined);
}

void Timeline::add_to(JsonList& answer) {
  join_steps();
  const bool on_wall = std::ranges::all_of(steps_, [](const Bar& step) { return step.offset.has_value(); }) &&
                       std::ranges::all_of(stretches_, [](const Stretch& each) {
                         return each.offset || each.first > each.last;
                       });
  const auto placed = [on_wall](Time time, Offset offset) {
    return format_seconds(StepTimes{.wall_offset = on_wall ? offset : std::nullopt}.placed(time));
  };
  const auto bar_json = [&](const Bar& bar) {
    return fmt::format("[{},{},{},{}]", placed(bar.from, bar.offset), placed(bar.to, bar.offset), bar.samples,
                       bar.gaps);
  };
  answer.add("wall", on_wall ? "true" : "false").add("steps", json_array(steps_, bar_json));
  answer.add("bars", json_array(bars_, [&](const auto& entry) {
               const Stretch& stretch = stretches_[entry.first.first];
               Bar bar = entry.second;
               bar.from = std::max(bar.from, stretch.first);
               bar.to = std::min(bar.to, stretch.last + Time{1});
               if (!bar.offset) bar.offset = stretch.first_offset;
               return bar_json(bar);
             }));
  JsonList sampled = JsonList::array();
  for (const Stretch& each : stretches_) {
    if (each.first <= each.last)
      sampled.add(
          fmt::format("[{},{}]", placed(each.first, each.first_offset), placed(each.last, each.offset)));
  }
  answer.add("sampled", sampled.text()).add("triggersLeftOut", std::to_string(triggers_left_out_));
  answer.add("triggers", json_array(triggers_, [&](const Marked& marked) {
               const Offset offset = marked.offset ? marked.offset : stretches_[marked.stretch].first_offset;
               const Trigger& trigger = marked.trigger;
               return fmt::format("[{},{},{},{}]", placed(trigger.start, offset),
                                  placed(trigger.from, offset), placed(trigger.to, offset),
                                  json_string(printable(describe_trigger(trigger))));
             }));
}

}  // namespace tracepipe
