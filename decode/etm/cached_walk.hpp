#pragma once

#include "decode/etm/flow_follower.hpp"
#include "decode/etm/path_cache.hpp"
#include "decode/etm/timestamp_sieve.hpp"

namespace tracepipe {

// The native engine's hot loop. It takes atoms, plain addresses, timestamps and cycle counts, which are
// nearly all of a trace, for as long as the code does what they say. It stops in front of anything else, with
// the reader and the follower just as if they had done the work.
void walk_cached(PacketReader& reader, FlowFollower& follower, FlowBuilder& builder, PathCache& cache,
                 PacketShapes& shapes, TimestampSieve& sieve);

// The same for trace that stays inside a mapping whose code is not at hand, such as a whole kernel's.
void skip_trace_in(const Mapping& missing, PacketReader& reader, FlowBuilder& builder);

}  // namespace tracepipe
