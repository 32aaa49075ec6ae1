#include <fmt/core.h>

#include "base/printable.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "cli/clickhouse.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/perf_habits.hpp"
#include "cli/session.hpp"
#include "cli/summary.hpp"
#include "pipeline/output_set.hpp"
#include "sinks/analysis/history/history_text.hpp"
#include "sinks/analysis/table_sink.hpp"
#include "sinks/stages/trigger/trigger_log.hpp"
#include "store/stored_input.hpp"

namespace tracepipe {
namespace {

void add_line(std::string& text, std::string_view label, const std::string& value) {
  if (!value.empty()) text += fmt::format("{:<14}{}\n", std::string(label) + ":", printable(value));
}

void add_recording(std::string& text, const Recording& recording) {
  for (const auto& [label, value] : facts_of(recording)) add_line(text, label, value);
  text += "\n";
}

void add_contents(std::string& text, const Counters& counters, const Tally& tally, const TimeCovered& time) {
  add_line(text, "records", format_count(counters.records));
  if (counters.fragments + counters.trace_bytes != 0) {
    add_line(text, "fragments", format_count(counters.fragments));
    add_line(text, "trace bytes",
             fmt::format("{} ({} decoded, {} deferred, {} skipped, {} dropped)",
                         format_count(counters.trace_bytes), format_count(counters.decoded_bytes),
                         format_count(counters.deferred_bytes), format_count(counters.skipped_bytes),
                         format_count(counters.dropped_bytes)));
  }
  add_line(text, "samples", samples_text(counters));
  if (tally.first_time() <= tally.last_time()) {
    add_line(
        text, "time",
        fmt::format("{} to {} ({})", format_seconds(tally.first_time()), format_seconds(tally.last_time()),
                    format_duration(tally.last_time() - tally.first_time())));
  }
  if (time.wall) {
    add_line(text, "wall clock",
             format_local_time(time.wall->first, 3) + " to " + format_local_time(time.wall->second, 3));
  }
  add_line(text, "late", counters.late_samples != 0 ? format_count(counters.late_samples) : "");
  add_line(text, "undecoded",
           tally.undecoded_bytes() != 0
               ? format_size(tally.undecoded_bytes()) + " of trace; read it with --symfs"
               : "");
  add_line(text, "lost records", counters.lost_records != 0 ? format_count(counters.lost_records) : "");
  add_line(text, "gaps", counters.total_gaps() != 0 ? format_gaps(counters.gaps) : "none");
  if (const std::uint64_t count = counters.gaps[raw(GapCause::missing_bytes)]; count != 0) {
    add_line(text, "missing",
             fmt::format("the trace bytes of {} fragments, which the recorder discarded or never wrote",
                         format_count(count)));
  }
}

void add_triggers(std::string& text, const TriggerLog& log) {
  if (log.counts.total() == 0) return;
  text += "\n";
  add_line(text, "triggers",
           format_triggers(log.counts) + (log.counts.total() > log.latest.size()
                                              ? fmt::format("; the last {} follow", log.latest.size())
                                              : ""));
  for (const auto& [origin, trigger] : log.latest) {
    std::string line = format_seconds(trigger.start) + " " + describe_trigger(trigger);
    if (origin.tid != kNoTid)
      line += fmt::format(" ({} {}/{})", origin.comm, raw(origin.pid), raw(origin.tid));
    line += fmt::format("; kept {},{}", format_seconds(trigger.from), format_seconds(trigger.to));
    if (trigger.missing != Time{}) line += "; look-back short by " + format_duration(trigger.missing);
    add_line(text, "trigger", line);
  }
}

void add_binaries(std::string& text, const Tally& tally) {
  if (!tally.binaries().empty()) text += "\nbinaries:\n";
  for (const auto& [key, use] : tally.binaries()) {
    if (use.identity.state == BinaryState::not_a_file) continue;
    std::string note;
    if (use.gaps != 0) note = fmt::format("  (missing: needed for {} of trace)", format_size(use.lost_bytes));
    if (use.needed) note = "  (may be needed for the undecoded trace)";
    if (use.contradictions != 0) note = "  (contradicts the trace)";
    text += fmt::format("  {:<17} {:<40} {}{}\n", name_of(use.identity.state),
                        use.identity.build_id.empty() ? "-" : printable(use.identity.build_id),
                        printable(use.identity.path), note);
  }
  if (tally.binaries().size() >= Tally::kMostListed) text += "  (there may be more than are listed)\n";
}

std::string info_text(const std::vector<Recording>& recordings, const Status& status, const Tally& tally,
                      const std::vector<StoredReadResult>& stored, const TimeCovered& time,
                      const TriggerLog& triggers) {
  std::string text;
  for (const Recording& recording : recordings) add_recording(text, recording);
  if (stored.empty() && status.counters.input_bytes == 0)
    return text.substr(0, text.size() - 1);  // A history alone.
  add_line(text, "size", format_size(status.counters.input_bytes));
  for (const StoredReadResult& result : stored) {
    add_line(text, "format",
             fmt::format(".tpz version {}, {}, {}", result.version, counted(result.chapters, "chapter"),
                         counted(result.frames, "frame")));
    add_line(text, "checksums", result.damage.empty() ? "all good" : "");
    for (const std::string& damage : result.damage) add_line(text, "damage", damage);
  }
  add_contents(text, status.counters, tally, time);
  add_triggers(text, triggers);
  add_binaries(text, tally);
  return text;
}

std::string history_text(const std::string& path) {
  if (!HistoryInput::is_at(path)) return "";
  std::string text = "\n";
  for (const auto& [label, value] : describe(HistoryInput(path, ""))) add_line(text, label, value);
  return text;
}

void print_fleets(const Options& options) {
  std::string text;
  for (const std::string& input : options.inputs) {
    for (const auto& [label, value] : open_fleet(input, options)->describe()) add_line(text, label, value);
  }
  write_whole("-", text);
}

// Undecoded trace counts for the time that a recording covers.
class TimeSink final : public TableSink {
 public:
  explicit TimeSink(TimeCovered& time) : time_(&time) {}

  void consume(const Batch& batch, const Span& span) override {
    TableSink::consume(batch, span);
    if (span.kind == ItemKind::kept) tracker.note_time(batch.time_of(span.kind, span.end - 1));
  }
  void finish(const Status& /*status*/) override { *time_ = tracker.header({}).time; }

 private:
  TimeCovered* time_;
};

class InfoCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "info",
            .summary = "Say what a recording holds, needs and has lost",
            .description =
                "Says what a recording holds, which binaries it needs and what it has lost, and verifies the "
                "checksums of a .tpz.",
            .examples = R"(tracepipe info
tracepipe info perf.data --symfs rootfs
tracepipe info trace/)"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    list.show({code, bounds});
    list.show("--input");
    list.show("--stats");
  }

  ExitStatus run(Options& options) override {
    if (reads_fleet(options) && std::ranges::all_of(options.inputs, is_fleet)) {
      print_fleets(options);
      return ExitStatus::ok;
    }
    TimeCovered time;
    const auto triggers = std::make_shared<TriggerLog>();
    const auto print = [&](OutputSet& outputs, const Status& status,
                           const std::vector<StoredReadResult>& stored) {
      std::string text = info_text(outputs.recordings(), status, outputs.tally(), stored, time, *triggers);
      for (const std::string& path : options.inputs) text += history_text(path);
      write_whole("-", text);
    };
    SessionPlan plan{.use_of_stdout = SessionPlan::Stdout::at_end};
    plan.make_observers = [&] {
      std::vector<std::unique_ptr<Sink>> sinks;
      sinks.push_back(filtered(options.filter, std::make_unique<TimeSink>(time)));
      sinks.push_back(filtered(options.filter, std::make_unique<TriggerLogSink>(triggers)));
      return sinks;
    };
    plan.decodes_kept = false;
    plan.conclude = print;
    return run_session(options, std::move(plan));
  }
};

}  // namespace

std::unique_ptr<Command> info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace tracepipe
