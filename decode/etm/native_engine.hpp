#pragma once

#include "decode/etm/etm_engine.hpp"
#include "decode/etm/path_cache.hpp"

namespace tracepipe {

// Our own decoder for non-speculative ETMv4 and ETE in AArch64, which is what Linux systems produce.
// Its cache belongs to one FlowWorkspace, and must be replaced with it.
class NativeEngine final : public EtmEngine {
 public:
  [[nodiscard]] static bool supports(const EtmConfig& config);

  // Gives up at the first AArch32 context.
  std::optional<Resumption> decode(FlowBuilder& builder, const Resumption& from) override;

  [[nodiscard]] const PathCache& cache() const { return cache_; }

 private:
  PathCache cache_;
};

}  // namespace tracepipe
