#pragma once

#include "store/tpz/flow_writer.hpp"
#include "store/tpz/item_coding.hpp"
#include "store/tpz/spe_writer.hpp"
#include "store/tpz/time_coding.hpp"

namespace tracepipe::tpz {

// Turns items into the columns of one section's frames.
class SectionWriter {
 public:
  struct Progress {
    std::size_t spans = 0;
    std::uint32_t items = 0;  // Of the span after those.
  };

  // A frame is full once its columns hold about `bytes`, or it ends with runs of one lane that take
  // `lane_memory` once read. That bounds what a reader has to hold of each CPU to merge them.
  struct FrameSize {
    std::size_t bytes = 0;
    std::size_t lane_memory = 0;
  };

  SectionWriter(ColumnWriters& columns, PathCodes& codes, FrameSize frame_size);

  void write(const ClockAnchor& anchor);
  // Goes on from `done`, up to the end or until the frame is full.
  void write(std::span<const BatchSpan> spans, Progress& done);

  [[nodiscard]] bool frame_is_full() const { return full_; }
  [[nodiscard]] bool frame_has_items() const { return !times_.empty(); }
  [[nodiscard]] bool tables_are_full() const;
  [[nodiscard]] bool frame_has_flow() const { return flow_.steps_in_frame() != 0; }
  // True if an item was so large that readers would refuse the frame. No real trace comes near.
  [[nodiscard]] bool breaks_limits() const;

  // Completes the columns, says what they need, and returns the times of the frame's items.
  TimeRange finish_frame(CodeUse& use);

 private:
  template <class Item>
  void write_next(const std::vector<Item>& items, std::span<const BatchSpan> spans, Progress& done);
  void write_next(const std::vector<SpeSample>& items, std::span<const BatchSpan> spans, Progress& done);
  void write_item(const Batch& batch, const Span& span, const Run& run);
  void write_item(const Batch& batch, const Span& span, const KeptTrace& kept);
  template <class Item>
  void write_item(const Batch& batch, const Span& span, const Item& item);
  void write_order(std::uint32_t track, std::uint32_t thread);
  std::uint32_t write_order(const Span& span, OriginIndex origin);
  void count_items(std::size_t items, std::size_t about_bytes);

  ColumnWriters& columns_;
  PathCodes& codes_;
  FrameSize frame_size_;
  TableWriter tables_;
  FlowWriter flow_;
  SpeWriter spe_;
  ItemWriter others_;
  TimeWriter other_times_;
  std::vector<std::uint32_t> thread_on_track_;

  TimeRange times_;
  std::size_t items_ = 0;
  Cpu lane_ = kNoCpu;
  std::size_t lane_memory_ = 0;
  std::size_t unmeasured_bytes_ = 0;
  bool full_ = false;
  bool list_too_long_ = false;
};

}  // namespace tracepipe::tpz
