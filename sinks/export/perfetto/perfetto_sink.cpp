#include "sinks/export/perfetto/perfetto_sink.hpp"

#include <fmt/core.h>

#include <map>

#include "base/printable.hpp"
#include "sinks/export/empty_export.hpp"
#include "sinks/export/perfetto/track_writer.hpp"
#include "sinks/rows/name_cache.hpp"
#include "sinks/stages/call_stacks.hpp"

namespace tracepipe {
namespace {

// Code without a symbol goes by the name of its binary.
std::string_view function_at(NameCache& cache, Spot spot) {
  const NameCache::Names& names = cache.at(spot);
  if (!names.symbol.empty()) return names.symbol.view();
  return names.binary.empty() ? "[unknown]" : names.binary.view();
}

std::string on_cpu(std::string_view what, Cpu cpu) {
  return cpu == kNoCpu ? std::string(what) : fmt::format("CPU {} {}", raw(cpu), what);
}

// Keeps a slice open for each function on a thread's stack, and for each exception between them.
class CallSlices final : public CallStacks::Listener {
 public:
  CallSlices(TrackWriter& tracks, NameCache& names) : tracks_(tracks), names_(names) {}

  void set_late(bool late) { late_ = late; }

 private:
  // Where trace has no timestamp, time goes on at perf's pace, which no CPU outruns.
  static constexpr std::uint32_t kInstructionsPerNanosecond = 10;

  struct Slice {
    std::size_t level;  // Twice the depth for a function; the odd levels are exceptions.
    std::string name;
  };

  struct Thread {
    TrackId track{};
    Time clock{};
    std::uint32_t spare_instructions = 0;
    std::vector<Slice> open;
  };

  void entered(const CallStack& stack, const Batch& batch, const Run& run) override {
    batch_ = &batch;
    pace_ = run.time == kNoTime ? 1 : kInstructionsPerNanosecond;
    thread_ = &threads_[stack.serial()];
    thread_->track = tracks_.thread_track(batch[run.origin], late_);
    thread_->clock = std::max(thread_->clock, run.time);
  }

  void ran(const CallStack& stack, const Step& step, const Stretch& stretch) override {
    const std::size_t level = 2 * stack.frames().size();
    const MappingPtr& mapping = batch_->mappings[raw(step.mapping)];
    std::vector<Slice>& open = thread_->open;
    for_each_block(
        *batch_->flow, step.path, stretch, [&](BlockId /*id*/, const Block& block, bool /*taken*/) {
          const std::string_view name = function_at(names_, {mapping->address_of(block.start), mapping});
          // At the same level, another name is a tail call, or a return to a caller that was never seen.
          if (open.empty() || open.back().level != level || open.back().name != name) {
            close_from(*thread_, level);
            begin(level, name);
          }
          const std::uint32_t instructions = thread_->spare_instructions + block.instructions;
          thread_->clock += Time{instructions / pace_};
          thread_->spare_instructions = instructions % pace_;
        });
  }

  void pushing(const CallStack& stack, const Frame& frame) override {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"", "[system call]", "[interrupt]", "[fault]"});
    // A stored stack has callers that were never seen to run.
    const std::size_t level = 2 * stack.frames().size();
    if (thread_->open.empty() || thread_->open.back().level < level)
      begin(level, function_at(names_, {frame.site, frame.mapping}));
    if (frame.exception != ExceptionKind::none)
      begin(level + 1, kNames[raw(frame.exception) % kNames.size()]);
  }

  void popping(const CallStack& stack) override {
    close_from(threads_[stack.serial()], (2 * stack.frames().size()) - 1);
  }
  void dropped(const CallStack& stack) override { close_from(threads_[stack.serial()], 0); }
  void forgotten(const CallStack& stack) override { threads_.erase(stack.serial()); }

  void begin(std::size_t level, std::string_view name) {
    thread_->open.push_back({level, std::string(name)});
    tracks_.begin_slice(thread_->track, thread_->clock, thread_->open.back().name);
  }

  void close_from(Thread& thread, std::size_t level) {
    for (; !thread.open.empty() && thread.open.back().level >= level; thread.open.pop_back()) {
      tracks_.end_slice(thread.track, thread.clock);
    }
  }

  TrackWriter& tracks_;
  NameCache& names_;
  std::map<std::uint64_t, Thread> threads_;

  // Of the run that is being followed.
  bool late_ = false;
  const Batch* batch_ = nullptr;
  Thread* thread_ = nullptr;
  std::uint32_t pace_ = 1;
};

// Adds up each CPU's SPE records by the millisecond.
class SpeCounters {
 public:
  explicit SpeCounters(TrackWriter& tracks) : tracks_(tracks) {}

  void add(Cpu cpu, const SpeSample& record) {
    Interval& interval = cpus_[cpu];
    const Time start = record.time - (record.time % kInterval);
    if (start > interval.start) {
      write(cpu, interval, start != interval.start + kInterval);
      interval = {.start = start};
    }
    ++interval.records;
    interval.latency += record.total_latency;
    for (std::size_t index = 0; index < kEvents.size(); ++index) {
      if (record.has(kEvents[index].first)) ++interval.events[index];
    }
  }

  void close() {
    for (const auto& [cpu, interval] : cpus_) write(cpu, interval, true);
    cpus_.clear();
  }

 private:
  static constexpr Time kInterval = std::chrono::milliseconds(1);
  static constexpr auto kEvents = std::to_array<std::pair<SpeEvent, std::string_view>>({
      {SpeEvent::l1d_miss, "L1D misses"},
      {SpeEvent::llc_miss, "last-level misses"},
      {SpeEvent::tlb_miss, "TLB misses"},
      {SpeEvent::mispredicted, "mispredictions"},
  });

  struct Interval {
    Time start{};
    std::uint64_t records = 0;
    std::uint64_t latency = 0;
    std::array<std::uint64_t, kEvents.size()> events{};
  };

  // A counter keeps its value until the next, so it is set to 0 before a pause.
  void write(Cpu cpu, const Interval& interval, bool pauses) {
    if (interval.records == 0) return;
    const auto put = [&](std::string_view name, std::uint64_t value) {
      const TrackId track = tracks_.named_track(on_cpu(name, cpu), true);
      tracks_.count(track, interval.start, value);
      if (pauses) tracks_.count(track, interval.start + kInterval, 0);
    };
    put("SPE records", interval.records);
    put("mean latency", interval.latency / interval.records);
    for (std::size_t index = 0; index < kEvents.size(); ++index)
      put(kEvents[index].second, interval.events[index]);
  }

  TrackWriter& tracks_;
  std::map<Cpu, Interval> cpus_;
};

class PerfettoSink final : public Sink {
 public:
  explicit PerfettoSink(std::string path) : path_(std::move(path)) {}

  void begin(const Recording& /*recording*/) override {
    if (!open_) open_ = std::make_unique<Open>(path_);
    end_recording();
    open_->tracks.start_recording();
  }

  void consume(const Batch& batch, const Span& span) override {
    if (closed()) return;
    open_->slices.set_late(span.late);
    open_->stacks.consume(batch, span);
    received_ += batch.samples_in(span);
    if (span.kind == ItemKind::spe) {
      for (const SpeSample& record : span.of(batch.spe))
        open_->counters.add(batch[record.origin].cpu, record);
    } else if (span.kind == ItemKind::sample) {
      for (const Sample& sample : span.of(batch.samples)) {
        open_->tracks.instant(open_->tracks.thread_track(batch[sample.origin], false), sample.time,
                              std::string(function_at(open_->names, Spot(batch, sample.ip))));
      }
    } else if (span.kind == ItemKind::gap) {
      for (const Gap& gap : span.of(batch.gaps)) {
        open_->tracks.instant(open_->tracks.named_track(on_cpu("gaps", batch[gap.origin].cpu), false),
                              gap.time == kNoTime ? last_time_ : gap.time,
                              fmt::format("gap: {}", name_of(gap.cause)));
      }
    } else if (span.kind == ItemKind::task) {
      for (const TaskEvent& event : span.of(batch.tasks)) {
        if (event.trigger)
          open_->tracks.instant(open_->tracks.named_track("triggers", false), event.trigger->start,
                                printable(describe_trigger(*event.trigger)));
      }
    }
    if (span.end != span.begin) last_time_ = std::max(last_time_, batch.time_of(span.kind, span.end - 1));
  }

  void flush(const Status& /*status*/) override {
    if (open_) open_->tracks.file().flush();
  }

  void finish(const Status& status) override {
    end_recording();
    open_->tracks.file().close();
    if (received_ == 0) throw empty_export_error("perfetto", path_, status.counters, received_);
  }

  [[nodiscard]] bool closed() const override { return open_ && open_->tracks.file().reader_gone(); }

 private:
  struct Open {
    explicit Open(const std::string& path) : tracks(path) {}

    TrackWriter tracks;
    NameCache names{printable};
    CallSlices slices{tracks, names};
    CallStacks stacks{slices};
    SpeCounters counters{tracks};
  };

  void end_recording() {
    open_->stacks.clear();
    open_->counters.close();
    last_time_ = {};
  }

  std::string path_;
  std::unique_ptr<Open> open_;
  std::uint64_t received_ = 0;
  Time last_time_{};
};

}  // namespace

std::unique_ptr<Sink> perfetto_sink(std::string path) {
  return std::make_unique<PerfettoSink>(std::move(path));
}

}  // namespace tracepipe
