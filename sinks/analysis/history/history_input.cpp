#include "sinks/analysis/history/history_input.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "sinks/analysis/history/step_coding.hpp"
#include "sinks/analysis/phrases.hpp"
#include "store/ring/ring_folder.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using Form = tpz::TimeSelection::Form;

// The frames that a ring has deleted can reach this far past the first that it still has.
constexpr Time kMostDisorder = 10s;

// A ring beside a history that was only just begun has an empty folder for it.
bool is_history(const std::string& path) {
  std::error_code error;
  return !history::list_segments(path).current.empty() ||
         (std::filesystem::canonical(path, error).filename() == "history" &&
          std::filesystem::is_empty(path, error) && !tpz::list_segments(path + "/..").empty());
}

tpz::FrameHeader as_frame(const StepTimes& step) {
  return {.stream = step.stream,
          .sequence = 1,
          .times = {step.captured_from, minus(step.captured_to, Time{1})},
          .wall_offset = step.wall_offset};
}

bool is_dated(const HistoryInput::Step& step) { return step.times.wall_offset.has_value(); }

StepTimes captured_within(StepTimes times, tpz::TimeRange wanted) {
  times.captured_from = std::clamp(wanted.from, times.captured_from, times.captured_to);
  times.captured_to = std::clamp(wanted.to + Time{1}, times.captured_from, times.captured_to);
  return times;
}

// What the grouping asks for, and these summaries do not have.
void note_what_is_lacking(Summary& summary) {
  const Profile& profile = summary.profile;
  const Grouping& grouping = profile.grouping;
  bool etm = false;
  bool etm_stacks = false;
  bool branch_stacks = false;
  for (const auto& [key, counts] : profile.rows) {
    const Event::Kind kind = profile[key.event].kind;
    etm = etm || kind == Event::Kind::etm;
    etm_stacks = etm_stacks || (kind == Event::Kind::etm && key.callers != kEmptyStack);
    branch_stacks = branch_stacks || (kind == Event::Kind::pmu && counts[Measure::branches] != 0);
  }
  if (etm && !etm_stacks && grouping.stack_depth != 0 && grouping.etm_stacks)
    summary.notes.emplace_back("Stacks", "summaries of ETM have call stacks only if stored with --itrace=g");
  if (branch_stacks && grouping.edges)
    summary.notes.emplace_back("Edges", "summaries have no edges, so only samples give any");
  const auto is_longer = [&](const StepTimes& step) { return step.to - step.from > grouping.time_quantum; };
  if (grouping.time_quantum != Time{} && std::ranges::any_of(summary.steps, is_longer))
    summary.notes.emplace_back("Steps", "each step counts at the time of its start");
}

}  // namespace

bool HistoryInput::is_at(const std::string& path) {
  return is_history(path) || !history::list_segments(history::folder_in_ring(path)).current.empty();
}

HistoryInput::HistoryInput(const std::string& path, const std::string& time) : selection_(time) {
  const bool alone = is_history(path);
  // The ring is looked at first. Steps that close meanwhile then only add to what is known.
  if (!alone || ::access((path + "/..").c_str(), R_OK) == 0)
    ring_ = tpz::extent_of_ring(alone ? path + "/.." : path);
  has_ring_ = !alone && ring_.first;
  segments_ = history::open_segments(alone ? path : history::folder_in_ring(path));
  find_steps();
  choose_steps();
}

void HistoryInput::note_damage(const history::SegmentFile& file, const history::SegmentReader& reader) {
  if (reader.damage() == nullptr) return;
  const std::string start = file.path + " is damaged: ";
  if (std::ranges::none_of(damage_, [&](const std::string& known) { return known.starts_with(start); }))
    damage_.push_back(start + reader.damage() +
                      ". Its steps from there on are lost; the other segments are not affected");
}

void HistoryInput::find_steps() {
  for (const history::SegmentFile& file : segments_) {
    const std::unique_ptr reader = file.read();
    for (const history::SegmentReader::Step& step : reader->steps())
      steps_.push_back({step.times, reader->opening().step, step.bytes, false, reader->opening().triggered});
    steps_in_segment_.push_back(reader->steps().size());
    if (!reader->steps().empty()) opening_ = reader->opening();
    note_damage(file, *reader);
    if (reader->is_cut_off() && file.file.unchanged())
      warnings_.push_back(file.path + " ends within a step, which is left out");
  }
}

tpz::TimeRange HistoryInput::wanted_of(const StepTimes& step) const {
  tpz::TimeRange wanted = selection_.wanted_of(as_frame(step));
  // FROM,TO includes its end, but nobody who gives 03:12,03:17 means the step that starts at 03:17.
  if (wanted.from < wanted.to && wanted.to == step.from) wanted.to -= Time{1};
  return {std::max(wanted.from, step.from), std::min(wanted.to, step.to - Time{1})};
}

bool HistoryInput::is_in_ring(const StepTimes& step) const {
  if (!has_ring_ || step.stream < ring_.first->stream) return false;
  if (step.stream > ring_.first->stream || ring_.has_start) return true;
  const Time start = ring_.deleted_until;
  // A range that starts within the ring needs no step. A whole step is exact, so it is taken when in doubt.
  const Time from = selection_.wanted_of(as_frame(step)).from;
  return (from > step.from && from > start) || step.from > plus(start, kMostDisorder);
}

void HistoryInput::choose_steps() {
  if (selection_.form() == Form::last) {
    for (const Step& step : steps_) {
      if (!has_ring_ && step.times.captured() != Time{}) selection_.survey(as_frame(step.times));
    }
    if (has_ring_) {
      for (const tpz::FrameHeader& header : ring_.last) selection_.survey(header);
    }
  }
  const bool dated = std::ranges::any_of(steps_, is_dated);
  if (selection_.form() == Form::wall_clock && !dated && !steps_.empty() && !has_ring_) {
    throw Error(ExitStatus::bad_usage,
                "--time: this history does not know the wall clock; give perf's seconds, as in --time "
                "812+5m, or last:5m");
  }

  // A step of late samples can be longer or shorter than the one that it adds to. So every step is taken
  // that starts before the point from which the ring's samples are.
  if (has_ring_) summarised_.stream = ring_.first->stream;
  for (bool grew = true; std::exchange(grew, false);) {
    for (Step& step : steps_) {
      const StepTimes& times = step.times;
      const bool at_ring_start = has_ring_ && times.stream == summarised_.stream;
      if (step.chosen || wanted_of(times).empty()) continue;
      if (step.triggered && has_ring_) summarised_.whole_streams.insert(times.stream);
      step.chosen = step.triggered || !is_in_ring(times) || (at_ring_start && times.from < summarised_.until);
      if (!step.chosen || !at_ring_start || times.to <= summarised_.until) continue;
      summarised_.until = times.to;
      grew = true;
    }
  }
}

std::size_t HistoryInput::chosen_steps() const {
  return static_cast<std::size_t>(std::ranges::count_if(steps_, &Step::chosen));
}

std::vector<StepTimes> HistoryInput::sampled_steps() const {
  std::vector<StepTimes> sampled;
  for (const Step& step : steps_) {
    if (const tpz::TimeRange wanted = wanted_of(step.times); !step.chosen && !wanted.empty())
      sampled.push_back(captured_within(step.times, wanted));
  }
  return sampled;
}

std::string HistoryInput::samples_start() const {
  return ring_.first ? time_text({.wall_offset = ring_.first->wall_offset}, ring_.first->times.from) : "";
}

Summary HistoryInput::sum(const Grouping& grouping, const Filter& filter) {
  Summary summary{.in_ring = sampled_steps(),
                  .has_ring = has_ring_,
                  .on_wall_clock = !steps_.empty() && std::ranges::all_of(steps_, is_dated)};
  ProfileBuilder builder(grouping);
  unsigned latency_bits = kAllLatencyBits;
  std::uint64_t doubtful = 0;
  std::span<const Step> rest = steps_;
  for (std::size_t segment = 0; segment < segments_.size(); ++segment) {
    const std::span<const Step> steps = rest.first(steps_in_segment_[segment]);
    rest = rest.subspan(steps.size());
    if (std::ranges::none_of(steps, &Step::chosen)) continue;
    const std::unique_ptr reader = segments_[segment].read();
    StepSum sum(reader->names(), reader->opening().host, filter);
    for (std::size_t index = 0; index < steps.size(); ++index) {
      const history::Counts* counts = steps[index].chosen ? reader->counts_of(index) : nullptr;
      if (counts == nullptr) continue;
      StepTimes times = steps[index].times;
      // Nothing happened in it, so it need not be taken whole.
      if (counts->keys.empty() && counts->gaps.empty()) times = captured_within(times, wanted_of(times));
      if (summary.steps.empty() || summary.steps.back().stream != times.stream)
        summary.hosts.push_back(reader->opening().host);
      summary.steps.push_back(times);
      std::uint64_t& gaps = summary.step_gaps.emplace_back();
      for (const history::Counts::Share& share : counts->gaps) gaps += share.count;
      if (!counts->keys.empty()) {
        builder.note_time(times.captured_from);
        builder.note_time(times.captured_to);
      }
      sum.add(*counts);
      if (grouping.time_quantum == Time{}) continue;
      const Time start = grouping.time_quantum == kEachStep ? times.start() : times.from;
      summary.samples += sum.move_to(builder, summary.on_wall_clock ? times.placed(start) : start);
    }
    summary.samples += sum.move_to(builder, kNoTime);
    summary.lost_records += sum.take_lost_records();
    summary.lost_samples += sum.take_lost_samples();
    doubtful += sum.take_doubtful_samples();
    latency_bits = std::min<unsigned>(latency_bits, sum.take_latency_bits());
    note_damage(segments_[segment], *reader);
  }
  builder.note_gaps(GapCause::damaged_frame, damage_.size());
  summary.profile = builder.take();
  summary.continued = summarised_.until != kNoTime;
  add_notes(summary, latency_bits);
  note_what_is_lacking(summary);
  if (doubtful != 0) summary.notes.emplace_back("Left out", rare_rows_note(doubtful));
  return summary;
}

void HistoryInput::add_notes(Summary& summary, unsigned latency_bits) const {
  const auto note = [&summary](std::string_view label, std::string text) {
    summary.notes.emplace_back(label, std::move(text));
  };
  if (summary.steps.empty()) {
    note("Source", has_ring_ ? "samples alone" : "summaries, which hold nothing of that time");
  } else {
    std::set<Time> lengths;
    for (const Step& step : steps_) {
      if (step.chosen) lengths.insert(step.usual_length);
    }
    std::vector<std::string> names;
    names.reserve(lengths.size());
    for (const Time length : lengths) names.push_back(format_duration(length));
    const StepTimes& first = summary.steps.front();
    const StepTimes& last = *std::ranges::max_element(
        summary.steps, {}, [](const StepTimes& step) { return std::pair(step.stream, step.captured_to); });
    const std::string range =
        time_text(first, first.captured_from) + " to " + time_text(last, last.captured_to);
    const bool samples_follow =
        has_ring_ && std::ranges::any_of(ring_.last, [&](const tpz::FrameHeader& header) {
          return !summarised_.whole_streams.contains(header.stream) &&
                 selection_.wanted_of(header).to >=
                     std::max(header.stream == summarised_.stream ? summarised_.until : Time{}, Time{1}) &&
                 !selection_.wanted_of(header).empty();
        });
    note("Source", fmt::format("summaries from {}, in steps of {}{}", range, listed(names, "and"),
                               samples_follow ? "; samples after that" : ""));

    const auto sticks_out = [&](const StepTimes& step) {
      const tpz::TimeRange wanted = wanted_of(step);
      return step.captured() != Time{} &&
             (wanted.from > step.captured_from || wanted.to + Time{1} < step.captured_to);
    };
    if (std::ranges::any_of(summary.steps, sticks_out))
      note("Widened", "the range of --time was widened to whole steps");
    if (samples_follow && summary.continued && summarised_.until < ring_.first->times.from) {
      note("Missing", fmt::format("{} to {}, which the ring no longer holds and no finished step does",
                                  time_text(last, summarised_.until), samples_start()));
    }
  }

  // Placed on the wall clock itself, the selection says which part of that is wanted.
  const tpz::TimeRange on_wall =
      selection_.form() == Form::wall_clock ? selection_.wanted_of({.wall_offset = 0}) : tpz::TimeRange{};
  std::vector<Step> around = steps_;
  if (on_wall.empty()) std::erase_if(around, [](const Step& step) { return !step.chosen; });
  std::vector pauses = pauses_between(around);
  std::erase_if(pauses, [&](const auto& pause) {
    return !on_wall.empty() && !on_wall.overlaps({Time(pause.first.time_since_epoch()),
                                                  Time(pause.second.time_since_epoch()) - Time{1}});
  });
  if (!pauses.empty()) note("Missing", pauses_note(pauses));
  if (latency_bits < kAllLatencyBits) note("Latency", latency_note(latency_bits));
}

std::vector<std::pair<WallTime, WallTime>> pauses_between(std::span<const HistoryInput::Step> steps) {
  std::vector<StepTimes> times(steps.size());
  std::ranges::transform(steps, times.begin(), &HistoryInput::Step::times);
  return pauses_between(times);
}

}  // namespace tracepipe
