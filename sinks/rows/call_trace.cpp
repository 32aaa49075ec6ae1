#include "sinks/rows/call_trace.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/output_file.hpp"
#include "base/printable.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "sinks/rows/row_sink.hpp"
#include "sinks/stages/calls/call_tracker.hpp"

namespace tracepipe {
namespace {

// Deeper lines start at the left again, after their depth.
constexpr std::size_t kDeepestIndent = 64;

// Prints a row's thread and time, and then its event, which is the rest of the line.
class TraceLineWriter final : public RowWriter {
 public:
  explicit TraceLineWriter(std::string path) : path_(std::move(path)) {}

  void begin(const Recording& /*recording*/, const Itrace& /*view*/) override {
    if (!file_) file_.emplace(path_);
  }
  void put(const SampleRow& row) override {
    const Origin& origin = *row.origin;
    file_->write(fmt::format("{:>16} {:>7} [{:03}] {:>15}:  {}\n", printable(origin.comm), raw(origin.tid),
                             raw(origin.cpu), format_seconds(row.time), printable(row.event)));
  }
  void flush() override {
    if (file_) file_->flush();
  }
  void finish(const Status& /*status*/, std::uint64_t /*received*/) override { file_->close(); }
  [[nodiscard]] bool closed() const override { return file_ && file_->reader_gone(); }

 private:
  std::string path_;
  std::optional<OutputFile> file_;
};

std::string place_name(CodePlace place) {
  const Symbol* symbol = place.symbol();
  if (symbol == nullptr) return fmt::format("{:#x}", place.address);
  return fmt::format("{}+{:#x}", symbol->name, place.mapping->offset_of(place.address) - symbol->start);
}

class CallTraceSink final : public Sink, private CallWatcher {
 public:
  CallTraceSink(std::unique_ptr<RowWriter> writer, Filter code)
      : writer_(std::move(writer)), code_(std::move(code)) {}

  void begin(const Recording& recording) override {
    tracker_.clear();
    writer_->begin(recording, {});
  }

  void consume(const Batch& batch, const Span& span) override {
    if (closed()) return;
    saw_flow_ = saw_flow_ || span.kind == ItemKind::run;
    tracker_.consume(batch, span);
    if (span.kind == ItemKind::gap) {
      for (const Gap& gap : span.of(batch.gaps))
        put(batch[gap.origin], span.late, gap.time, fmt::format("[gap: {}]", name_of(gap.cause)));
    } else if (span.kind == ItemKind::task) {
      for (const TaskEvent& event : span.of(batch.tasks)) {
        if (event.kind == TaskEvent::Kind::stack) put_callers(batch, event, span.late);
      }
    }
  }

  void flush(const Status& /*status*/) override { writer_->flush(); }
  void finish(const Status& status) override {
    writer_->finish(status, 0);
    matched_nothing_ = saw_flow_ && !code_.keeps_all() && !has_shown_;
    if (!saw_flow_ && !closed())
      throw Error(ExitStatus::system_failed, "--call-trace needs the whole flow of ETM trace, and got none")
          .for_lack_of_samples();
  }
  void describe(Status& status) const override {
    if (matched_nothing_)
      status.warnings.emplace_back("no function that was called matches --symbols and --dso");
  }

  [[nodiscard]] bool closed() const override { return writer_->closed(); }

 private:
  bool shows(const CalledFunction& function) {
    const bool kept = code_.keeps_symbol(function.name) && code_.keeps_binary(function.binary);
    has_shown_ = has_shown_ || kept;
    return kept;
  }

  // A call's note is its level. A tail call has no frame, and is one level deeper all the same.
  static std::size_t level_inside(const CallThread& thread, std::span<const OpenCall> open) {
    const std::size_t depth = thread.stack->frames().size();
    return open.empty() ? depth : std::max<std::size_t>(depth, open.back().note + 1);
  }

  void began(const CallThread& thread, OpenCall& call) override {
    call.note = level_inside(thread, std::span(thread.open).first(thread.open.size() - 1));
    if (!shows(functions_[call.function])) return;
    std::string text = functions_[call.function].name;
    if (is_exception(call.function)) {
      const Frame& frame = thread.stack->top();
      text += " at " + place_name({frame.site, frame.mapping.get()});
    }
    put(thread, call.start.time, call.note, "-> " + text + (call.by_jump ? " (tail call)" : ""));
  }

  void ended(const CallThread& thread, const OpenCall& call, const Moment& end, CallEnd how) override {
    if (!is_complete(how) || !shows(functions_[call.function])) return;
    const Cost cost(call.start, end);
    std::string took = tracker_.has_timestamps() ? format_duration(cost.duration) : "";
    if (cost.instructions != 0)
      took += fmt::format("{}{} instructions", took.empty() ? "" : ", ", format_count(cost.instructions));
    if (how == CallEnd::unwound) took += ", unwound";
    put(thread, end.time, call.note,
        "<- " + functions_[call.function].name + (took.empty() ? "" : " (" + took + ")"));
  }

  void left(const CallThread& thread, CodePlace site, const Moment& when) override {
    const Binary& binary = *site.mapping->binary;
    const CalledFunction function{function_name_at(binary, site.mapping->offset_of(site.address)),
                                  binary.path()};
    if (shows(function)) put(thread, when.time, level_inside(thread, thread.open), "<- " + function.name);
  }

  void put_callers(const Batch& batch, const TaskEvent& event, bool late) {
    for (std::size_t level = 0; const OpenFrame& frame : *event.stack)
      put(batch[event.origin], late, event.time, indent(level++) + ".. " + place_name({batch, frame.site}));
  }

  static std::string indent(std::size_t level) {
    const std::string spaces(2 * (level % kDeepestIndent), ' ');
    return level < kDeepestIndent ? spaces : fmt::format("({}) {}", level, spaces);
  }

  void put(const CallThread& thread, Time time, std::size_t level, const std::string& text) {
    put(thread.origin, thread.late, time, indent(level) + text);
  }
  void put(const Origin& origin, bool late, Time time, const std::string& line) {
    writer_->put({.late = late, .origin = &origin, .time = time, .event = line});
  }

  std::unique_ptr<RowWriter> writer_;
  Filter code_;
  FunctionTable functions_{{}, true};
  CallTracker tracker_{functions_, *this};
  bool saw_flow_ = false;
  bool has_shown_ = false;
  bool matched_nothing_ = false;
};

}  // namespace

std::unique_ptr<Sink> call_trace_sink(std::string path, std::optional<std::uint32_t> last, Filter code) {
  std::unique_ptr<RowWriter> writer = std::make_unique<TraceLineWriter>(std::move(path));
  return std::make_unique<CallTraceSink>(last ? last_rows(*last, std::move(writer)) : std::move(writer),
                                         std::move(code));
}

}  // namespace tracepipe
