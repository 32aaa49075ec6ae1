#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decode/binaries/binary_store.hpp"
#include "decode/model/sink.hpp"
#include "store/time_selection.hpp"

namespace tracepipe {

namespace tpz {
struct ItemFrame;
}

// Gives the input's next bytes, waiting for them if need be; 0 at its end.
using ReadSome = std::function<std::size_t(std::span<std::uint8_t>)>;

struct StoredReadOptions {
  std::string time;  // --time: only the frames that it needs are read, and only its samples passed on.
  tpz::Summarised summarised;  // In a ring.
  bool follow = false;
  BinaryStore* binaries = nullptr;  // If set, supplies the names and lines that were not stored.
  // Called between frames, and about ten times a second while following. False ends the reading.
  std::function<bool(std::uint64_t bytes_read, bool waiting)> keep_going;
  // Says what `time` comes to on perf's clock for the items that follow, whenever that changes.
  // KeptTrace is passed on whole if it overlaps that, so its samples still have to be filtered.
  std::function<void(Time from, Time to)> on_time_range;
  // For a caller that reads the frames of items itself, and merges them by time. Its sink gets the rest.
  std::function<void(tpz::ItemFrame)> on_frame;
  std::function<void(const Watermark&)> on_watermark;
};

struct StoredReadResult {
  Counters counters;  // The writer's, for as much as was read.
  std::uint32_t version = 0;
  std::uint64_t chapters = 0;
  std::uint64_t frames = 0;
  std::vector<std::string> damage;    // What was cut off or corrupt, and where. Each is also a gap.
  std::vector<std::string> warnings;  // What is missing from an intact input, as after a ring's deletions.
};

// Whether `first_bytes` (at least 16, unless the input is shorter) open a .tpz.
[[nodiscard]] bool is_tpz(Bytes first_bytes);

// These pass what was stored to sink.begin(), anchor() and consume(), in the order in which it was
// written, which need not be that of time. They throw an Error for input that is no .tpz or ring.
StoredReadResult read_stored_path(const std::string& file_or_ring, const StoredReadOptions& options,
                                  Sink& sink);
StoredReadResult read_stored_stream(const ReadSome& read, const StoredReadOptions& options, Sink& sink);

// The bounds that --time gives for a perf stream, where only perf's own times can be meant.
// Throws an Error for bad syntax, or for a form that needs stored anchors.
[[nodiscard]] std::pair<Time, Time> parse_perf_time_range(std::string_view text);

}  // namespace tracepipe
