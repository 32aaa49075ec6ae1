#pragma once

#include <memory>
#include <string>

#include "sinks/analysis/calls/call_detail.hpp"

namespace tracepipe {

// A Perfetto trace of the calls that `calls` chose, on a track per thread.
[[nodiscard]] std::unique_ptr<CallTimeline> perfetto_timeline(std::string path);

}  // namespace tracepipe
