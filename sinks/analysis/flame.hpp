#pragma once

#include <string>
#include <vector>

#include "sinks/analysis/profile.hpp"

namespace tracepipe {

struct FlameWeight {
  std::string_view unit;
  Measure measure = Measure::samples;
};

// Instructions for ETM, and else samples and not their periods, so that noise can be judged.
[[nodiscard]] FlameWeight counted_weight(const Event& event);

// One profile for a graph of two sides: the baseline's counted_weight() rides in a measure that neither
// needs.
class Comparison;
inline constexpr Measure kBaseline = Measure::period;
[[nodiscard]] Profile both_sides(const Comparison& comparison);

struct FlameNode {
  std::uint32_t depth = 0;
  std::string name;  // These two are printable().
  std::string binary;
  std::vector<std::uint64_t> weights;  // Its own and those of all below it.
};

// A call tree under "all" and the threads' names. Samples without callers stand on their binary.
struct Flame {
  std::vector<FlameWeight> weights;
  std::vector<FlameNode> nodes;  // Each before its children, which are in the order of their names.
};

// Keeps about `most_nodes`, the widest ones. What it leaves out still counts in the node above.
[[nodiscard]] Flame make_flame(const Profile& profile, EventId event, std::size_t most_nodes = 4000);
// The same with weights of the caller's choice, of which there may be five.
[[nodiscard]] Flame make_flame(const Profile& profile, EventId event, std::vector<FlameWeight> weights,
                               std::size_t most_nodes);

}  // namespace tracepipe
