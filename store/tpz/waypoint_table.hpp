// The branches that a chapter's flow passes, which stand in for the binaries' code when it is read.
#pragma once

#include <map>
#include <mutex>

#include "base/hash.hpp"
#include "decode/model/path_maker.hpp"
#include "store/tpz/tables.hpp"

namespace tracepipe::tpz {

// Blocks that a reader can rebuild from their waypoints alone.
class BlockSet {
 public:
  enum class Added : std::uint8_t {
    nothing,
    instructions,
    waypoint,
    // A reader would rebuild another block, or would then get an earlier one wrong: the code was patched,
    // say, or two CPUs disagree on what takes an atom.
    refused,
  };

  [[nodiscard]] Added add(BinaryKey binary, const Block& block);

 private:
  // A bit for each of 64 instructions.
  struct Line {
    std::uint64_t plain = 0;
    std::uint64_t waypoints = 0;
    std::uint32_t latest = 0;  // Its waypoints are a list in `known_`.
  };
  struct Known {
    std::uint32_t earlier;
    std::int32_t displacement;
    std::uint8_t place;  // In its line.
    BranchKind kind;
    bool conditional;
  };

  [[nodiscard]] bool agrees(const Line& line, const Known& waypoint) const;

  WordMap<2, Line> lines_;
  std::vector<Known> known_;
};

struct NewWaypoint {
  BinaryKey binary;
  Waypoint waypoint;
};
void write_waypoints(std::vector<NewWaypoint> waypoints, ColumnWriters& columns);

// One thread adds to it while others look waypoints up, which each does once for a block.
class WaypointTable {
 public:
  void read_frame(ColumnReaders& columns, TableWeight& weight);
  [[nodiscard]] std::optional<Waypoint> first_from(BinaryKey binary, FileOffset offset) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<BinaryKey, FileOffset>, Waypoint> known_;
};

}  // namespace tracepipe::tpz
