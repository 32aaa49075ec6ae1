#include "sinks/analysis/history/history_output.hpp"

#include <fmt/core.h>

#include <map>

#include "sinks/analysis/history/step_coding.hpp"
#include "store/history/folder_writer.hpp"

namespace tracepipe {
namespace {

using history::SegmentReader;

// The steps that become one, by segment.
struct Group {
  StepTimes times;
  std::vector<std::vector<std::size_t>> steps;
};

void widen(StepTimes& sum, const StepTimes& step) {
  sum.from = std::min(sum.from, step.from);
  sum.to = std::max(sum.to, step.to);
  if (step.captured() == Time{}) return;
  const bool first = sum.captured() == Time{};
  sum.captured_from = first ? step.captured_from : std::min(sum.captured_from, step.captured_from);
  sum.captured_to = first ? step.captured_to : std::max(sum.captured_to, step.captured_to);
}

// Steps stay apart if they are of different runs, or the wall clock was set between them, or one is a quiet
// stretch that is longer than the rest will be.
std::vector<Group> groups_of(std::span<SegmentReader* const> segments, Time length) {
  constexpr std::int64_t kSameClock = 10'000'000'000;
  std::vector<Group> groups;
  std::map<std::tuple<std::uint32_t, std::optional<std::int64_t>, Time, Time>, std::size_t> places;
  for (std::size_t segment = 0; segment < segments.size(); ++segment) {
    for (std::size_t step = 0; const SegmentReader::Step& each : segments[segment]->steps()) {
      const StepTimes& times = each.times;
      const auto period = [&](Time time) { return times.placed(time) / length * length; };
      const Time last = each.counts.empty() ? times.to - Time{1} : times.from;
      const auto clock = times.wall_offset ? std::optional(*times.wall_offset / kSameClock) : std::nullopt;
      const auto [place, added] =
          places.try_emplace({times.stream, clock, period(times.from), period(last)}, groups.size());
      if (added) groups.push_back({times, std::vector<std::vector<std::size_t>>(segments.size())});
      widen(groups[place->second].times, times);
      groups[place->second].steps[segment].push_back(step++);
    }
  }
  return groups;
}

std::optional<std::string> merge_segments(std::span<SegmentReader* const> segments, Time length,
                                          std::size_t most_rows) {
  history::Opening opening = segments.back()->opening();
  opening.step = length;
  history::SegmentWriter writer(opening);
  std::string bytes;
  const std::vector<Group> groups = groups_of(segments, length);
  for (const Group& group : groups) {
    ProfileBuilder builder(kStepGrouping);
    StepSummary step{.times = group.times};
    for (std::size_t index = 0; index < segments.size(); ++index) {
      SegmentReader& segment = *segments[index];
      StepSum sum(segment.names(), "");
      for (const std::size_t each : group.steps[index]) {
        if (const history::Counts* counts = segment.counts_of(each)) sum.add(*counts);
      }
      sum.move_to(builder, kNoTime);
      step.lost_records += sum.take_lost_records();
      step.lost_samples += sum.take_lost_samples();
      step.latency_bits = std::min(step.latency_bits, sum.take_latency_bits());
      if (&group == &groups.back() && segment.damage() != nullptr)
        builder.note_gaps(GapCause::damaged_frame, 1);
    }
    step.profile = builder.take();
    const std::optional spelled = spell(bounded(std::move(step), most_rows), writer);
    if (!spelled) return std::nullopt;
    bytes += *spelled;
  }
  return bytes;
}

class HistoryOutput final : public StepOutput {
 public:
  HistoryOutput(std::string folder, std::uint64_t cap, std::function<std::uint32_t()> stream, bool triggered)
      : folder_(std::move(folder)), cap_(cap), stream_(std::move(stream)), triggered_(triggered) {}

  std::uint32_t begin(const history::Opening& opening) override {
    if (!writer_) writer_.emplace(folder_, cap_, merge_segments);
    opening_ = opening;
    opening_.triggered = triggered_;
    writer_->begin(opening_);
    return stream_();
  }

  void write(const StepSummary& step) override {
    if (writer_->was_deleted()) writer_.emplace(folder_, cap_, merge_segments).begin(opening_);
    const auto spell_in = [&step](history::SegmentWriter& segment, std::size_t most_rows) {
      return spell(bounded(step, most_rows), segment);
    };
    disk_was_full_ = !writer_->append(step.times, spell_in) || disk_was_full_;
  }

  void flush() override {
    if (writer_) writer_->sync();
  }

  void describe(std::vector<std::string>& warnings) const override {
    if (disk_was_full_)
      warnings.push_back(
          fmt::format("the disk is full, so steps are missing from {}; free some space", folder_));
  }

 private:
  std::string folder_;
  std::uint64_t cap_;
  std::function<std::uint32_t()> stream_;
  bool triggered_;
  std::optional<history::FolderWriter> writer_;
  history::Opening opening_;
  bool disk_was_full_ = false;
};

}  // namespace

std::unique_ptr<StepOutput> make_history_output(std::string folder, std::uint64_t cap,
                                                std::function<std::uint32_t()> stream, bool triggered) {
  return std::make_unique<HistoryOutput>(std::move(folder), cap, std::move(stream), triggered);
}

}  // namespace tracepipe
