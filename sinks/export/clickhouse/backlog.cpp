#include "sinks/export/clickhouse/backlog.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "sinks/analysis/history/step_coding.hpp"
#include "store/history/folder_writer.hpp"

namespace tracepipe::clickhouse {

Backlog::Listing FolderBacklog::list() {
  Listing listing{history::list_segments(folder_).current};
  if (std::error_code gone; !listing.segments.empty())
    listing.newest_bytes = std::filesystem::file_size(listing.segments.back().path_in(folder_), gone);
  return listing;
}

std::unique_ptr<history::SegmentReader> FolderBacklog::read(history::SegmentName name) {
  const std::optional file = history::open_segment(folder_, name);
  return file ? file->read() : nullptr;
}

Backlog::Listing MemoryBacklog::list() {
  const std::lock_guard lock(mutex_);
  Listing listing{.newest_bytes = segments_.empty() ? 0 : segments_.back().size()};
  for (std::uint64_t number = first_number_; number < first_number_ + segments_.size(); ++number)
    listing.segments.push_back({number, number});
  return listing;
}

std::unique_ptr<history::SegmentReader> MemoryBacklog::read(history::SegmentName name) {
  std::vector<std::uint8_t> bytes;
  if (const std::lock_guard lock(mutex_); name.first >= first_number_) {
    const std::string& segment = segments_[name.first - first_number_];
    bytes.assign(segment.begin(), segment.end());
  }
  return bytes.empty() ? nullptr : std::make_unique<history::SegmentReader>(std::move(bytes), "the backlog");
}

void MemoryBacklog::release_before(std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  while (first_number_ < number && segments_.size() > 1) drop_oldest();
}

void MemoryBacklog::drop_oldest() {
  bytes_ -= segments_.front().size();
  segments_.pop_front();
  ++first_number_;
}

std::uint32_t MemoryBacklog::begin(const history::Opening& opening) {
  opening_ = opening;
  writer_.reset();
  return ++stream_;
}

void MemoryBacklog::write(const StepSummary& step) {
  // The sender reads all of the newest segment for each step.
  constexpr std::uint64_t kMostSegmentBytes = std::uint64_t{1} << 20U;
  for (std::size_t most_rows = history::FolderWriter::kUsualRows; most_rows != 0;) {
    const bool begins = !writer_;
    if (begins) writer_.emplace(opening_);
    const std::optional bytes = spell(bounded(step, most_rows), *writer_);
    if (!bytes) {
      writer_.reset();
      if (begins) most_rows /= 2;
      continue;
    }
    const std::lock_guard lock(mutex_);
    if (begins) segments_.emplace_back();
    segments_.back() += *bytes;
    bytes_ += bytes->size();
    if (segments_.back().size() >= std::min(kMostSegmentBytes, cap_ / 8) || writer_->is_crowded()) {
      segments_.back().shrink_to_fit();
      writer_.reset();
    }
    while (bytes_ > cap_ && segments_.size() > 1) drop_oldest();
    return;
  }
  throw Error(ExitStatus::system_failed, "even the totals of one step are too large to send");
}

}  // namespace tracepipe::clickhouse
