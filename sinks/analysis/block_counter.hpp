// Turns counts of ETM blocks into rows.
//
// A call is counted where it lands. For a direct branch the block itself says where that is. For any
// other, whoever walks the steps learns it from the next one, and reports it as an Arrival.
#pragma once

#include "sinks/analysis/block_counts.hpp"
#include "sinks/analysis/call_tree.hpp"
#include "sinks/analysis/context_finder.hpp"
#include "sinks/analysis/site_finder.hpp"

namespace tracepipe {

// A profile in the making, with what turns samples into its ids.
struct ProfileParts {
  ProfileBuilder& builder;
  SiteFinder& sites;
  ContextFinder& contexts;
  CallTree& calls;
  std::vector<TimedBlocks>* blocks = nullptr;  // If set, ETM's blocks go there and make no rows.
};

enum class Arrival : std::uint8_t {
  plain,  // Nothing that the block before has not accounted for.
  by_call,
  by_jump,  // It counts as a call if it lands on a function's first instruction.
  // A direct jump whose target the block does not give: by_jump if it leaves its function, else plain.
  by_unknown_jump,
};

// How flow arrives at what follows `block`.
[[nodiscard]] Arrival arrival_after(const Mapping& mapping, const Block& block, bool taken);
// Decides a by_unknown_jump.
[[nodiscard]] Arrival arrival_from(const Mapping& mapping, FileOffset jump, const Batch& batch,
                                   Location target);

// The context and stack under which code ran.
struct CallScope {
  ContextId context{};
  StackId callers = kEmptyStack;
};

// Counts the arrival at the end of a run, where no step follows.
void count_arrival(const ProfileParts& parts, CallScope scope, Arrival arrival, const Batch& batch,
                   Location at);

// Looks blocks up in their binaries, and adds their counts to rows.
class BlockRows {
 public:
  struct Known {
    std::uint32_t first_part = 0;
    std::uint32_t parts = 0;  // 0 until the block has been looked up.
    SiteId callee{};
    bool enters_function = false;  // Its branch, when taken, counts as a call of `callee`.
    bool starts_function = false;
  };

  explicit BlockRows(const ProfileParts& parts);

  [[nodiscard]] const ProfileParts& profile() const { return profile_; }
  [[nodiscard]] EventId event() const { return event_; }

  [[nodiscard]] Known describe(const Mapping& mapping, const Block& block);
  // Valid until another block is described.
  [[nodiscard]] std::span<const BlockPart> parts_of(const Known& block) const {
    return std::span(parts_).subspan(block.first_part, block.parts);
  }

  // `inner` is the stack of what the block calls.
  void count(CallScope scope, const Known& block, StackId inner, std::uint64_t runs, std::uint64_t taken);
  void count_arrivals(CallScope scope, const Known& block, std::uint64_t by_call, std::uint64_t by_jump);

 private:
  Measures& row(CallScope scope, SiteId site);

  ProfileParts profile_;
  EventId event_;
  std::vector<BlockPart> parts_;
};

// For the blocks of one flow table, each of which it looks up in its binary once.
class BlockCounter {
 public:
  BlockCounter(const ProfileParts& parts, std::shared_ptr<const FlowTable> flow);

  [[nodiscard]] const FlowTable& flow() const { return *flow_; }
  [[nodiscard]] const BlockRows& rows() const { return rows_; }
  [[nodiscard]] const ProfileParts& profile() const { return rows_.profile(); }

  // A mapping of the same part of the same binary, which lives as long as this counter.
  [[nodiscard]] const Mapping& hold(const MappingPtr& mapping);

  // Valid until another block is looked up.
  [[nodiscard]] const BlockRows::Known& look_up(const Mapping& mapping, BlockId id) {
    return raw(id) < blocks_.size() && blocks_[raw(id)].parts != 0 ? blocks_[raw(id)] : learn(mapping, id);
  }

  void count(CallScope scope, const Mapping& mapping, BlockId block, std::uint64_t runs, std::uint64_t taken);
  void count_arrivals(CallScope scope, const Mapping& mapping, BlockId block, std::uint64_t by_call,
                      std::uint64_t by_jump);

 private:
  const BlockRows::Known& learn(const Mapping& mapping, BlockId id);

  BlockRows rows_;
  std::shared_ptr<const FlowTable> flow_;
  WordMap<3, MappingPtr> held_;
  std::vector<BlockRows::Known> blocks_;
};

}  // namespace tracepipe
