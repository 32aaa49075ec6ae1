#pragma once

#include <string>
#include <vector>

#include "store/tpz/frame.hpp"

namespace tracepipe::tpz {

// Where a ring starts and ends, from the headers of its frames.
struct RingExtent {
  std::optional<FrameHeader> first;  // The first that has items. Absent if the ring is empty.
  bool has_start = false;            // Nothing of that frame's stream has been deleted.
  Time deleted_until{};              // Else, about how far the deleted frames reached.
  std::vector<FrameHeader> last;     // Those of the last segment that has any items.
};

// Throws an Error if the folder cannot be read.
[[nodiscard]] RingExtent extent_of_ring(const std::string& folder);

}  // namespace tracepipe::tpz
