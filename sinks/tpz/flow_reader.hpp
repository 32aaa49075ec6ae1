#pragma once

#include <tsl/robin_map.h>

#include "decode/hash.hpp"
#include "sinks/tpz/flow_model.hpp"
#include "sinks/tpz/table_reader.hpp"
#include "sinks/tpz/waypoint_table.hpp"

namespace tracepipe::tpz {

// Reads one chapter's runs, all but their times and origins, and rebuilds their paths.
class FlowReader {
 public:
  FlowReader(ColumnReaders& columns, TableReader& tables, Batch& batch)
      : columns_(columns), tables_(tables), batch_(batch) {}

  void start_frame();
  // Adds the run's steps to the batch.
  void read(Run& run, std::uint32_t track);

  // If so, call start_table() once the batch has been handed on.
  [[nodiscard]] bool table_is_full() const;
  void start_table();

 private:
  struct KnownPath {
    FewPushes pushes{};
    PathId id = kNoPath;
    std::uint32_t instructions = 0;
    std::uint8_t branches = 0;
    std::uint8_t push_count = 0;
  };
  // The mapping that steps are in.
  struct Entered {
    const Mapping* mapping = nullptr;
    MappingIndex index = kNoMapping;
    RegionId region{};
  };

  void read_steps(Run& run, FlowPosition& position);
  Entered enter(MappingNumber number, FlowPosition& position);
  const KnownPath& learn_path(const Entered& entered, FileOffset start, std::uint64_t outcomes);
  KnownPath read_literal(ColumnReader& in, RegionId region, FileOffset start);
  [[nodiscard]] KnownPath describe(PathId id);
  Location read_move(FlowPosition& position, bool push);

  ColumnReaders& columns_;
  TableReader& tables_;
  Batch& batch_;
  WaypointReader waypoints_;
  FlowPositions positions_;
  std::size_t steps_in_frame_ = 0;

  std::optional<PathMaker> maker_;
  std::size_t table_bytes_ = 0;
  std::vector<std::optional<RegionId>> regions_;                             // By mapping number.
  tsl::robin_map<std::array<std::uint64_t, 3>, KnownPath, WordHash> paths_;  // Region, start, outcomes.
};

}  // namespace tracepipe::tpz
