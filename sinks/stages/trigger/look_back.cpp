#include "sinks/stages/trigger/look_back.hpp"

#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tracepipe {
namespace {

constexpr std::size_t kUsualChunkBytes = std::size_t{256} << 10U;
constexpr std::size_t kLeastChunks = 16;
constexpr std::uint32_t kSnapshots = ~std::uint32_t{0};  // In place of a source.

// Stands before each item.
struct Head {
  std::uint32_t source;
  Cpu lane;
  ItemKind kind;
  bool late;
};

// Stands before a step or a mark that is held whole, as four bytes cannot tell it.
constexpr std::uint32_t kWhole = ~std::uint32_t{0};

// What a mark adds to the one before it.
struct ShortMark {
  std::uint16_t time;
  std::uint8_t steps;  // Never 255, which leaves kWhole free.
  std::uint8_t cycles;
};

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

std::size_t memory_of(const TaskEvent& task) {
  return sizeof(task) + (task.stack ? sizeof(Origin) + std::span(*task.stack).size_bytes() : 0);
}

}  // namespace

// The tables of a batch, to which its items go on referring.
struct LookBack::Source {
  std::uint64_t serial;
  std::vector<Origin> origins;
  std::vector<MappingPtr> mappings;
  std::vector<std::string> events;
  std::shared_ptr<const DataNames> data_names;
  std::shared_ptr<const std::shared_ptr<const FlowTable>> flow;
};

struct LookBack::Chunk {
  Interval times;
  std::vector<std::shared_ptr<const Source>> sources;
  std::vector<TaskEvent> tasks;  // These cannot be copied as bytes.
  DerivedBatch snapshots;
  std::vector<std::uint8_t> bytes;
  std::size_t unpacked_size = 0;  // 0 unless the bytes are compressed.
  std::size_t memory = sizeof(Chunk);
  bool follows_hole = false;
};

std::uint32_t add_stack_item(DerivedBatch& into, const Origin& origin, Time time, const CallStack& stack) {
  auto frames = std::make_shared<std::vector<OpenFrame>>();
  const std::size_t count = std::min(stack.frames().size(), CallStack::kDeepest);
  frames->reserve(count);
  for (const Frame& frame : stack.frames().last(count))
    frames->push_back(
        {{frame.site, into.index_of(frame.mapping)}, frame.return_address, frame.entry, frame.exception});
  into.batch.tasks.push_back({.time = time,
                              .origin = into.index_of(origin),
                              .kind = TaskEvent::Kind::stack,
                              .stack = std::move(frames)});
  return static_cast<std::uint32_t>(into.batch.tasks.size() - 1);
}

LookBack::LookBack(std::size_t budget)
    : budget_(budget),
      chunk_bytes_(std::min(kUsualChunkBytes, budget / kLeastChunks)),
      open_(std::make_unique<Chunk>()) {}

LookBack::~LookBack() = default;

std::uint8_t* LookBack::room_for(std::size_t bytes) {
  if (used_ + bytes >= buffer_.size()) [[unlikely]] {
    buffer_.resize(used_ + bytes + chunk_bytes_);
  }
  return &buffer_[used_];
}

template <class Value>
void LookBack::put(std::span<const Value> values) {
  static_assert(std::is_trivially_copyable_v<Value>);
  if (values.empty()) return;
  std::memcpy(room_for(values.size_bytes()), values.data(), values.size_bytes());
  used_ += values.size_bytes();
}

template <class Value>
void LookBack::put_one(const Value& value) {
  put(std::span<const Value>(&value, 1));
}

void LookBack::use(const Batch& batch) {
  if (std::exchange(batch_, batch.serial) == batch.serial) return;
  const auto [entry, added] =
      sources_.try_emplace(batch.serial, static_cast<std::uint32_t>(open_->sources.size()));
  source_ = entry->second;
  if (!added) return;
  if (const auto earlier = earlier_sources_.find(batch.serial); earlier != earlier_sources_.end())
    return open_->sources.push_back(earlier->second);

  Source source{batch.serial, batch.origins, batch.mappings, batch.events, batch.data_names};
  for (const auto& known : flows_) {
    if (auto held = known.lock(); held && *held == batch.flow) source.flow = std::move(held);
  }
  if (!source.flow && batch.flow) {
    std::erase_if(flows_, [](const auto& known) { return known.expired(); });
    flows_.emplace_back(source.flow = std::make_shared<const std::shared_ptr<const FlowTable>>(batch.flow));
  }
  open_->memory +=
      sizeof(Source) + std::span(batch.origins).size_bytes() + std::span(batch.mappings).size_bytes();
  open_->sources.push_back(std::make_shared<const Source>(std::move(source)));
}

void LookBack::start_item(std::uint32_t source, const Span& span, Time time) {
  if (time != kNoTime) last_time_ = time;
  open_->times = {std::min(open_->times.from, last_time_), std::max(open_->times.to, last_time_)};
  put_one(Head{source, span.lane, span.kind, span.late});
}

void LookBack::put_task(std::uint32_t source, const Span& span, const TaskEvent& task) {
  start_item(source, {.kind = ItemKind::task, .late = span.late, .lane = span.lane}, task.time);
  open_->memory += memory_of(task);
}

void LookBack::add(const Batch& batch, const Span& span, const Run& run, const CallStack& stack) {
  if (std::exchange(stack_, stack.serial()) != stack.serial() && stacks_.try_emplace(stack_).second) {
    const std::uint32_t index = add_stack_item(open_->snapshots, batch[run.origin], run.time, stack);
    put_task(kSnapshots, span, open_->snapshots.batch.tasks[index]);
  }
  use(batch);
  start_item(source_, span, run.time);
  put_one(run);
  if (run.steps != 0) put_flow(batch, run);
  if (const Time end = batch.end_time_of(run); end > run.time) {
    open_->times.to = std::max(open_->times.to, end);
    if (!span.late) slot_ = slot_of(run.time);
  }
}

void LookBack::put_flow(const Batch& batch, const Run& run) {
  std::uint8_t* const start =
      room_for((run.steps * (sizeof(kWhole) + sizeof(Step))) + (run.marks * (sizeof(kWhole) + sizeof(Mark))));
  std::uint8_t* next = start;
  const auto write = [&next](const auto& value) {
    std::memcpy(next, &value, sizeof(value));
    next += sizeof(value);
  };
  MappingIndex mapping = kNoMapping;
  for (const Step step : batch.steps_of(run)) {
    if (std::exchange(mapping, step.mapping) == step.mapping) [[likely]] {
      write(step.path);
      continue;
    }
    write(kWhole);
    write(step);
  }
  Time time = run.time;
  std::uint32_t step = run.first_step;
  for (const Mark& mark : batch.marks_of(run)) {
    const std::uint64_t later = (mark.time - std::exchange(time, mark.time)).count();
    const std::uint32_t steps = mark.step - std::exchange(step, mark.step);
    if (later <= UINT16_MAX && steps < UINT8_MAX && mark.cycles <= UINT8_MAX) [[likely]] {
      write(ShortMark{static_cast<std::uint16_t>(later), static_cast<std::uint8_t>(steps),
                      static_cast<std::uint8_t>(mark.cycles)});
      continue;
    }
    write(kWhole);
    write(mark);
  }
  used_ += static_cast<std::size_t>(next - start);
}

void LookBack::add(const Batch& batch, const Span& span) {
  if (span.kind == ItemKind::kept) return;
  use(batch);
  for (std::uint32_t index = span.begin; index != span.end; ++index) {
    if (span.kind == ItemKind::task) {
      put_task(source_, span, open_->tasks.emplace_back(batch.tasks[index]));
      continue;
    }
    start_item(source_, span, batch.time_of(span.kind, index));
    if (span.kind == ItemKind::spe) put_one(batch.spe[index]);
    if (span.kind == ItemKind::gap) put_one(batch.gaps[index]);
    if (span.kind != ItemKind::sample) continue;
    put_one(batch.samples[index]);
    put(batch.frames_of(batch.samples[index]));
    put(batch.branches_of(batch.samples[index]));
  }
}

std::vector<std::uint8_t> LookBack::pack(Bytes bytes) {
  std::vector<std::uint8_t> packed(ZSTD_compressBound(bytes.size()));
  const std::size_t size = ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1);
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  return {packed.begin(), packed.begin() + static_cast<std::ptrdiff_t>(size)};
}

void LookBack::end_chunk() {
  if (used_ == 0) return;
  const Bytes bytes = Bytes(buffer_).first(std::exchange(used_, 0));
  if (memory_ + bytes.size() > budget_ / 2) {
    open_->bytes = pack(bytes);
    open_->unpacked_size = bytes.size();
  } else {
    open_->bytes.assign(bytes.begin(), bytes.end());
  }
  open_->memory += open_->bytes.size();
  memory_ += open_->memory;
  earlier_sources_.clear();
  for (const auto& source : open_->sources) earlier_sources_.emplace(source->serial, source);
  chunks_.push_back(std::exchange(open_, std::make_unique<Chunk>()));
  sources_.clear();
  stacks_.clear();
  batch_ = stack_ = 0;
  slot_.reset();
}

bool LookBack::is_over_budget() const {
  std::size_t memory = memory_;
  for (const auto& known : flows_) {
    if (const auto held = known.lock(); held && held->use_count() == 1) memory += (*held)->memory();
  }
  return !chunks_.empty() && memory > budget_;
}

Interval LookBack::oldest_times() const { return chunks_.front()->times; }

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

void LookBack::drop_oldest() {
  memory_ -= chunks_.front()->memory;
  chunks_.pop_front();
  items_.clear();
  unpacked_.clear();
}

Interval LookBack::drop_later(Time until, std::size_t most, const std::function<bool(Interval)>& unwanted) {
  Interval dropped;
  for (std::size_t index = 1; most != 0 && index < chunks_.size() && chunks_[index]->times.to < until;) {
    const Interval times = chunks_[index]->times;
    if (!unwanted(times)) {
      ++index;
      continue;
    }
    dropped = {std::min(dropped.from, times.from), std::max(dropped.to, times.to)};
    memory_ -= chunks_[index]->memory;
    chunks_.erase(chunks_.begin() + static_cast<std::ptrdiff_t>(index));
    if (index < chunks_.size()) {
      chunks_[index]->follows_hole = true;
    } else {
      open_->follows_hole = true;
    }
    --most;
  }
  return dropped;
}

bool LookBack::oldest_follows_hole() const { return chunks_.front()->follows_hole; }

}  // namespace tracepipe
