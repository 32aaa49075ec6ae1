#pragma once

#include <memory>

#include "decode/model/sink.hpp"
#include "sinks/analysis/history/summary.hpp"

namespace tracepipe {

// Counts samples by steps of time, and gives each step to `output` once its time has passed. Steps start at
// whole multiples of `step` on the wall clock, where that is known. `etm_stack_depth` is 0 for no stacks.
// `memory` is as for --memory.
[[nodiscard]] std::unique_ptr<Sink> make_summariser(Time step, std::uint32_t etm_stack_depth,
                                                    std::uint64_t memory, std::unique_ptr<StepOutput> output);

}  // namespace tracepipe
