#pragma once

#include <memory>

#include "store/history/format.hpp"
#include "store/tpz/column.hpp"

struct ZSTD_DCtx_s;

namespace tracepipe::history {

// Reads one segment, as far as it is intact.
class SegmentReader {
 public:
  struct Step {
    StepTimes times;
    Bytes names;
    Bytes counts;
    std::size_t bytes = 0;  // In the file.
  };

  // Finds the steps, and decompresses none. Throws an Error for a later version; `name` is for that.
  SegmentReader(std::vector<std::uint8_t> bytes, const std::string& name);
  SegmentReader(const SegmentReader&) = delete;
  SegmentReader& operator=(const SegmentReader&) = delete;
  ~SegmentReader();

  [[nodiscard]] const Opening& opening() const { return opening_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }

  // Valid until the next call, and every id in it is in names(). Null if the step or an earlier one is
  // damaged.
  [[nodiscard]] const Counts* counts_of(std::size_t step);
  [[nodiscard]] const Names& names() const { return names_; }

  // What is wrong with it, as far as it has been read; null if nothing is.
  [[nodiscard]] const char* damage() const { return damage_; }
  // It ends within a step, as it does while that is being written or after a power cut.
  [[nodiscard]] bool is_cut_off() const { return cut_off_; }

 private:
  using Columns = std::vector<tpz::ColumnReader>;

  void find_steps(Bytes rest);
  Columns unpack(Bytes packed, std::size_t least_columns);
  void read_names(Columns columns);
  void read_counts(Columns columns);
  void add_weight(std::size_t weight);

  std::vector<std::uint8_t> bytes_;
  Opening opening_;
  std::vector<Step> steps_;
  const char* damage_ = nullptr;
  bool cut_off_ = false;

  ZSTD_DCtx_s* context_ = nullptr;
  std::vector<std::uint8_t> unpacked_;
  std::size_t named_steps_ = 0;
  bool names_damaged_ = false;
  Names names_;
  std::vector<std::uint16_t> depths_{0};  // By frame.
  RisingIds function_names_, frame_functions_, key_frames_;
  std::size_t weight_ = 0;
  Counts counts_;
};

}  // namespace tracepipe::history
