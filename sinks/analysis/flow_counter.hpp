#pragma once

#include <memory>

#include "sinks/analysis/block_counter.hpp"

namespace tracepipe {

// Counts ETM flow. It keeps counts of its own, which reach the builder only now and then.
class FlowCounter {
 public:
  virtual ~FlowCounter() = default;

  // A new recording starts.
  virtual void begin() {}
  // Takes spans of every kind.
  virtual void consume(const Batch& batch, const Span& span) = 0;
  // How much it has met since it last settled, where that is not in the builder's rows.
  [[nodiscard]] virtual std::size_t paths() const { return 0; }
  // Moves every count into the builder, and forgets all of the builder's ids.
  virtual void settle() = 0;
};

// Without call stacks: one increment for each step, however many profiles it fills.
[[nodiscard]] std::unique_ptr<FlowCounter> make_path_counter(std::span<const ProfileParts> profiles);

// With call stacks: a hash lookup for each step and each call.
[[nodiscard]] std::unique_ptr<FlowCounter> make_stack_counter(const ProfileParts& parts);

}  // namespace tracepipe
