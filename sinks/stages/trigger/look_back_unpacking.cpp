// The part of LookBack that turns a chunk into batches again.
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "sinks/stages/trigger/look_back_chunk.hpp"

namespace tracepipe {
namespace {

using namespace chunk_layout;

// Reads back what LookBack::put wrote.
class Unpacker {
 public:
  explicit Unpacker(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  template <class Value>
  Value one() {
    Value value;
    copy_to(&value, sizeof(value));
    return value;
  }
  // Returns the index of the first.
  template <class Value>
  std::uint32_t append_to(std::vector<Value>& list, std::size_t count = 1) {
    const std::size_t first = list.size();
    list.resize(first + count);
    if (count != 0) copy_to(&list[first], count * sizeof(Value));
    return static_cast<std::uint32_t>(first);
  }

  void append_flow(Batch& batch, Run& run) {
    const std::uint32_t first_step =
        std::exchange(run.first_step, static_cast<std::uint32_t>(batch.steps.size()));
    MappingIndex mapping = kNoMapping;
    for (std::uint32_t count = 0; count != run.steps; ++count) {
      const auto word = one<std::uint32_t>();
      mapping = batch.steps.emplace_back(word == kWhole ? one<Step>() : Step{PathId{word}, mapping}).mapping;
    }
    run.first_mark = static_cast<std::uint32_t>(batch.marks.size());
    Mark mark{.time = run.time, .step = first_step};
    for (std::uint32_t count = 0; count != run.marks; ++count) {
      const auto word = one<std::uint32_t>();
      const auto more = std::bit_cast<ShortMark>(word);
      mark = word == kWhole ? one<Mark>()
                            : Mark{mark.time + Time{more.time}, more.cycles, mark.step + more.steps};
      batch.marks.push_back({mark.time, mark.cycles, mark.step - first_step + run.first_step});
    }
  }

 private:
  void copy_to(void* into, std::size_t size) {
    std::memcpy(into, rest_.data(), size);
    rest_ = rest_.subspan(size);
  }

  Bytes rest_;
};

}  // namespace

std::span<const LookBack::Item> LookBack::oldest_items() {
  if (!items_.empty()) return items_;
  const Chunk& chunk = *chunks_.front();
  std::vector<std::uint8_t> bytes(chunk.unpacked_size);
  if (!bytes.empty() &&
      ZSTD_decompress(bytes.data(), bytes.size(), chunk.bytes.data(), chunk.bytes.size()) != bytes.size())
    throw std::bad_alloc();
  unpack(chunk, bytes.empty() ? chunk.bytes : bytes);
  if (std::ranges::any_of(unpacked_, [](const Batch& batch) { return !batch.marks.empty(); }))
    merge_by_time();
  return items_;
}

void LookBack::unpack(const Chunk& chunk, Bytes bytes) {
  for (const auto& source : chunk.sources) {
    Batch& batch = unpacked_.emplace_back();
    batch.origins = source->origins;
    batch.mappings = source->mappings;
    batch.events = source->events;
    batch.data_names = source->data_names;
    if (source->flow) batch.flow = *source->flow;
  }
  Batch& snapshots = unpacked_.emplace_back(chunk.snapshots.batch);
  std::uint32_t next_snapshot = 0;
  auto task = chunk.tasks.begin();
  Time time = chunk.times.from;
  for (Unpacker in(bytes); !in.done();) {
    const Head head = in.one<Head>();
    const bool snapshot = head.source == kSnapshots;
    Batch& batch = snapshot ? snapshots : unpacked_[head.source];
    std::uint32_t index = 0;
    if (snapshot) {
      index = next_snapshot++;
    } else if (head.kind == ItemKind::run) {
      index = in.append_to(batch.runs);
      in.append_flow(batch, batch.runs.back());
    } else if (head.kind == ItemKind::sample) {
      index = in.append_to(batch.samples);
      Sample& sample = batch.samples.back();
      sample.first_frame = in.append_to(batch.frames, sample.frames);
      sample.first_branch = in.append_to(batch.branches, sample.branches);
    } else if (head.kind == ItemKind::task) {
      index = static_cast<std::uint32_t>(batch.tasks.size());
      batch.tasks.push_back(*task++);
    } else {
      index = head.kind == ItemKind::spe ? in.append_to(batch.spe) : in.append_to(batch.gaps);
    }
    if (const Time own = batch.time_of(head.kind, index); own != kNoTime) time = own;
    const Span span{
        .kind = head.kind, .late = head.late, .lane = head.lane, .begin = index, .end = index + 1};
    batch.add_span(span);
    items_.push_back({&batch, span, time, snapshot});
  }
}

// Makes an item of each piece of a run, and gives it the place that the reorder window would have.
void LookBack::merge_by_time() {
  struct Placed {
    Time place;
    Item item;
  };
  std::vector<Placed> placed;
  IdMap<Cpu, Time> lanes;  // The place of each one's last item.
  Time reached = kNoTime;
  for (Item item : items_) {
    const bool is_run = item.span.kind == ItemKind::run;
    if (is_run && !item.span.late) reached = std::max(reached, item.time);
    Time& lane = lanes[item.span.lane];
    const auto place = [&] {
      const Time at = std::max({lane, reached, item.span.late ? kNoTime : item.time});
      if (is_run || item.snapshot) lane = at;
      placed.push_back({at, item});
    };
    if (!is_run) {
      place();
      continue;
    }
    const Run& run = item.batch->runs[item.span.begin];
    item.span.begin += run.first_mark;
    item.span.end += run.first_mark;
    place();
    for (const Mark& mark : item.batch->marks_of(run)) {
      item.span.begin = item.span.end++;
      if (mark.time != kNoTime) item.time = mark.time;
      place();
    }
  }
  for (Batch& batch : unpacked_) cut_at_marks(batch);
  std::ranges::stable_sort(placed, {}, &Placed::place);
  items_.clear();
  for (const Placed& each : placed) items_.push_back(each.item);
}

}  // namespace tracepipe
