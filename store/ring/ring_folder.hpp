// A ring on disk: a flat folder of numbered segments, each a .tpz of its own.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include <cerrno>

#include "base/descriptor.hpp"

namespace tracepipe::tpz {

[[nodiscard]] std::string segment_path(const std::string& folder, std::uint64_t number);

// The numbers of whatever is named like a segment, oldest first. Throws an Error.
[[nodiscard]] std::vector<std::uint64_t> list_segments(const std::string& folder);

// False once the open file has been deleted, moved or replaced.
[[nodiscard]] bool is_at(const Descriptor& file, const std::string& path);

// Under a cap, sizes are rounded up to this and a folder counts as one, so that du agrees.
inline constexpr std::uint64_t kBlockBytes = 4096;

[[nodiscard]] constexpr std::uint64_t in_blocks(std::uint64_t bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

[[nodiscard]] constexpr bool is_disk_full(int code) { return code == ENOSPC || code == EDQUOT; }

[[nodiscard]] inline std::chrono::nanoseconds to_duration(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace tracepipe::tpz
