#pragma once

#include <memory>
#include <vector>

#include "sinks/live/update.hpp"

namespace tracepipe {

// The sinks that count samples by `grouping` and hand `viewer` a few updates a second. They take samples
// before the reorder window; call stacks from ETM, if the grouping has them, need a second sink after it.
[[nodiscard]] std::vector<std::unique_ptr<Sink>> feed_viewer(std::unique_ptr<Viewer> viewer,
                                                             const Grouping& grouping);

}  // namespace tracepipe
