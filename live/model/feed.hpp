#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "live/model/update.hpp"

namespace tracepipe {

// How to count for a viewer. The cost grows with the number of rows, so addresses are not crossed with
// processes unless somebody needs that.
struct FeedPlan {
  Grouping usual;
  std::optional<Grouping> on_demand;  // Takes the place of `usual` while the viewer demands().
  // At most one of these two is counted as well.
  std::optional<Grouping> details;  // In a pass of its own; after the reorder window if it has ETM stacks.
  std::optional<Grouping> code;  // In the same pass. It tells only code apart, and more finely than `usual`.
};

// The sinks that count samples as they are decoded, and hand `viewer` a few updates a second.
[[nodiscard]] std::vector<std::unique_ptr<Sink>> feed_viewer(std::unique_ptr<Viewer> viewer,
                                                             const FeedPlan& plan,
                                                             std::size_t profile_bytes = kUsualProfileShare,
                                                             unsigned workers = 1);

}  // namespace tracepipe
