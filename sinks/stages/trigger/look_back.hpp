// The items that wait to see whether a trigger will want them.
//
// They are held in chunks. ETM flow takes four bytes for a path of about a dozen branches, and four for a
// mark. Once half of the budget is used, further chunks are compressed with zstd as well.
//
// Runs come in with their marks, in the order of their starts. Only a chunk that is wanted pays for being
// cut at those and merged by time. So a chunk should end between slots, where no run reaches into the next.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "base/hash.hpp"
#include "decode/model/marks.hpp"
#include "sinks/stages/call_stacks.hpp"
#include "sinks/stages/derived_batch.hpp"

namespace tracepipe {

// Both ends are included.
struct Interval {
  Time from = kEndOfTime;
  Time to{};

  [[nodiscard]] bool overlaps(Interval other) const { return from <= other.to && other.from <= to; }
};

// Appends a thread's stack to a batch, as an item that CallStacks takes up. Returns its index.
std::uint32_t add_stack_item(DerivedBatch& into, const Origin& origin, Time time, const CallStack& stack);

class LookBack {
 public:
  // One item of the oldest chunk.
  struct Item {
    Batch* batch;
    Span span;
    Time time;      // For an item that has none, that of the one before it.
    bool snapshot;  // The stack of a thread that is about to run in this chunk for the first time.
  };

  explicit LookBack(std::size_t budget);
  LookBack(const LookBack&) = delete;
  LookBack& operator=(const LookBack&) = delete;
  ~LookBack();

  // `stack` is that of the run's first instruction.
  void add(const Batch& batch, const Span& span, const Run& run, const CallStack& stack);
  // Items of the other kinds. Undecoded trace is left out.
  void add(const Batch& batch, const Span& span);

  [[nodiscard]] bool chunk_is_full() const { return used_ >= chunk_bytes_; }
  // Whether it may end before an item of that time.
  [[nodiscard]] bool chunk_may_end(Time next) const { return slot_ != slot_of(next) || used_ >= budget_ / 2; }
  // Only the items before this can be taken out.
  void end_chunk();

  [[nodiscard]] bool empty() const { return chunks_.empty(); }
  [[nodiscard]] bool is_over_budget() const;
  [[nodiscard]] Interval oldest_times() const;
  // Whether drop_later() took the chunk before it.
  [[nodiscard]] bool oldest_follows_hole() const;
  // Unpacks the oldest chunk. The items are valid until it is dropped.
  [[nodiscard]] std::span<const Item> oldest_items();
  void drop_oldest();

  // Drops chunks that follow the oldest, up to the first that reaches `until`, or after `most` of them.
  // Returns the times of all that it dropped.
  Interval drop_later(Time until, std::size_t most, const std::function<bool(Interval)>& unwanted);

 private:
  struct Source;
  struct Chunk;

  void use(const Batch& batch);
  void start_item(std::uint32_t source, const Span& span, Time time);
  std::uint8_t* room_for(std::size_t bytes);
  template <class Value>
  void put(std::span<const Value> values);
  template <class Value>
  void put_one(const Value& value);
  void put_flow(const Batch& batch, const Run& run);
  void put_task(std::uint32_t source, const Span& span, const TaskEvent& task);
  [[nodiscard]] static std::vector<std::uint8_t> pack(Bytes bytes);
  void unpack(const Chunk& chunk, Bytes bytes);
  void merge_by_time();

  std::size_t budget_;
  std::size_t chunk_bytes_;
  std::deque<std::unique_ptr<Chunk>> chunks_;
  std::size_t memory_ = 0;  // Of those.
  // Each flow table is held through one pointer, so that its count tells when only the look-back has it.
  std::vector<std::weak_ptr<const std::shared_ptr<const FlowTable>>> flows_;

  // The chunk that is being filled.
  std::unique_ptr<Chunk> open_;
  std::vector<std::uint8_t> buffer_;
  std::size_t used_ = 0;
  Time last_time_ = kNoTime;
  std::optional<std::uint64_t> slot_;            // Of its latest run whose marks move the time.
  IdMap<std::uint64_t, std::uint32_t> sources_;  // By Batch::serial.
  IdMap<std::uint64_t, std::shared_ptr<const Source>> earlier_sources_;  // Those of the chunk before.
  std::uint64_t batch_ = 0;
  std::uint32_t source_ = 0;
  IdMap<std::uint64_t, bool> stacks_;  // Those with a snapshot, by CallStack::serial().
  std::uint64_t stack_ = 0;

  std::deque<Batch> unpacked_;
  std::vector<Item> items_;
};

}  // namespace tracepipe
