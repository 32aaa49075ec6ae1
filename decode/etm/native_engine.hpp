#pragma once

#include "decode/etm/flow_builder.hpp"
#include "decode/etm/path_cache.hpp"
#include "decode/etm/resumption.hpp"
#include "decode/etm/timestamp_sieve.hpp"

namespace tracepipe {

// Our own decoder for non-speculative ETMv4 and ETE in AArch64, which is what Linux systems produce.
// Its cache belongs to one FlowWorkspace, and must be replaced with it.
class NativeEngine {
 public:
  [[nodiscard]] static bool supports(const EtmConfig& config);

  // Gives up at the first AArch32 context, and says where OpenCSD has to go on.
  std::optional<Resumption> decode(FlowBuilder& builder, const Resumption& from);

  [[nodiscard]] const PathCache& cache() const { return cache_; }

 private:
  PathCache cache_;
  PacketShapes shapes_;
  TimestampSieve sieve_;
};

}  // namespace tracepipe
