#include "sinks/stages/calls/path_turns.hpp"

#include "sinks/stages/thread_stacks.hpp"

namespace tracepipe {
namespace {

const Symbol* symbol_starting_at(const Binary& binary, FileOffset offset) {
  const Symbol* symbol = binary.symbol_at(offset);
  return symbol != nullptr && symbol->start == offset ? symbol : nullptr;
}

// Only "may", as a stored binary need not know the target's symbol before the target has run.
bool may_leave_function(const Binary& binary, const Block& jump) {
  return jump.displacement == 0 || binary.symbol_at(jump.last()) != binary.symbol_at(jump.target());
}

}  // namespace

bool is_tail_call(const Symbol* from, const Symbol& to) {
  return !same_function(from, &to) && to.name.find(".cold") == std::string::npos;
}

[[gnu::noinline]] void TurnCache::learn(const FlowTable& flow, PathId id, const BinaryPtr& owner,
                                        FunctionTable& functions) {
  const Binary& binary = *owner;
  if (raw(id) >= paths_.size()) {
    paths_.resize(std::size_t{raw(id)} + 1024);
    starts_.resize(paths_.size());
  }
  PathStart& start = starts_[raw(id)];
  start.offset = flow[flow[id].first].start;
  start.starts_symbol = symbol_starting_at(binary, start.offset) != nullptr;
  if (start.starts_symbol) start.function = functions.called_at(owner, start.offset);

  PathTurns& path = paths_[raw(id)];
  unsigned left = flow[id].blocks;
  flow.for_each_block(id, [&](BlockId /*id*/, const Block& block, bool taken) {
    path.instructions += block.instructions;
    Turn turn{.site = block.last(),
              .instructions = path.instructions,
              .kind = block.kind,
              .size = static_cast<std::uint8_t>(block.end() - block.last()),
              .ends_path = --left == 0};
    if (!taken) return;
    const bool jumps = block.kind == BranchKind::jump;
    if (turn.ends_path) {
      if (jumps && !may_leave_function(binary, block)) return;
    } else {
      const Symbol* target = symbol_starting_at(binary, block.target());
      if (jumps && (target == nullptr || !is_tail_call(binary.symbol_at(turn.site), *target))) return;
      turn.displacement = block.displacement;
      turn.callee = functions.called_at(owner, block.target());
      if (jumps && turn.callee == kNoCallee) return;
    }
    if (path.first_turn == PathTurns::kNone) path.first_turn = static_cast<std::uint32_t>(turns_.size());
    turns_.push_back(turn);
  });
  turns_.back().is_last = true;
}

}  // namespace tracepipe
