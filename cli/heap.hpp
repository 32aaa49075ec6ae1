#pragma once

#include <cstdint>

namespace tracepipe {

// Suits the allocator to a pipeline that passes about `budget` bytes around. Call before any thread starts.
void prepare_heap(std::uint64_t budget);

}  // namespace tracepipe
