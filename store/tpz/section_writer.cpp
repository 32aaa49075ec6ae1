#include "store/tpz/section_writer.hpp"

#include <utility>

namespace tracepipe::tpz {
namespace {

// Bounds a worker's memory, of which about half as much is really taken.
constexpr std::size_t kFullTableWeight = std::size_t{8} << 20U;

// Adding up the columns after each item would cost as much as writing it.
constexpr std::size_t kMeasureEveryBytes = 2048;
constexpr std::size_t kBytesPerItem = 8;

// About how many bytes an item takes beyond kBytesPerItem.
std::size_t bulk_of(const Run& run) { return std::size_t{2} * (run.steps + run.marks); }
std::size_t bulk_of(const Sample& sample) {
  return (std::size_t{4} * sample.frames) + (std::size_t{8} * sample.branches);
}
std::size_t bulk_of(const KeptTrace& kept) { return kMeasureEveryBytes + kept.piece.bytes.size(); }
std::size_t bulk_of(const auto& /*item*/) { return 0; }

}  // namespace

SectionWriter::SectionWriter(ColumnWriters& columns, PathCodes& codes, FrameSize frame_size)
    : columns_(columns),
      codes_(codes),
      frame_size_(frame_size),
      tables_(columns),
      flow_(columns, tables_, codes),
      spe_(columns, tables_),
      others_(columns, tables_),
      other_times_(columns[Column::other_times], columns[Column::other_times_rest]) {}

bool SectionWriter::tables_are_full() const { return tables_.weight() > kFullTableWeight; }

bool SectionWriter::breaks_limits() const {
  return list_too_long_ || tables_.weight() > kMostTableWeight || flow_.steps_in_frame() > kMostFrameSteps;
}

void SectionWriter::count_items(std::size_t items, std::size_t about_bytes) {
  items_ += items;
  unmeasured_bytes_ += about_bytes;
  if (unmeasured_bytes_ < kMeasureEveryBytes) [[likely]] {
    return;
  }
  unmeasured_bytes_ = 0;
  full_ = size_of(columns_) >= frame_size_.bytes || lane_memory_ >= frame_size_.lane_memory ||
          items_ >= kMostFrameItems - kMeasureEveryBytes || tables_are_full();
}

void SectionWriter::write_order(std::uint32_t track, std::uint32_t thread) {
  if (track >= thread_on_track_.size()) [[unlikely]] {
    thread_on_track_.resize(std::size_t{track} + 1);
  }
  std::uint64_t code = order_of(track);
  if (thread_on_track_[track] != thread) {
    thread_on_track_[track] = thread;
    columns_[Column::threads].varint(thread);
    ++code;
  }
  columns_[Column::order].varint(code);
}

// Returns the track.
[[gnu::noinline]] std::uint32_t SectionWriter::write_order(const Span& span, OriginIndex origin) {
  const TableWriter::Source& source = tables_.source_of(span, origin);
  write_order(source.track, source.thread);
  return source.track;
}

void SectionWriter::write_item(const Batch& batch, const Span& span, const Run& run) {
  times_.include(batch.end_time_of(run));
  lane_memory_ += (run.steps * sizeof(Step)) + ((run.marks + std::size_t{1}) * sizeof(Run));
  flow_.write(batch, run, write_order(span, run.origin));
}

void SectionWriter::write_item(const Batch& batch, const Span& span, const KeptTrace& kept) {
  const TableWriter::Source source = tables_.source_of(span, Origin{});
  write_order(source.track, source.thread);
  other_times_.write(kept.time);
  others_.write(batch, kept);
  times_.include(times_of(kept).to);
  list_too_long_ |= std::max({kept.threads.size(), kept.mappings.size(), kept.switches.size(),
                              kept.used.size()}) > kMostListEntries;
}

template <class Item>
void SectionWriter::write_item(const Batch& batch, const Span& span, const Item& item) {
  write_order(span, item.origin);
  other_times_.write(item.time);
  others_.write(batch, item);
  if constexpr (std::is_same_v<Item, Sample>) {
    if (item.address != 0)
      std::ignore =
          tables_.data_names().at(batch.data_names.get(), batch[item.origin].pid, item.address, item.time);
    list_too_long_ |= std::max(item.frames, item.branches) > kMostListEntries;
  }
}

template <class Item>
void SectionWriter::write_next(const std::vector<Item>& items, std::span<const BatchSpan> spans,
                               Progress& done) {
  const Batch& batch = *spans[done.spans].batch;
  const Span& span = spans[done.spans].span;
  tables_.select(batch);
  std::uint32_t index = span.begin + done.items;
  for (; index != span.end && !full_; ++index) {
    const Item& item = items[index];
    // A large item has a frame to itself, so that nothing is lost with it if it has to be dropped.
    const std::size_t bulk = bulk_of(item);
    if (bulk != 0 && bulk > frame_size_.bytes && frame_has_items()) {
      full_ = true;
      break;
    }
    times_.include(item.time);
    write_item(batch, span, item);
    count_items(1, kBytesPerItem + bulk);
  }
  done = index == span.end ? Progress{done.spans + 1} : Progress{done.spans, index - span.begin};
}

// Writes a stretch of SPE records that have one origin.
void SectionWriter::write_next(const std::vector<SpeSample>& items, std::span<const BatchSpan> spans,
                               Progress& done) {
  const auto& [batch, span] = spans[done.spans];
  const std::span left = span.of(items).subspan(done.items);
  const std::span samples = left.first(std::min(left.size(), SpeWriter::kMostAtOnce));
  const OriginIndex origin = samples.front().origin;
  const auto end =
      std::ranges::find_if(samples, [origin](const SpeSample& sample) { return sample.origin != origin; });
  const auto count = static_cast<std::uint32_t>(end - samples.begin());
  done = count == left.size() ? Progress{done.spans + 1} : Progress{done.spans, done.items + count};

  tables_.select(*batch);
  const TableWriter::Source& source = tables_.source_of(span, origin);
  write_order(source.track, source.thread);
  columns_[Column::order].repeat_varint(order_of(source.track), count - 1);
  spe_.write({samples.first(count), batch, source.serial, source.track}, times_);
  count_items(count, count * kBytesPerItem);
}

void SectionWriter::write(std::span<const BatchSpan> spans, Progress& done) {
  while (done.spans < spans.size() && !full_) {
    const BatchSpan& next = spans[done.spans];
    if (std::exchange(lane_, next.span.lane) != next.span.lane) lane_memory_ = 0;
    next.batch->with_items(next.span.kind, [&](const auto& items) { write_next(items, spans, done); });
  }
}

void SectionWriter::write(const ClockAnchor& anchor) {
  columns_[Column::order].varint(kOrderAnchor);
  write_anchor(columns_[Column::records], anchor);
  count_items(1, kBytesPerItem);
}

TimeRange SectionWriter::finish_frame(CodeUse& use) {
  use = tables_.finish_frame();
  use.paths = codes_.finish_frame();
  flow_.finish_frame();
  spe_.finish_frame();
  other_times_.forget_unit();
  items_ = lane_memory_ = 0;
  full_ = false;
  return std::exchange(times_, {});
}

}  // namespace tracepipe::tpz
