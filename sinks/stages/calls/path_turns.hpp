// What each path does to its thread's stack, worked out when it first runs. Most paths do nothing.
#pragma once

#include "decode/model/batch.hpp"
#include "decode/model/per_flow_table.hpp"
#include "sinks/stages/calls/function_table.hpp"

namespace tracepipe {

// A taken branch that calls, returns, or may leave its function.
struct Turn {
  FileOffset site = 0;
  std::int32_t displacement = 0;   // 0 if it ends its path, and the next step tells where it went.
  std::uint32_t instructions = 0;  // From the start of the path, with its own.
  CalleeId callee = kNoCallee;     // Only with a displacement.
  BranchKind kind = BranchKind::none;
  std::uint8_t size = 4;
  bool ends_path = false;
  bool is_last = false;  // Of its path's turns.
};

// All that is needed of a path that has no turns. It is small, so that the table stays in the cache.
struct PathTurns {
  static constexpr std::uint32_t kNone = 0;

  std::uint32_t instructions = 0;  // 0 until the path has been looked at.
  std::uint32_t first_turn = kNone;
};

// Where a branch lands that ends the path before.
struct PathStart {
  FileOffset offset = 0;
  CalleeId function = kNoCallee;  // The wanted one whose symbol starts there.
  bool starts_symbol = false;
};

// Of one flow table.
class TurnCache {
 public:
  [[nodiscard]] PathTurns of(const Batch& batch, Step step, FunctionTable& functions) {
    if (raw(step.path) >= paths_.size() || paths_[raw(step.path)].instructions == 0) [[unlikely]] {
      learn(*batch.flow, step.path, batch[step.mapping]->binary, functions);
    }
    return paths_[raw(step.path)];
  }
  // These two know only the paths that of() has been given, and hold until it is called again.
  [[nodiscard]] const Turn& turn(std::uint32_t index) const { return turns_[index]; }
  [[nodiscard]] const PathStart& start_of(PathId path) const { return starts_[raw(path)]; }

 private:
  void learn(const FlowTable& flow, PathId id, const BinaryPtr& owner, FunctionTable& functions);

  std::vector<PathTurns> paths_;
  std::vector<PathStart> starts_;
  std::vector<Turn> turns_{Turn{}};  // The first stands for PathTurns::kNone.
};

// Whether a jump from `from` to the start of `to` is a tail call, and no loop or move to a cold part.
[[nodiscard]] bool is_tail_call(const Symbol* from, const Symbol& to);

}  // namespace tracepipe
