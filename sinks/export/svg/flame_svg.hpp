// Flame graphs as SVG files that need nothing else. A browser can zoom and search them.
#pragma once

#include "sinks/analysis/diff.hpp"

namespace tracepipe {

// What a profile must tell apart for one.
[[nodiscard]] Grouping flame_grouping(std::uint32_t stack_depth);

[[nodiscard]] std::string flame_svg(const Profile& profile, EventId event, const TableHeader& header);

// A frame is as wide as its mean rate over the two sides, red if that rose and blue if it fell.
[[nodiscard]] std::string change_svg(const Comparison& comparison, EventId event, const TableHeader& header);

}  // namespace tracepipe
