#pragma once

#include "sinks/analysis/profile.hpp"

namespace tracepipe {

// Who calls whom in an event's stacks, as the `Links` of page/types.js; null if it has no stacks. A sample
// counts once for each function and each link, however deep it recurses. The heaviest `most` links are kept.
[[nodiscard]] std::string call_links_json(const Profile& profile, EventId event, std::size_t most);

}  // namespace tracepipe
