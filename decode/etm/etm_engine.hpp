#pragma once

#include <vector>

#include "decode/etm/flow_builder.hpp"

namespace tracepipe {

// Where an engine takes up a piece.
struct Resumption {
  std::size_t position = 0;
  // Packets that bring a fresh decoder to the state that the bytes before `position` left.
  std::vector<std::uint8_t> prelude;
};

// Reads a piece's packets and tells a FlowBuilder what ran. Driven by one thread.
class EtmEngine {
 public:
  virtual ~EtmEngine() = default;

  // Returns where another engine has to go on, if this one meets trace that is beyond it.
  virtual std::optional<Resumption> decode(FlowBuilder& builder, const Resumption& from) = 0;
};

}  // namespace tracepipe
