#include "store/tpz/frame_appender.hpp"

#include <utility>

namespace tracepipe::tpz {
namespace {

// Damage to its tables costs the rest of a chapter, but each chapter repeats them. So it ends once they
// are a small part of it, or after this many flushes: five minutes of a light load.
constexpr std::size_t kLeastChapterBytes = std::size_t{512} << 10U;
constexpr std::size_t kMostChapterBytes = std::size_t{16} << 20U;
constexpr std::size_t kChapterOverTables = 256;
constexpr std::uint32_t kMostChapterFlushes = 300;
// Bounds the writer's memory, of which about half as much is really taken.
constexpr std::size_t kFullTableWeight = std::size_t{32} << 20U;

// It is, if it is as precise, or if the two disagree: then the wall clock has been set, or has drifted.
bool is_better(const ClockAnchor& newer, const ClockAnchor& older) {
  const Time apart = std::min(newer.offset() - older.offset(), older.offset() - newer.offset());
  return newer.error <= older.error || apart > newer.error + older.error;
}

}  // namespace

void FrameAppender::start_stream(const Recording& recording) {
  recording_ = recording;
  anchor_.reset();
  watermark_.reset();
  unreleased_ = uncounted_ = {};
  stream_ = output_->start_stream();
  sequence_ = table_frames_ = 0;
  // The output is a valid .tpz from the start.
  open_chapter();
  write_tables();
}

void FrameAppender::note(const ClockAnchor& anchor) {
  if (anchor_ && !is_better(anchor, *anchor_)) return;
  anchor_ = anchor;
  anchor_is_new_ = true;
}

void FrameAppender::note(const Watermark& watermark) {
  if (unreleased_.empty() || watermark.until < unreleased_.from) return;
  if (!watermark_ || watermark.until >= watermark_->until) watermark_ = watermark;
}

void FrameAppender::open_chapter() {
  chapter_ = std::make_unique<ChapterWriter>(recording_);
  size_ = {};
  in_section_ = false;
  anchor_is_new_ = anchor_.has_value();
}

bool FrameAppender::chapter_is_full() const {
  return size_.bytes >=
             std::clamp(kChapterOverTables * size_.table_bytes, kLeastChapterBytes, kMostChapterBytes) ||
         size_.flushes >= kMostChapterFlushes || chapter_->weight() > kFullTableWeight ||
         output_->wants_new_chapter();
}

void FrameAppender::append(MadeFrame made) {
  if (!try_append(made) && !made.header.times.empty()) append_gap(made.header);
  wants_new_section_ = !in_section_ || chapter_is_full();
}

// If a frame is lost, so is the rest of its section.
bool FrameAppender::try_append(MadeFrame& made) {
  if (made.header.opens_section) {
    if (!chapter_ || chapter_is_full() || output_->lost_chapter()) open_chapter();
    chapter_->start_section();
    in_section_ = true;
  }
  in_section_ = in_section_ && made.packed;
  if (!in_section_) return false;
  chapter_->add(made.use);
  if (!write_tables() || !write(*made.packed)) return false;
  if (const TimeRange times = made.header.times; !times.empty()) {
    uncounted_.include({times.from, times.latest_known()});
    if (!made.header.in_order) unreleased_.include({times.from, times.latest_known()});
  }
  return true;
}

void FrameAppender::append_gap(const FrameHeader& lost) {
  ++own_gaps_;
  Batch batch;
  batch.origins.emplace_back();
  batch.gaps.push_back({.time = lost.times.from, .cause = GapCause::dropped});
  FrameMaker maker({.frame_size = {output_->frame_bytes(), kMostFrameBytes}, .in_order = lost.in_order},
                   [this](MadeFrame made) { try_append(made); });
  maker.write(std::array{BatchSpan{&batch, {.kind = ItemKind::gap, .end = 1}}});
  maker.end_section();
  in_section_ = false;
}

void FrameAppender::write_counters(Counters counters) {
  if (!chapter_ || output_->lost_chapter()) open_chapter();
  counters.gaps[raw(GapCause::dropped)] += own_gaps_;
  chapter_->write_counters(counters, stored_counters_);
  if (write_tables(std::exchange(uncounted_, {}))) stored_counters_ = counters;
}

// Counters alone wait for the next item, so that an idle recording wears no flash.
void FrameAppender::flush(const Counters& counters) {
  if (!uncounted_.empty() || watermark_) {
    write_counters(counters);
    ++size_.flushes;
    wants_new_section_ = !in_section_ || chapter_is_full();
  }
  if (std::exchange(unsynced_, false)) output_->sync();
}

void FrameAppender::close(const Counters& counters) {
  write_counters(counters);
  output_->close();
}

bool FrameAppender::write_tables(TimeRange counted_times) {
  if (std::exchange(anchor_is_new_, false)) chapter_->write(*anchor_);
  if (const std::optional watermark = std::exchange(watermark_, std::nullopt)) {
    chapter_->write(*watermark);
    unreleased_.from = plus(watermark->until, Time{1});
    if (watermark->until >= unreleased_.to) unreleased_ = {};
  }
  if (!chapter_->has_news()) return true;
  const bool counts_only = !counted_times.empty();
  std::optional frame =
      packer_.pack({.kind = FrameKind::tables, .opens_chapter = size_.frames == 0, .times = counted_times},
                   chapter_->finish_frame());
  if (!frame || chapter_->weight() > kMostTableWeight) {
    chapter_.reset();
    return in_section_ = false;
  }
  if (!counts_only) size_.table_bytes += frame->bytes.size();
  return write(*frame);
}

bool FrameAppender::write(PackedFrame& frame) {
  FrameHeader& header = frame.header;
  header.stream = stream_;
  header.sequence = sequence_;
  header.table_frames =
      static_cast<std::uint16_t>(table_frames_ + (header.kind == FrameKind::tables ? 1 : 0));
  if (anchor_) header.wall_offset = anchor_->signed_offset();
  if (!output_->write(frame.sealed(), header.opens_chapter)) {
    chapter_.reset();
    return in_section_ = false;
  }
  unsynced_ = true;
  ++sequence_;
  table_frames_ = header.table_frames;
  ++size_.frames;
  size_.bytes += frame.bytes.size();
  return true;
}

}  // namespace tracepipe::tpz
