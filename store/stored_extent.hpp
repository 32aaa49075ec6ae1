#pragma once

#include <optional>
#include <string>

#include "base/types.hpp"

namespace tracepipe {

// The time that a .tpz or a ring holds.
struct StoredExtent {
  Time first = kEndOfTime;
  Time last = kNoTime;
  std::optional<std::pair<WallTime, WallTime>> wall;  // Of the part that has anchors.

  // Reads only the frames' headers. Anything but a .tpz or a ring adds nothing.
  void add(const std::string& file_or_ring);
  void add(Time from, Time to, std::optional<std::int64_t> wall_offset);
};

}  // namespace tracepipe
