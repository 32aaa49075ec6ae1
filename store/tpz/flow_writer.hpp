#pragma once

#include "store/tpz/path_codes.hpp"
#include "store/tpz/table_writer.hpp"
#include "store/tpz/time_coding.hpp"

namespace tracepipe::tpz {

// Writes one section's runs, all but their origins.
class FlowWriter {
 public:
  FlowWriter(ColumnWriters& columns, TableWriter& tables, PathCodes& codes)
      : columns_(columns),
        tables_(tables),
        codes_(codes),
        times_(columns[Column::run_times], columns[Column::run_times_rest]) {}

  void write(const Batch& batch, const Run& run, std::uint32_t track);
  void finish_frame();

  [[nodiscard]] std::size_t steps_in_frame() const { return steps_in_frame_; }

 private:
  std::size_t write_steps(const Batch& batch, std::span<const Step> steps, FlowPosition& position);
  const Step* write_quick_steps(std::span<const Step> steps, PathCodes::Table& table, FlowPosition& position);
  std::size_t write_slow_step(const PathCodes::Table& table, PathId id, FlowPosition& position);
  void write_literal(const Block& block, bool taken, FlowPosition& position);
  void write_jump(FileOffset start, FlowPosition& position);
  void write_move(const Batch& batch, Location location, FlowPosition& position, bool push);
  void write_marks(const Batch& batch, const Run& run, bool steps_grew);

  ColumnWriters& columns_;
  TableWriter& tables_;
  PathCodes& codes_;
  TimeWriter times_;
  FlowPositions positions_;
  std::size_t steps_in_frame_ = 0;
};

}  // namespace tracepipe::tpz
