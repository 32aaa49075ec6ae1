#pragma once

#include <memory>
#include <vector>

#include "decode/model/per_flow_table.hpp"
#include "sinks/stages/call_stacks.hpp"

namespace tracepipe {

// Cuts each path at its calls, once, for every flow table that is still in use.
class StretchCache {
 public:
  void use(const std::shared_ptr<const FlowTable>& flow) {
    flow_ = flow.get();
    table_ = &tables_[flow];
  }

  // Valid until the next call.
  [[nodiscard]] std::span<const Stretch> of(PathId path) {
    if (raw(path) >= table_->paths.size()) table_->paths.resize(std::size_t{raw(path)} + 1);
    Cuts& cuts = table_->paths[raw(path)];
    if (cuts.count == 0) cuts = cut(path);
    return std::span(table_->stretches).subspan(cuts.first, cuts.count);
  }

 private:
  struct Cuts {
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };

  struct Table {
    std::vector<Cuts> paths;
    std::vector<Stretch> stretches;
  };

  Cuts cut(PathId path) {
    std::vector<Stretch>& stretches = table_->stretches;
    const std::size_t first = stretches.size();
    std::uint8_t index = 0;
    flow_->for_each_block(path, [&](BlockId id, const Block& block, bool taken) {
      if (index == 0 || is_call(stretches.back().leaves_by)) {
        stretches.push_back({.first = id, .first_block = index, .start = block.start});
      }
      Stretch& stretch = stretches.back();
      stretch.instructions += block.instructions;
      ++stretch.blocks;
      stretch.leaves_by = taken ? block.kind : BranchKind::none;
      stretch.last = block.last();
      stretch.last_size = static_cast<std::uint8_t>(block.end() - block.last());
      ++index;
    });
    return {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(stretches.size() - first)};
  }

  PerFlowTable<Table> tables_;
  Table* table_ = nullptr;
  const FlowTable* flow_ = nullptr;
};

}  // namespace tracepipe
