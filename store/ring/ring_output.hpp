#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>

#include "store/tpz/frame_output.hpp"

namespace tracepipe::tpz {

inline constexpr std::uint64_t kLeastRingBytes = std::uint64_t{2} << 20U;

struct RingSettings {
  std::string folder;
  std::uint64_t max_size = kLeastRingBytes;
  std::optional<std::chrono::nanoseconds> max_age;
  // For a history, which outlives the segments and tells streams apart by their numbers.
  std::uint64_t least_number = 1;
  std::function<void(std::uint32_t stream)> on_stream;

  // Tests replace these, to fill the disk and to let days pass. Empty means the system's.
  std::function<ssize_t(int descriptor, Bytes bytes, off_t offset)> write_at;
  std::function<std::chrono::nanoseconds()> time_since_boot;
};

// Keeps the newest frames in a folder that never exceeds its cap.
// Throws an Error at once if the folder has a writer already.
[[nodiscard]] std::unique_ptr<FrameOutput> make_ring_output(RingSettings settings);

}  // namespace tracepipe::tpz
