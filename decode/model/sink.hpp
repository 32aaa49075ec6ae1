#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decode/model/batch.hpp"
#include "ingest/counters.hpp"
#include "ingest/recording.hpp"

namespace tracepipe {

// How a run of tracepipe is doing.
struct Status {
  Counters counters;
  Time lag{};                      // From the newest time read to the newest that has left the window.
  std::uint64_t queued_jobs = 0;   // Read, and not yet decoded.
  std::uint64_t memory_bytes = 0;  // In flight, out of --memory.
  std::vector<Cpu> quiet_cpus;     // Traced CPUs whose trace is more than --window behind.
  std::chrono::milliseconds silent_for{};  // Since the last byte of input.
  bool input_ended = false;

  // Filled in by the sinks.
  std::uint64_t ring_bytes = 0;
  std::optional<std::chrono::seconds> ring_holds;  // At the current rate.
  TriggerCounts triggers;
  std::vector<std::string> warnings;  // Each is shown once, however often it is reported.
};

// Whatever comes after this and is no newer than `until` is late.
struct Watermark {
  Time until = kNoTime;
  Time newest = kNoTime;  // Of the records so far.
};

// What a shard has just finished.
enum class Pause : std::uint8_t {
  job,
  stripe,  // The input that follows goes to another shard.
  tick,    // A few times a second, if any sink with shards is_live().
  flush,
  end,  // Of the stream, and of the shard.
};

// What a shard has for its sink. It is applied on the sink's thread, in the order of the input.
struct Handover {
  std::function<void()> apply;
  std::size_t bytes = 0;  // That it holds until then.
};

// Takes samples. One thread makes all the calls. A sink that fails throws an Error.
//
// A sink whose work adds up can leave it to *shards*, one on each worker. A shard is a Sink too, but only
// gets anchors, items and hand_over(). Its sink gets all the other calls, and any items that no worker made.
class Sink {
 public:
  using ShardMaker = std::function<std::unique_ptr<Sink>()>;

  virtual ~Sink() = default;

  // False if it can take items before the reorder window. Each CPU's trace is in order even then,
  // but a span of SPE records can hold those of several lanes.
  [[nodiscard]] virtual bool needs_time_order() const { return true; }

  // If so, its runs can have marks.
  [[nodiscard]] virtual bool takes_marks() const { return false; }
  [[nodiscard]] virtual bool takes_items() const { return true; }

  // Asked after each begin(), and empty if it has no shards. Workers call the result at any time.
  [[nodiscard]] virtual ShardMaker shard_maker() { return {}; }
  // True if each shard must get long stretches of the input, in order, and be told where each ends.
  [[nodiscard]] virtual bool shards_need_stripes() const { return false; }
  [[nodiscard]] virtual Handover hand_over(Pause /*pause*/, const Watermark& /*watermark*/) { return {}; }

  // Called before any item, once the input is known to be a recording: the moment to create files.
  // Called again for each further stream or input, whose clock may start afresh.
  virtual void begin(const Recording& /*recording*/) {}
  virtual void anchor(const ClockAnchor& /*anchor*/) {}

  // The batch is valid during the call only, but its mappings and flow table can be shared.
  // Spans of different batches interleave, and can be as short as one item.
  virtual void consume(const Batch& batch, const Span& span) = 0;
  // The same for many spans, for a sink that gains by looking ahead.
  virtual void consume_each(std::span<const BatchSpan> spans) {
    for (const BatchSpan& each : spans) consume(*each.batch, each.span);
  }

  // Makes what has been consumed visible to readers. Called every --flush if there is anything new,
  // when input goes quiet, and a few times a second throughout for a sink that is_live().
  virtual void flush(const Status& /*status*/) {}
  [[nodiscard]] virtual bool is_live() const { return false; }

  // Called once after the last item, if begin() was.
  virtual void finish(const Status& /*status*/) {}

  // Adds what only the sink knows: bytes stored, warnings.
  virtual void describe(Status& /*status*/) const {}

  // True once nobody reads its output any more, as after `| head`.
  [[nodiscard]] virtual bool closed() const { return false; }
};

}  // namespace tracepipe
