#include "cli/history.hpp"

#include <fmt/core.h>

#include "cli/clickhouse.hpp"
#include "sinks/analysis/history/history_input.hpp"
#include "sinks/analysis/history/history_output.hpp"
#include "sinks/analysis/history/summariser.hpp"

namespace tracepipe {
namespace {

void give_account(const std::string& source, const Summary& summary, SummaryReaders::Result& result) {
  result.samples = summary.samples;
  result.account = source + " gave " + counted(summary.samples, "sample");
  for (const auto& [label, note] : summary.notes)
    result.account += (label == "Source" ? ": " : label == "Missing" ? "; missing: " : "; ") + note;
}

template <class Input>
void look_past_filter(Input& input, const Filter& filter, SummaryReaders::Result& result) {
  if (result.samples != 0 || filter.keeps_all()) return;
  Summary all = input.sum({.comm = true, .cgroup = true, .container = true}, {});
  if (all.samples != 0) result.unfiltered = std::move(all.profile);
}

}  // namespace

std::unique_ptr<Sink> attach_history(tpz::RingSettings& ring, const Options& options) {
  const std::string folder = history::folder_in_ring(ring.folder);
  ring.least_number = std::uint64_t{history::last_stream(folder)} + 1;
  if (!options.history) return nullptr;
  const auto stream = std::make_shared<std::uint32_t>();
  ring.on_stream = [stream](std::uint32_t number) { *stream = number; };
  return make_summariser(
      options.history_step, options.stack_depth(), options.pipeline.memory,
      make_history_output(
          folder, *options.history, [stream] { return *stream; }, !options.pipeline.triggers.rules.empty()));
}

void SummaryReaders::add(Sink& sink, std::string name) {
  if (auto* reader = dynamic_cast<SummarySink*>(&sink)) {
    for (; reader != nullptr; reader = reader->companion()) sinks_.push_back(reader);
  } else if (other_.empty() && sink.takes_items()) {
    other_ = std::move(name);
  }
}

std::string SummaryReaders::needs_samples(const Options& options) const {
  if (!other_.empty()) return other_;
  const Filter& filter = options.filter;
  if (!filter.pids.empty()) return "--pid";
  if (!filter.tids.empty()) return "--tid";
  if (!filter.cpus.empty()) return "--cpu";
  if (options.itrace && options.itrace->thins_out()) return "--itrace=" + options.itrace->text;
  for (const SummarySink* sink : sinks_) {
    if (std::string what = sink->needs_samples(); !what.empty()) return what;
  }
  return {};
}

SummaryReaders::Result SummaryReaders::read_fleet(const std::string& input, const Options& options) const {
  if (const std::string what = needs_samples(options); !what.empty())
    throw Error(ExitStatus::bad_usage, what + " needs samples, and ClickHouse holds only summaries");
  const std::unique_ptr fleet = open_fleet(input, options);
  Result result{.has_ring = false, .recording = {.itrace = fleet->itrace()}};
  for (SummarySink* sink : sinks_) {
    Summary summary = fleet->sum(sink->summary_grouping(fleet->itrace()), options.filter);
    give_account("the fleet", summary, result);
    sink->take(std::move(summary));
  }
  look_past_filter(*fleet, options.filter, result);
  result.warnings = fleet->warnings();
  return result;
}

SummaryReaders::Result SummaryReaders::read(const std::string& path, const Options& options) const {
  if (is_fleet(path)) return read_fleet(path, options);
  if (!HistoryInput::is_at(path)) return {};
  HistoryInput history(path, options.time);
  const history::Opening& opening = history.opening();
  Result result{
      .has_ring = history.has_ring(),
      .recording = {
          .host = opening.host, .trace = opening.trace, .itrace = opening.itrace, .filter = opening.filter}};

  if (const std::string what = needs_samples(options); !what.empty()) {
    const std::string start = history.samples_start();
    if (!history.has_ring()) {
      throw Error(ExitStatus::bad_usage,
                  fmt::format("{} needs samples, and {} holds only summaries. {}", what, path,
                              start.empty() ? "No samples are left"
                                            : "The ring in the folder above has samples from " + start));
    }
    if (history.chosen_steps() != 0)
      result.warnings.push_back(
          fmt::format("{} needs samples, which exist from {}; what the history holds before that is left out",
                      what, start));
    return result;
  }

  if (!sinks_.empty()) result.summarised = history.summarised();
  for (SummarySink* sink : sinks_) {
    Summary summary = history.sum(sink->summary_grouping(opening.itrace), options.filter);
    if (!summary.steps.empty() || !history.has_ring()) give_account("history", summary, result);
    sink->take(std::move(summary));
  }
  look_past_filter(history, options.filter, result);
  result.warnings = history.warnings();
  if (options.code.inlined && result.samples.value_or(0) != 0)
    result.warnings.emplace_back("summaries have inlined functions only if they were stored with --inline");
  result.damage = history.damage();
  return result;
}

}  // namespace tracepipe
