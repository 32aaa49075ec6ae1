#include "sinks/analysis/calls/calls_sink.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/output_file.hpp"
#include "sinks/analysis/calls/call_tables.hpp"
#include "sinks/analysis/table_sink.hpp"
#include "sinks/stages/calls/function_search.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

// A call that has not been seen yet may have begun this long before the newest timestamp.
constexpr Time kSlack = 1ms;
constexpr std::size_t kRowsAtOnce = 4096;

class CallsSink final : public TableSink, private CallWatcher {
 public:
  CallsSink(CallsOptions options, std::unique_ptr<CallTimeline> timeline)
      : options_(std::move(options)),
        timeline_(std::move(timeline)),
        lists_all_(!options_.symbol.empty() && options_.slowest == 0 && options_.format != TableFormat::text),
        functions_([this](const BinaryPtr& binary, std::string_view name) { return offer(binary, name); },
                   options_.tree || timeline_) {
    if (!options_.symbol.empty()) search_.emplace(options_.symbol);
  }

  [[nodiscard]] bool needs_time_order() const override { return true; }
  [[nodiscard]] bool takes_marks() const override { return true; }

  void begin(const Recording& recording) override {
    if (!out_) out_.emplace(options_.path);
    end_recording();
    ++recording_;
    TableSink::begin(recording);
    if (timeline_ && (options_.slowest == 0 || recording_ == 1)) timeline_->begin();
  }

  void consume(const Batch& batch, const Span& span) override {
    TableSink::consume(batch, span);
    calls_.consume(batch, span);
    if (span.kind != ItemKind::run || span.begin == span.end) return;
    saw_flow_ = true;
    saw_late_ = saw_late_ || span.late;
    if (!span.late) now_ = batch.runs[span.end - 1].time;
    if (waiting_.size() >= write_at_) write_ready_rows();
  }

  void flush(const Status& /*status*/) override {
    if (!lists_all_ || !calls_.has_timestamps()) return;
    write_ready_rows();
    out_->flush();
  }

  void finish(const Status& status) override {
    end_recording();
    if (!saw_flow_) {
      throw Error(
          ExitStatus::system_failed,
          "`calls` needs the whole flow of ETM trace, and got none; record with -e cs_etm//u, store it "
          "with no --itrace period, and check the filters")
          .for_lack_of_samples();
    }
    rank_slowest();
    if (timeline_) finish_timeline();
    write_tables(status);
    out_->close();
    if (search_ && !search_->caveat().empty()) warn(search_->caveat());
    if (left_out_ && !kept_) {
      warn("--dso and --symbols keep none of the functions that were called; `tracepipe calls` lists them");
    } else if (search_ && !search_->has_matched()) {
      const FunctionSearch::Absence absence = search_->explain_absence();
      if (!absence.exists) throw Error(ExitStatus::bad_usage, absence.text);
      warn(absence.text);
    }
    if (measure() != CallMeasure::time && has_one_table()) warn(untimed_note());
    if (saw_late_)
      warn(
          "some trace came late, and the calls that it cuts count as having a gap; store it first, or raise "
          "--window");
  }

  [[nodiscard]] bool closed() const override { return out_ && out_->reader_gone(); }

 private:
  [[nodiscard]] CallMeasure measure() const { return best_measure(calls_); }
  [[nodiscard]] CallTables tables() const { return {functions_, measure(), calls_.has_cycles()}; }

  [[nodiscard]] bool has_one_table() const {
    return options_.format == TableFormat::csv || options_.format == TableFormat::parquet;
  }

  [[nodiscard]] std::string untimed_note() const {
    return std::string("the trace has no timestamps, so calls go by ") +
           (measure() == CallMeasure::cycles ? "cycles" : "instructions");
  }

  [[nodiscard]] bool is_kept(std::string_view path, std::string_view name) const {
    return options_.code.keeps_binary(path) && options_.code.keeps_symbol(name);
  }

  bool offer(const BinaryPtr& binary, std::string_view name) {
    const bool kept = is_kept(binary->path(), name);
    (kept ? kept_ : left_out_) = true;
    return kept && (!search_ || search_->offer(binary, name));
  }

  bool is_chosen(CalleeId id) {
    while (raw(id) >= chosen_.size()) {
      const CalleeId next{static_cast<std::uint32_t>(chosen_.size())};
      chosen_.push_back(!is_exception(next) && is_kept(functions_[next].binary, functions_[next].name) &&
                        (!search_ || search_->matches(functions_[next].name)));
    }
    return chosen_[raw(id)];
  }

  // Without timestamps, an instruction is drawn a nanosecond long.
  [[nodiscard]] Time on_timeline(const Moment& moment) const {
    return calls_.has_timestamps() ? moment.time : moment.time + Time{moment.instructions};
  }

  void began(const CallThread& thread, OpenCall& call) override {
    const bool chosen = is_chosen(call.function);
    if (chosen) call.note = ++calls_seen_;
    if (!functions_.wants_all()) return;
    auto detail = details_.find(thread.serial);
    if (chosen && detail == details_.end())
      detail = details_.try_emplace(thread.serial, options_.tree, timeline_ != nullptr).first;
    if (chosen || (detail != details_.end() && detail->second.is_inside()))
      detail.value().begin(call.function, chosen, on_timeline(call.start));
  }

  void ended(const CallThread& thread, const OpenCall& call, const Moment& end, CallEnd how) override {
    const Cost cost(call.start, end);
    DetailRecorder* detail = nullptr;
    if (const auto found = details_.find(thread.serial);
        found != details_.end() && found->second.is_inside()) {
      detail = &found.value();
      detail->end(cost, on_timeline(end));
    }
    if (call.note == 0) return;

    if (raw(call.function) >= costs_.size()) costs_.resize(std::size_t{raw(call.function)} + 1);
    costs_[raw(call.function)].add(cost, how, measure());
    if (lists_all_) waiting_.push_back(record_of(thread, call, cost, how));
    if (options_.slowest != 0 && is_complete(how) && is_among_slowest(call, cost))
      keep_slow(thread, record_of(thread, call, cost, how), detail);
    if (detail == nullptr) return;
    if (timeline_ && options_.slowest == 0 && !detail->is_inside())
      timeline_->add(thread.origin, thread.late, detail->slices(), functions_);
    if (detail->overflowed()) warn("the timeline has only the first million callees of a call");
    detail->release();
  }

  void forgotten(const CallThread& thread) override { details_.erase(thread.serial); }

  CallRecord record_of(const CallThread& thread, const OpenCall& call, const Cost& cost, CallEnd how) {
    if (last_comm_ == nullptr || *last_comm_ != thread.origin.comm)
      last_comm_ = &*comms_.insert(thread.origin.comm).first;
    return {call.start.time,   call.note,         cost,          last_comm_,
            thread.origin.pid, thread.origin.tid, call.function, how};
  }

  // Of two that are as slow, the earlier comes first.
  [[nodiscard]] auto slower() const {
    return [by = measure()](const SlowCall& one, const SlowCall& other) {
      const std::uint64_t first = measured(one.record.cost, by);
      const std::uint64_t second = measured(other.record.cost, by);
      return first != second ? first > second : one.record.began_before(other.record);
    };
  }

  // The quickest of slowest_ is at its front.
  bool is_among_slowest(const OpenCall& call, const Cost& cost) {
    if (std::exchange(heap_measure_, measure()) != measure()) std::ranges::make_heap(slowest_, slower());
    if (slowest_.size() < options_.slowest) return true;
    const CallRecord& quickest = slowest_.front().record;
    return std::pair(measured(cost, measure()), quickest.time) >
           std::pair(measured(quickest.cost, measure()), call.start.time);
  }

  void keep_slow(const CallThread& thread, const CallRecord& record, const DetailRecorder* detail) {
    if (slowest_.size() == options_.slowest) {
      std::ranges::pop_heap(slowest_, slower());
      slowest_.pop_back();
    }
    SlowCall& call =
        slowest_.emplace_back(SlowCall{record, thread.origin, thread.late, thread.serial, recording_});
    if (options_.tree) call.tree = detail->tree();
    if (timeline_) call.slices.assign(detail->slices().begin(), detail->slices().end());
    std::ranges::push_heap(slowest_, slower());
  }

  // Leaves them in the order in which they began.
  void rank_slowest() {
    std::ranges::sort(slowest_, slower());
    for (std::size_t index = 0; index < slowest_.size(); ++index) slowest_[index].rank = index + 1;
    std::ranges::sort(slowest_, [](const SlowCall& one, const SlowCall& other) {
      return one.recording != other.recording ? one.recording < other.recording
                                              : one.record.began_before(other.record);
    });
  }

  void finish_timeline() {
    std::uint32_t recording = 1;
    IdMap<std::uint64_t, Time> drawn_until;  // By thread. A call inside another has been drawn with it.
    for (const SlowCall& call : slowest_) {
      if (std::exchange(recording, call.recording) != call.recording) timeline_->begin();
      if (call.slices.empty() || call.slices.front().start < drawn_until[call.thread]) continue;
      drawn_until[call.thread] = call.slices.front().end;
      timeline_->add(call.origin, call.late, call.slices, functions_);
    }
    timeline_->finish();
  }

  void end_recording() {
    calls_.clear();
    write_rows_before(kEndOfTime);
    now_ = kNoTime;
  }

  void write_ready_rows() {
    write_rows_before(
        std::min(calls_.oldest_open_call(), measure() == CallMeasure::time ? minus(now_, kSlack) : now_));
    const std::size_t most = std::max(options_.memory / 2 / sizeof(CallRecord), kRowsAtOnce);
    if (waiting_.size() >= most) {
      warn("a call lasted for so many others that its row comes later than it began; raise --memory");
      write_rows_before(kEndOfTime);
    }
    write_at_ = std::clamp(2 * waiting_.size(), kRowsAtOnce, most);
  }

  void write_rows_before(Time time) {
    const auto rest =
        std::ranges::partition(waiting_, [time](const CallRecord& row) { return row.time < time; }).begin();
    std::sort(waiting_.begin(), rest, std::mem_fn(&CallRecord::began_before));
    std::span<const CallRecord> rows(waiting_.begin(), rest);
    if (options_.limit != 0)
      rows = rows.first(std::min<std::size_t>(rows.size(), options_.limit - stream_.rows()));
    for (; !rows.empty(); rows = rows.subspan(std::min(rows.size(), kRowsAtOnce)))
      out_->write(stream_.add(tables().calls(rows.first(std::min(rows.size(), kRowsAtOnce)))));
    waiting_.erase(waiting_.begin(), rest);
  }

  void write_tables(const Status& status) {
    TableHeader header = tracker.header(status.counters);
    if (measure() != CallMeasure::time) header.notes.emplace_back("Measure", untimed_note());
    const CallTables make = tables();
    std::vector<ResultTable> all{make.functions(costs_, search_ ? 0 : options_.limit)};
    if (search_) all.push_back(make.histogram(costs_));
    if (lists_all_) return out_->write(stream_.finish(make.calls({}), header, all));

    const bool for_csv = has_one_table();
    if (options_.format == TableFormat::text) std::ranges::sort(slowest_, {}, &SlowCall::rank);
    if (options_.slowest != 0) {
      if (for_csv) all.clear();
      all.push_back(options_.tree && for_csv ? make.empty_tree("") : make.slowest(slowest_));
    }
    for (const SlowCall& call : slowest_) {
      if (call.tree) all.push_back(make.tree(call));
    }
    out_->write(format_tables(header, all, options_.format));
  }

  CallsOptions options_;
  std::unique_ptr<CallTimeline> timeline_;
  bool lists_all_;
  std::optional<FunctionSearch> search_;
  bool kept_ = false;  // Some function, by options_.code.
  bool left_out_ = false;
  FunctionTable functions_;
  CallTracker calls_{functions_, *this};
  std::optional<OutputFile> out_;
  std::uint32_t recording_ = 0;
  Time now_ = kNoTime;
  bool saw_flow_ = false;
  bool saw_late_ = false;

  std::vector<bool> chosen_;      // By CalleeId.
  std::vector<CallCosts> costs_;  // Likewise.
  std::uint64_t calls_seen_ = 0;
  std::set<std::string> comms_;
  const std::string* last_comm_ = nullptr;
  IdMap<std::uint64_t, DetailRecorder> details_;  // By thread.

  std::vector<SlowCall> slowest_;
  CallMeasure heap_measure_ = CallMeasure::instructions;

  std::vector<CallRecord> waiting_;  // Rows go in the order in which their calls began.
  std::size_t write_at_ = kRowsAtOnce;
  TableStream stream_{options_.format};
};

}  // namespace

std::unique_ptr<Sink> make_calls_sink(CallsOptions options, std::unique_ptr<CallTimeline> timeline) {
  return std::make_unique<CallsSink>(std::move(options), std::move(timeline));
}

}  // namespace tracepipe
