#include "store/ring/ring_extent.hpp"

#include "store/ring/ring_folder.hpp"
#include "store/tpz/frame_scanner.hpp"

namespace tracepipe::tpz {
namespace {

std::vector<FrameHeader> headers_in(const std::string& path) {
  std::vector<FrameHeader> headers;
  const auto source = open_segment_source(path);
  if (!source) return headers;
  source->catch_up();
  FrameScanner scanner(*source);
  for (Frame frame;;) {
    const FrameScanner::Found found = scanner.next(frame);
    if (found == FrameScanner::Found::garbage) continue;
    if (found != FrameScanner::Found::frame) return headers;
    if (frame.header.kind != FrameKind::end_of_file) headers.push_back(frame.header);
  }
}

bool has_items(const FrameHeader& header) { return header.kind == FrameKind::items && !header.times.empty(); }

}  // namespace

RingExtent extent_of_ring(const std::string& folder) {
  constexpr unsigned kFirstFrames = 3;
  RingExtent extent;
  unsigned frames = 0;
  const std::vector<std::uint64_t> numbers = list_segments(folder);
  std::optional<std::uint32_t> started;
  for (auto number = numbers.begin(); number != numbers.end() && !extent.first; ++number) {
    for (const FrameHeader& header : headers_in(segment_path(folder, *number))) {
      if (header.sequence == 0) started = header.stream;
      if (!has_items(header)) continue;
      if (!extent.first) {
        extent.first = header;
        extent.has_start = started == header.stream;
      }
      // One frame can hold nothing but the old trace of an idle CPU.
      if (header.stream == extent.first->stream && frames++ < kFirstFrames)
        extent.deleted_until = std::max(extent.deleted_until, header.times.latest_known());
    }
  }
  for (auto number = numbers.rbegin(); number != numbers.rend() && extent.last.empty(); ++number) {
    extent.last = headers_in(segment_path(folder, *number));
    std::erase_if(extent.last, [](const FrameHeader& header) { return !has_items(header); });
  }
  return extent;
}

}  // namespace tracepipe::tpz
