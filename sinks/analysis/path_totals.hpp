#pragma once

#include <array>

#include "sinks/analysis/block_counter.hpp"

namespace tracepipe {

// How often a path ran, by Arrival: plain, by_call, by_jump.
using PathVisits = std::array<std::uint32_t, 3>;

struct VisitedPath {
  PathId path{};
  PathVisits visits{};
};

// Turns visits of one flow table's paths into the rows of one profile.
class PathTotals {
 public:
  // By path. Every path that is added has its mapping there by then.
  using Mappings = std::vector<const Mapping*>;

  virtual ~PathTotals() = default;

  // `steps` is the sum of the visits.
  virtual void add(ContextId context, std::span<const VisitedPath> paths, std::uint32_t steps) = 0;
  // Moves every count into the builder.
  virtual void settle() = 0;
};

// `blocks` and `mappings` must outlive it.
[[nodiscard]] std::unique_ptr<PathTotals> make_path_totals(BlockCounter& blocks,
                                                           const PathTotals::Mappings& mappings);

}  // namespace tracepipe
