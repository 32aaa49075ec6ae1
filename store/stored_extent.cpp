#include "store/stored_extent.hpp"

#include <filesystem>

#include "store/ring/ring_folder.hpp"
#include "store/tpz/frame_scanner.hpp"

namespace tracepipe {
namespace {

void include(const tpz::FrameHeader& header, StoredExtent& extent) {
  if (header.kind != tpz::FrameKind::items || header.times.empty() || header.times.latest_known() == kNoTime)
    return;
  const Time last = header.times.latest_known();
  extent.add(header.times.from == kNoTime ? last : header.times.from, last, header.wall_offset);
}

void add_file(const std::string& path, StoredExtent& extent) {
  const auto source = tpz::open_segment_source(path);
  if (!source) return;
  source->catch_up();
  if (!is_tpz(source->view(0, tpz::kSignature.size()))) return;
  using Found = tpz::FrameScanner::Found;
  tpz::FrameScanner scanner(*source);
  tpz::Frame frame;
  for (Found found = scanner.next(frame); found == Found::frame || found == Found::garbage;
       found = scanner.next(frame)) {
    if (found == Found::frame) include(frame.header, extent);
  }
}

}  // namespace

void StoredExtent::add(Time from, Time to, std::optional<std::int64_t> wall_offset) {
  first = std::min(first, from);
  last = std::max(last, to);
  if (!wall_offset) return;
  const auto on_wall = [&](Time time) {
    return WallTime(std::chrono::nanoseconds(time.count() + static_cast<std::uint64_t>(*wall_offset)));
  };
  const auto [start, end] = wall.value_or(std::pair(on_wall(from), on_wall(to)));
  wall.emplace(std::min(start, on_wall(from)), std::max(end, on_wall(to)));
}

void StoredExtent::add(const std::string& file_or_ring) {
  std::error_code unknown;
  if (!std::filesystem::is_directory(file_or_ring, unknown)) return add_file(file_or_ring, *this);
  for (const std::uint64_t number : tpz::list_segments(file_or_ring))
    add_file(tpz::segment_path(file_or_ring, number), *this);
}

}  // namespace tracepipe
