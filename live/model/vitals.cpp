#include "live/model/vitals.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/printable.hpp"
#include "base/units.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr auto kSilenceWorthTelling = 2s;
constexpr std::size_t kReadings = 3;

std::string whole_seconds(std::chrono::nanoseconds duration) {
  return format_duration(std::chrono::floor<std::chrono::seconds>(duration));
}

Fact loss_in(const Counters& counters) {
  std::string text;
  if (const std::uint64_t gaps = counters.total_gaps(); gaps != 0) {
    const auto* commonest = std::ranges::max_element(counters.gaps);
    text = fmt::format("{} gap{} ({}{})", format_roughly(gaps), gaps == 1 ? "" : "s",
                       *commonest == gaps ? "" : "most often ",
                       name_of(static_cast<GapCause>(commonest - counters.gaps.begin())));
  }
  const auto append = [&](const std::string& part) { text += (text.empty() ? "" : ", ") + part; };
  if (counters.lost_records != 0) append(format_roughly(counters.lost_records) + " records");
  if (counters.lost_samples != 0) append(format_roughly(counters.lost_samples) + " samples");
  if (counters.dropped_bytes != 0) append(format_size(counters.dropped_bytes) + " dropped");
  return {"loss", text.empty() ? "none" : text, !text.empty()};
}

}  // namespace

void Vitals::add(const Update& update) {
  status_ = update.status;
  recording_ = update.recording;
  ended_ = update.last;
  if (!started_) {
    started_ = update.at;
    readings_.push_back({.at = update.at});
  }
  if (!update.profile->rows.empty()) newest_sample_ = update.at;

  failure_ = update.failure;
  now_ = {update.at, status_.counters.input_bytes, status_.counters.samples};
  if (now_.at - readings_.back().at >= 950ms) readings_.push_back(now_);
  if (readings_.size() > kReadings) readings_.pop_front();
  add_seconds(update);
}

void Vitals::add_seconds(const Update& update) {
  Seconds news = update.seconds;
  const bool has_times = !news.all().empty();
  if (update.new_clock || (has_times && !timed_)) seconds_ = {};
  timed_ = has_times || (timed_ && !update.new_clock);
  if (!timed_) news.at(Time(update.at - *started_)).measures.counts = update.profile->total().counts;
  if (news.all().empty()) return;
  news.spread_input(now_.input_bytes - std::min(now_.input_bytes, placed_bytes_));
  placed_bytes_ = now_.input_bytes;
  seconds_.add(news);
}

std::string Vitals::source() const {
  std::string text = "perf";
  if (recording_.trace == TraceKind::etm) text = "ETM";
  if (recording_.trace == TraceKind::spe) text = "SPE";
  return recording_.host.empty() ? text : fmt::format("{} on {}", text, printable(recording_.host));
}

std::string Vitals::describe(Scope scope) const {
  if (scope == Scope::whole) return "whole capture";
  const std::string length = format_duration(kRecent);
  if (!newest_sample_ || now_.at - *newest_sample_ < kSilenceWorthTelling) return "last " + length;
  return fmt::format("{} up to {} ago", length, whole_seconds(now_.at - *newest_sample_));
}

std::vector<Fact> Vitals::facts() const {
  const Counters& counters = status_.counters;
  std::vector<Fact> facts;
  if (ended_ || readings_.empty()) {
    facts = {{"input", format_size(counters.input_bytes)}, {"samples", format_count(counters.samples)}};
  } else {
    const Reading& before = readings_.front();
    const double seconds = std::max(std::chrono::duration<double>(now_.at - before.at).count(), 0.25);
    const auto rate = [&](std::uint64_t Reading::* count) {
      return static_cast<std::uint64_t>(
          static_cast<double>(now_.*count - std::min(now_.*count, before.*count)) / seconds);
    };
    facts = {{"input", format_size(rate(&Reading::input_bytes)) + "/s"},
             {"samples", format_roughly(rate(&Reading::samples)) + "/s"},
             {"lag", format_duration(std::chrono::duration_cast<std::chrono::nanoseconds>(
                         std::min<Time>(status_.lag, std::chrono::hours(24 * 365))))},
             {"memory", format_size(status_.memory_bytes)}};
  }
  facts.push_back({"stored", counters.stored_bytes == 0 ? "nothing" : format_size(counters.stored_bytes)});
  if (status_.ring_bytes != 0) {
    facts.push_back({"ring", format_size(status_.ring_bytes)});
    if (status_.ring_holds) facts.back().value += ", holds " + format_duration(*status_.ring_holds);
  }
  if (!recording_.filter.empty()) facts.push_back({"filter", printable(recording_.filter)});
  facts.push_back(failure_.empty() || loss_in(counters).alarming
                      ? loss_in(counters)
                      : Fact{"loss", "all after the failure", true});
  if (counters.deferred_bytes != 0)
    facts.push_back({"undecoded", format_size(counters.deferred_bytes), true});
  if (!ended_ && !status_.quiet_cpus.empty())
    facts.push_back({"quiet CPUs", format_cpus(status_.quiet_cpus), true});
  return facts;
}

std::optional<std::string> Vitals::why_silent() const {
  if (ended_ || status_.input_ended || !started_) return std::nullopt;
  if (status_.counters.input_bytes == 0 && !newest_sample_) {
    if (now_.at - *started_ < kSilenceWorthTelling) return std::nullopt;
    return "Nothing has come in yet. Is perf running, with `-o -` so that it writes to the pipe?";
  }
  if (status_.silent_for < kSilenceWorthTelling) return std::nullopt;
  const bool traced = recording_.trace == TraceKind::etm || recording_.trace == TraceKind::spe;
  return fmt::format(
      "perf has been silent for {}: it holds data until a buffer is half full. {}",
      whole_seconds(status_.silent_for),
      traced ? "Give it a smaller one (-m,64), or let tracepipe ask: add --control fifo:FIFO to perf and "
               "--control FIFO to tracepipe."
             : "Add --no-buffering to perf, or let tracepipe ask: add --control fifo:FIFO to perf and "
               "--control FIFO to tracepipe.");
}

std::optional<std::string> Vitals::why_uncounted() const {
  const Counters& counters = status_.counters;
  if (counters.deferred_bytes != 0) {
    return "Trace is being stored undecoded, by --defer or --on-overload defer, and is not counted live. It "
           "is "
           "decoded when the stored output is read.";
  }
  if (newest_sample_ || counters.samples == 0 || recording_.filter.empty()) return std::nullopt;
  const bool by_cpu = (" " + recording_.filter).find(" cpu=") != std::string::npos;
  return fmt::format(
      "The filter {} has kept none of the samples.{}", printable(recording_.filter),
      by_cpu ? " Ordinary samples name their CPU only if perf has -a, -C or --sample-cpu." : "");
}

std::vector<std::string> Vitals::notices() const {
  std::vector<std::string> notices;
  if (!failure_.empty()) notices.push_back("The capture failed: " + printable(failure_));
  if (auto reason = why_uncounted()) notices.push_back(std::move(*reason));
  if (auto silence = why_silent()) notices.push_back(std::move(*silence));
  if (status_.counters.gaps[raw(GapCause::missing_binary)] != 0) {
    notices.emplace_back(
        "Some traced code is not at hand. Name its folder with --symfs, or the kernel with --vmlinux.");
  }
  for (const std::string& warning : status_.warnings) {
    std::string text = printable(warning);
    if (std::ranges::find(notices, text) == notices.end()) notices.push_back(std::move(text));
  }
  return notices;
}

std::string format_roughly(std::uint64_t count) {
  if (count < 10'000) return format_count(count);
  auto value = static_cast<double>(count) / 1000;
  std::string_view units = "kMGTPE";
  for (; value >= 999.5; value /= 1000) units.remove_prefix(1);
  return fmt::format("{:.{}f}{}", value, int{value < 9.995} + int{value < 99.95}, units.front());
}

}  // namespace tracepipe
