#pragma once

#include <optional>
#include <vector>

#include "decode/model/trigger.hpp"

namespace tracepipe {

// One --trigger.
struct TriggerRule {
  Trigger::Cause cause = Trigger::Cause::signal;
  std::string function;  // As typed, for a call or a slow call.
  Time longer_than{};

  // "SYMBOL", "SYMBOL>2ms", "signal" or "fault". Throws an Error for anything else.
  [[nodiscard]] static TriggerRule parse(std::string_view text);
};

struct TriggerOptions {
  std::vector<TriggerRule> rules;
  Time before = std::chrono::milliseconds(10);
  Time after = std::chrono::milliseconds(1);
  Time holdoff = std::chrono::seconds(1);
  std::optional<std::uint64_t> most;
  std::size_t memory = 0;  // For the look-backs of all outputs.

  [[nodiscard]] bool has(Trigger::Cause cause) const;
};

}  // namespace tracepipe
