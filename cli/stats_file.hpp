#pragma once

#include <string>

#include "pipeline/tally.hpp"
#include "sinks/sink.hpp"

namespace tracepipe {

// Writes all counters as JSON, for --stats.
void write_stats(const std::string& path, const Status& status, const Tally& tally);

}  // namespace tracepipe
