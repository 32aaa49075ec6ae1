#pragma once

#include <memory>
#include <vector>

#include "decode/etm/etm_engine.hpp"

namespace tracepipe {

class OpencsdTree;

// Decodes any CoreSight trace with OpenCSD, and checks its ranges against the code, which it does not.
class OpencsdEngine final : public EtmEngine {
 public:
  OpencsdEngine();
  ~OpencsdEngine() override;

  std::optional<Resumption> decode(FlowBuilder& builder, const Resumption& from) override;

 private:
  OpencsdTree& tree_for(const EtmConfig& config);

  std::vector<std::unique_ptr<OpencsdTree>> trees_;
};

}  // namespace tracepipe
