#include "sinks/analysis/history/history_text.hpp"

#include <fmt/core.h>

#include "base/time_text.hpp"
#include "base/units.hpp"
#include "store/history/folder_writer.hpp"

namespace tracepipe {
namespace {

using Step = HistoryInput::Step;

// Steps in a row that have one length.
struct Stretch {
  const Step* first = nullptr;
  const Step* last = nullptr;
  std::uint64_t steps = 0;
  std::uint64_t bytes = 0;
  Time captured{};

  // How long `room` lasts at this stretch's rate.
  [[nodiscard]] std::chrono::nanoseconds filling(std::uint64_t room) const {
    constexpr double kLongest = 3e18;
    const double times = static_cast<double>(room) / static_cast<double>(bytes);
    return std::chrono::nanoseconds(
        static_cast<std::int64_t>(std::min(kLongest, times * static_cast<double>(captured.count()))));
  }
};

std::vector<Stretch> stretches_of(const std::vector<Step>& steps) {
  std::vector<Stretch> stretches;
  for (const Step& step : steps) {
    if (stretches.empty() || stretches.back().first->usual_length != step.usual_length)
      stretches.push_back({&step, &step});
    Stretch& stretch = stretches.back();
    stretch.bytes += step.bytes;
    if (step.times.captured() == Time{}) continue;
    stretch.last = &step;
    stretch.captured += step.times.captured();
    stretch.steps += (step.times.to - step.times.from - Time{1}) / std::max(step.usual_length, Time{1}) + 1;
  }
  return stretches;
}

std::string lifetime(const std::vector<Stretch>& stretches, std::uint64_t cap) {
  const history::Room room(std::max(cap, history::kLeastCap));
  const Stretch& newest = stretches.back();
  std::string text =
      fmt::format("at this rate the cap lasts {} at steps of {}",
                  format_duration(newest.filling(room.usable)), format_duration(newest.first->usual_length));
  const Stretch& oldest = stretches.front();
  if (oldest.first->usual_length < history::Room::kMergedSteps.back() || &oldest == &newest)
    return text + "; then old steps are merged, which makes it last much longer";
  return text + ", and " + format_duration(oldest.filling(room.usable - room.kept[0] - room.kept[1])) +
         " once they are merged";
}

}  // namespace

std::vector<std::pair<std::string, std::string>> describe(const HistoryInput& history) {
  constexpr std::size_t kMostPauses = 10;
  std::uint64_t bytes = 0;
  for (const history::SegmentFile& segment : history.segments()) bytes += segment.file.size();
  std::vector<std::pair<std::string, std::string>> lines;
  lines.emplace_back(
      "history",
      fmt::format("version {}, {} in {}{}", history::kVersion, format_size(bytes),
                  counted(history.segments().size(), "segment"),
                  history.opening().cap == 0 ? "" : ", of at most " + format_size(history.opening().cap)));
  const std::vector<Stretch> stretches = stretches_of(history.steps());
  for (const Stretch& stretch : stretches) {
    const StepTimes& first = stretch.first->times;
    const StepTimes& last = stretch.last->times;
    lines.emplace_back("covers",
                       fmt::format("{} to {}, in {} of {}", time_text(first, first.captured_from),
                                   time_text(last, last.captured_to), counted(stretch.steps, "step"),
                                   format_duration(stretch.first->usual_length)));
  }
  const std::vector pauses = pauses_between(history.steps());
  if (pauses.size() > kMostPauses)
    lines.emplace_back("no capture",
                       counted(pauses.size() - kMostPauses, "earlier stretch", "earlier stretches"));
  for (const auto& [from, to] : std::span(pauses).last(std::min(pauses.size(), kMostPauses)))
    lines.emplace_back("no capture", format_local_time(from, 0) + " to " + format_local_time(to, 0));
  if (!stretches.empty()) lines.emplace_back("lasts", lifetime(stretches, history.opening().cap));
  if (!history.samples_start().empty()) lines.emplace_back("samples from", history.samples_start());
  return lines;
}

}  // namespace tracepipe
