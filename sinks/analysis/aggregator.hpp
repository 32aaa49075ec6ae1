#pragma once

#include <memory>
#include <optional>

#include "decode/model/batch.hpp"
#include "ingest/recording.hpp"
#include "sinks/analysis/block_counts.hpp"

namespace tracepipe {

// What keeps memory from growing with the length of the trace. None changes a total.
struct AggregatorLimits {
  // A profile that reaches this many rows loses its pids and tids, and keeps the names. 0: no limit.
  std::size_t rows_with_ids = 0;
  // From this many rows and stacks on, a new call stack is cut to "[truncated]" and the last caller.
  std::size_t rows_with_stacks = std::size_t{1} << 19U;
  // At this many rows by data address, the rarer half are added up under RowKey::kOtherData.
  std::size_t data_rows = std::size_t{1} << 17U;
};

struct DetailedProfile {
  Profile profile;
  std::optional<Profile> details;
  std::vector<TimedBlocks> blocks;  // Nearly all the details of ETM are here, and not in those rows.
};

// Counts samples of every kind into a Profile. One thread drives it.
class Aggregator {
 public:
  // With `details` it fills a second profile in the same pass, which costs far less than a second Aggregator.
  // They tell code apart more finely, and else only time. Neither grouping may have a data key or ETM stacks.
  explicit Aggregator(const Grouping& grouping, const AggregatorLimits& limits = {},
                      const std::optional<Grouping>& details = std::nullopt);
  Aggregator(Aggregator&&) noexcept;
  Aggregator& operator=(Aggregator&&) noexcept;
  ~Aggregator();

  [[nodiscard]] const Grouping& grouping() const;
  // True if it builds call stacks from ETM, which follow a thread from CPU to CPU.
  [[nodiscard]] bool needs_time_order() const;
  [[nodiscard]] bool takes_marks() const;

  // Call this from Sink::begin(): no call stack goes on from one recording into the next.
  void begin(std::string_view host = {});
  // From now on, and until the next begin(), quanta of time are those of the wall clock.
  void use_wall_clock(const ClockAnchor& anchor);
  void consume(const Batch& batch, const Span& span);
  // Consumes SPE records up to the first whose time is not in this period, and says how many. Not for a
  // grouping by data.
  std::uint32_t consume_records(const Batch& batch, const Span& span, Time from, Time length);

  // A rough estimate of what take() would free, which is quick to make.
  [[nodiscard]] std::size_t memory() const;
  // What the cost of take() goes by: the rows, and the paths of ETM.
  [[nodiscard]] std::size_t size() const;
  // What was consumed since the last call. The cost grows with the code that ran, not with the trace.
  [[nodiscard]] Profile take();
  [[nodiscard]] DetailedProfile take_all();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tracepipe
