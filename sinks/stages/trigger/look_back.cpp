#include "sinks/stages/trigger/look_back.hpp"

#include <zstd.h>

#include <algorithm>
#include <cstring>

#include "sinks/stages/trigger/look_back_chunk.hpp"

namespace tracepipe {
namespace {

using namespace chunk_layout;

constexpr std::size_t kUsualChunkBytes = std::size_t{256} << 10U;
constexpr std::size_t kLeastChunks = 16;

std::size_t memory_of(const TaskEvent& task) {
  return sizeof(task) + (task.stack ? sizeof(Origin) + std::span(*task.stack).size_bytes() : 0);
}

}  // namespace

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
