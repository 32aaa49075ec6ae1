// The sample model: what decoders and readers make, and what sinks take.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "decode/model/etm_piece.hpp"
#include "decode/model/run.hpp"
#include "decode/model/sample.hpp"
#include "decode/model/spe_sample.hpp"
#include "decode/model/trigger.hpp"
#include "ingest/gap.hpp"

namespace tracepipe {

// A loss. Nothing is inferred across one. With no CPU in its origin, it concerns them all.
struct Gap {
  Time time = kNoTime;
  OriginIndex origin{};
  GapCause cause = GapCause::truncated;
  std::uint64_t amount = 0;  // Trace bytes lost, or lost_records and lost_samples; 0 if unknown.
  Location at;               // The code that was missing or wrong.
};

struct TaskEvent {
  // Files store these numbers.
  enum class Kind : std::uint8_t { fork, exec, rename, exit, switch_in, switch_out, trigger, stack };

  Time time = kNoTime;
  OriginIndex origin{};  // The new thread of a fork; the name is the one after the event.
  Kind kind = Kind::fork;
  Pid parent_pid = kNoPid;  // For a fork.
  Tid parent_tid = kNoTid;
  std::shared_ptr<const Trigger> trigger;  // For that kind alone.
  // Likewise: the callers of the thread's next run, outermost first, where --trigger left out what came
  // before.
  std::shared_ptr<const std::vector<OpenFrame>> stack;
};

enum class ItemKind : std::uint8_t { run, spe, sample, gap, task, kept };

// Items [begin, end) of one of a batch's lists.
struct Span {
  ItemKind kind = ItemKind::run;
  bool late = false;         // They came after the window had passed their time.
  bool provisional = false;  // See KeptTrace::decoded.
  // The CPU whose trace order they belong to; kNoCpu for what is not decoded from trace.
  Cpu lane = kNoCpu;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  template <class Item>
  [[nodiscard]] std::span<const Item> of(const std::vector<Item>& items) const {
    return std::span(items).subspan(begin, end - begin);
  }
};

class DataNames;

struct Batch;
struct BatchSpan {
  const Batch* batch = nullptr;
  Span span;
};

// Many items and the tables that they refer to. Immutable once handed on.
struct Batch {
  std::uint64_t serial = next_serial();
  std::vector<Span> spans;  // Every item once, in the order in which it was made.
  bool counted = false;     // The sinks' shards have had it.

  std::vector<Run> runs;
  std::vector<SpeSample> spe;
  std::vector<Sample> samples;
  std::vector<Gap> gaps;
  std::vector<TaskEvent> tasks;
  std::vector<KeptTrace> kept;

  std::vector<Origin> origins;
  std::vector<MappingPtr> mappings;
  std::vector<std::string> events;
  std::shared_ptr<const FlowTable> flow;
  Steps steps;
  std::vector<Mark> marks;
  std::vector<Location> frames;
  std::vector<BranchEntry> branches;
  std::shared_ptr<const DataNames> data_names;  // Null if nothing is known of its data addresses.

  [[nodiscard]] const Origin& operator[](OriginIndex index) const { return origins[raw(index)]; }
  // Null for kNoMapping.
  [[nodiscard]] const Mapping* operator[](MappingIndex index) const {
    return index == kNoMapping ? nullptr : mappings[raw(index)].get();
  }

  [[nodiscard]] std::span<const Step> steps_of(const Run& run) const {
    return std::span(steps).subspan(run.first_step, run.steps);
  }
  [[nodiscard]] std::span<const Mark> marks_of(const Run& run) const {
    return std::span(marks).subspan(run.first_mark, run.marks);
  }
  [[nodiscard]] Time end_time_of(const Run& run) const {
    return run.marks == 0 ? run.time : marks_of(run).back().time;
  }
  [[nodiscard]] std::span<const Location> frames_of(const Sample& sample) const {
    return std::span(frames).subspan(sample.first_frame, sample.frames);
  }
  [[nodiscard]] std::span<const BranchEntry> branches_of(const Sample& sample) const {
    return std::span(branches).subspan(sample.first_branch, sample.branches);
  }
  [[nodiscard]] Location start_of(const Step& step) const {
    const FileOffset start = (*flow)[(*flow)[step.path].first].start;
    return {mappings[raw(step.mapping)]->address_of(start), step.mapping};
  }

  [[nodiscard]] const Symbol* symbol_at(Location location) const;

  // Calls visit(const std::vector<Item>&) with the list of that kind.
  template <class Visit>
  auto with_items(ItemKind kind, Visit visit) const {
    if (kind == ItemKind::spe) return visit(spe);
    if (kind == ItemKind::run) return visit(runs);
    if (kind == ItemKind::sample) return visit(samples);
    if (kind == ItemKind::task) return visit(tasks);
    return kind == ItemKind::gap ? visit(gaps) : visit(kept);
  }

  [[nodiscard]] Time time_of(ItemKind kind, std::uint32_t index) const {
    return with_items(kind, [index](const auto& items) { return items[index].time; });
  }
  // Taken branches, SPE records or ordinary samples.
  [[nodiscard]] std::uint64_t samples_in(const Span& span) const;
  [[nodiscard]] std::size_t memory() const;

  // Adds a span, or extends the last one if it goes on from that.
  void add_span(Span span) {
    if (span.begin == span.end) return;
    if (!spans.empty()) {
      Span& last = spans.back();
      if (last.kind == span.kind && last.end == span.begin && last.lane == span.lane &&
          last.late == span.late && last.provisional == span.provisional) {
        last.end = span.end;
        return;
      }
    }
    spans.push_back(span);
  }
  // Replaces what `list` holds with all spans.
  void list_spans(std::vector<BatchSpan>& list) const;
};

}  // namespace tracepipe
