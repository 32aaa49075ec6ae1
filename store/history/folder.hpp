// A history on disk: a flat folder of segments.
#pragma once

#include "decode/binaries/regular_file.hpp"
#include "store/history/segment_reader.hpp"

namespace tracepipe::history {

// What a segment's file name says.
struct SegmentName {
  static constexpr unsigned kTopLevel = 2;

  // Segments are numbered as they are begun. A merged one stands for all from `first` to `last`.
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  unsigned level = 0;  // How often its steps have been merged.

  [[nodiscard]] std::string path_in(const std::string& folder) const;
  bool operator==(const SegmentName&) const = default;
};

struct Listing {
  std::vector<SegmentName> current;   // Oldest first.
  std::vector<SegmentName> replaced;  // By a merged segment, whose writer has not yet deleted them.

  bool operator==(const Listing&) const = default;
};

// Empty if there is no such folder. Throws an Error if it cannot be read.
[[nodiscard]] Listing list_segments(const std::string& folder);

// A file that stays readable whatever the writer does to the folder. Each restart begins a segment, so there
// can be more small ones than descriptors, and those are copied.
class FileSnapshot {
 public:
  // Throws an Error, as bytes() does.
  FileSnapshot(std::string path, std::uint64_t size, OpenDescriptor descriptor);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::vector<std::uint8_t> bytes() const;
  [[nodiscard]] bool unchanged() const;

 private:
  std::string path_;
  std::uint64_t size_;
  OpenDescriptor descriptor_;
  std::vector<std::uint8_t> copy_;
};

struct SegmentFile {
  SegmentName name;
  std::string path;
  FileSnapshot file;

  // As long as it was when it was opened. Throws an Error.
  [[nodiscard]] std::unique_ptr<SegmentReader> read() const;
};

// Nothing if it has gone or is no regular file. Throws an Error if it may not be read.
[[nodiscard]] std::optional<SegmentFile> open_segment(const std::string& folder, SegmentName name);
// All of them as they were at one moment, oldest first.
[[nodiscard]] std::vector<SegmentFile> open_segments(const std::string& folder);

// Where the history of the ring in `folder` is.
[[nodiscard]] std::string folder_in_ring(const std::string& folder);

// The greatest StepTimes::stream so far, or 0.
[[nodiscard]] std::uint32_t last_stream(const std::string& folder);

}  // namespace tracepipe::history
