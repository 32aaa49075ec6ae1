#pragma once

#include <memory>

#include "decode/model/flow_table.hpp"

namespace tracepipe {

// An AArch64 instruction that takes an atom.
struct Waypoint {
  FileOffset offset = 0;
  std::int32_t displacement = 0;
  BranchKind kind = BranchKind::none;
  bool conditional = false;
};

// Why code cannot be followed any further.
enum class CodeFault : std::uint8_t {
  none,
  unreadable,
  contradicts_trace,  // A zero opcode, or a not-taken atom on an unconditional branch.
};

// Knows where the branches are: from a binary's code, or from a table in a .tpz.
class WaypointFinder {
 public:
  virtual ~WaypointFinder() = default;
  // The first waypoint at or after `from`, inside `mapping`.
  [[nodiscard]] virtual CodeFault find(const Mapping& mapping, FileOffset from, Waypoint& found) = 0;
};

// Branch outcomes, oldest in bit 0.
struct Atoms {
  std::uint64_t taken = 0;
  unsigned count = 0;  // At most Path::kMostBlocks.
};

// Fills a FlowTable, making each block once. Driven by one thread.
class PathMaker {
 public:
  // The path took as many atoms as it has blocks. It ends early at a taken indirect branch, where
  // flow leaves the mapping, or at a fault; it is kNoPath if the fault is in the first block.
  struct Walk {
    PathId path = kNoPath;
    CodeFault fault = CodeFault::none;
  };

  static constexpr std::uint32_t kMostBlockInstructions = 1U << 20U;

  PathMaker();
  PathMaker(PathMaker&&) noexcept;
  PathMaker& operator=(PathMaker&&) noexcept;
  ~PathMaker();

  [[nodiscard]] const std::shared_ptr<FlowTable>& table() const { return table_; }
  [[nodiscard]] std::size_t memory() const;

  [[nodiscard]] RegionId region_of(const Mapping& mapping);

  // Follows at least one atom from `start`. The outcome of a barrier is ignored.
  [[nodiscard]] Walk walk(const Mapping& mapping, RegionId region, FileOffset start, Atoms atoms,
                          WaypointFinder& finder);
  // The same for a caller that remembers the answer. It always makes a new path, which spares the search.
  [[nodiscard]] Walk walk_anew(const Mapping& mapping, RegionId region, FileOffset start, Atoms atoms,
                               WaypointFinder& finder);

  // A path of one block, exactly as described.
  [[nodiscard]] PathId literal(RegionId region, const Block& block, bool taken);

 private:
  struct Index;

  // Adds blocks to an empty path, whose region is set.
  CodeFault follow(const Mapping& mapping, FileOffset start, Atoms atoms, WaypointFinder& finder, Path& path);
  CodeFault find_block(const Mapping& mapping, RegionId region, FileOffset start, WaypointFinder& finder,
                       BlockId& found);

  std::shared_ptr<FlowTable> table_;
  std::unique_ptr<Index> index_;
};

}  // namespace tracepipe
