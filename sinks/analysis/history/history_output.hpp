#pragma once

#include <functional>
#include <memory>

#include "sinks/analysis/history/summary.hpp"

namespace tracepipe {

// Keeps steps in `folder`, which never exceeds `cap`. `stream` gives the ring's number for the run of perf
// that has just begun. See Opening::triggered.
[[nodiscard]] std::unique_ptr<StepOutput> make_history_output(std::string folder, std::uint64_t cap,
                                                              std::function<std::uint32_t()> stream,
                                                              bool triggered);

}  // namespace tracepipe
