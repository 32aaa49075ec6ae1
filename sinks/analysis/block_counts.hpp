// How often blocks of ETM ran, before any has been looked up in its binary. That takes a tenth of the time
// and the memory of a profile by block, which can be made from it when somebody asks.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/hash.hpp"
#include "decode/model/flow_table.hpp"
#include "sinks/analysis/profile.hpp"

namespace tracepipe {

struct BlockTally {
  std::uint64_t runs = 0;
  std::uint64_t taken = 0;
  // See Arrival.
  std::uint64_t by_call = 0;
  std::uint64_t by_jump = 0;
};

// It refers to no flow table, so any thread can keep it.
class BlockCounts {
 public:
  void reserve(std::size_t blocks) { entries_.reserve(blocks); }
  void add(const Mapping& mapping, const Block& block, const BlockTally& tally);

  // An estimate, in bytes.
  [[nodiscard]] std::size_t memory() const;

  // Has each block once.
  [[nodiscard]] static BlockCounts sum(std::span<const BlockCounts* const> parts);
  // As an Aggregator would have counted them by `grouping`, all in the quantum that starts at `time`.
  [[nodiscard]] Profile expanded(const Grouping& grouping, Time time = kNoTime) const;

 private:
  struct Entry {
    FileOffset start;
    std::uint64_t narrow;
    std::uint32_t instructions;
    std::int32_t displacement;
    std::uint32_t mapping;
    BranchKind kind;
    BlockTally tally;
  };

  std::uint32_t position_of(const Mapping& mapping);

  std::vector<Mapping> mappings_;
  WordMap<3, std::uint32_t> positions_;
  std::uint32_t last_mapping_ = 0;
  std::vector<Entry> entries_;
};

// Those of one quantum of time.
struct TimedBlocks {
  std::optional<Time> time;  // None for those of long ago.
  std::shared_ptr<const BlockCounts> counts;
};

}  // namespace tracepipe
