#pragma once

#include <memory>
#include <set>

#include "decode/model/batch.hpp"
#include "decode/model/per_flow_table.hpp"
#include "sinks/export/compiler/binary_choice.hpp"
#include "sinks/export/compiler/branch_counts.hpp"

namespace tracepipe {

// Counts the ranges and edges of the binaries that a choice matches, each build apart, from ETM flow,
// branch stacks and SPE's branch records. Each CPU's trace must come in order.
class BranchCounter {
 public:
  // With `spe_fall_throughs`, a branch that SPE saw not taken counts as a range of two instructions.
  BranchCounter(BinaryChoice choice, bool spe_fall_throughs);

  void consume(const Batch& batch, const Span& span);
  // Counts the ranges that are still open, as at the end of a recording.
  void close_ranges();

  [[nodiscard]] const BinaryChoice& choice() const { return choice_; }
  [[nodiscard]] const std::vector<std::unique_ptr<BranchCounts>>& builds() const { return builds_; }
  // ETM's taken branches, branch-stack entries and SPE's branch records, in any binary.
  [[nodiscard]] std::uint64_t branches_seen() const { return branches_seen_; }
  // For messages: the first few binaries with branches that did not match, and a namesake's build id.
  [[nodiscard]] const std::set<std::string>& other_paths() const { return other_paths_; }
  [[nodiscard]] const std::string& other_build_id() const { return other_build_id_; }

 private:
  static constexpr std::uint32_t kNoPosition = ~std::uint32_t{0};

  // Where a CPU is in a range that no taken branch has ended yet.
  struct OpenRange {
    BranchCounts* build = nullptr;  // Null if there is none.
    FileOffset first = 0;
    FileOffset last = 0;
    FileOffset next = 0;
    Tid tid = kNoTid;
    bool after_return = false;  // Also holds for the range that is about to open.
  };

  // What a path adds to the counts, worked out when it first runs.
  struct PathPlan {
    bool known = false;
    bool any_taken = false;
    BranchKind leaves_by = BranchKind::none;  // The last block's branch, if it was taken.
    BranchCounts* build = nullptr;
    FileOffset start = 0;
    FileOffset first_taken = 0;
    FileOffset tail_start = 0;  // The target of its last taken branch, unless that ends the path.
    FileOffset last = 0;
    FileOffset end = 0;
    // In Plans::positions: the edges and then the ranges that lie wholly inside the path.
    std::uint32_t first_position = 0;
    std::uint8_t edges = 0;
    std::uint8_t ranges = 0;
    // The range that it last ended and the edge by which it last left: mostly the next ones too.
    std::uint32_t last_range = kNoPosition;
    std::uint32_t last_edge = kNoPosition;
  };

  struct Plans {
    std::vector<PathPlan> paths;
    std::vector<std::uint32_t> positions;
  };

  [[nodiscard]] BranchCounts* build_of(const Mapping* mapping);
  [[nodiscard]] BranchCounts* find_build(const BinaryIdentity& binary);
  [[nodiscard]] PathPlan& plan_of(Plans& plans, const Batch& batch, const Step& step);

  static void close(OpenRange& open);
  static void count_inside(const Plans& plans, PathPlan& plan, OpenRange& open);
  static void count_exit(PathPlan& plan, FileOffset to);
  void follow(const Batch& batch, const Run& run, OpenRange& open);
  void count_edge(const Batch& batch, Location from, Location to, bool mispredicted);
  void count_range(const Batch& batch, Location first, Location last, bool after_return);
  void count_stack(const Batch& batch, const Sample& sample);
  void count_record(const Batch& batch, const SpeSample& record);

  BinaryChoice choice_;
  bool spe_fall_throughs_;
  std::vector<std::unique_ptr<BranchCounts>> builds_;
  WordMap<1, BranchCounts*> by_binary_;  // By Binary::serial(); null for those that do not match.
  PerFlowTable<Plans> plans_;
  IdMap<Cpu, OpenRange> open_;
  std::uint64_t branches_seen_ = 0;
  std::set<std::string> other_paths_;
  std::string other_build_id_;
};

}  // namespace tracepipe
