#pragma once

#include "decode/etm/traced_thread.hpp"

namespace tracepipe {

// The piece with just those threads and mappings that decoding it can need, found without decoding.
[[nodiscard]] KeptTrace keep_trace(EtmPiece piece, const EtmSurroundings& surroundings);

// Records that `spans` and `steps` of the batch were decoded from it.
void mark_decoded(KeptTrace& kept, const Batch& batch, std::span<const Span> spans,
                  std::span<const Step> steps);

}  // namespace tracepipe
