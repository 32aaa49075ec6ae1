#pragma once

#include "decode/model/per_flow_table.hpp"
#include "store/tpz/code_use.hpp"
#include "store/tpz/flow_model.hpp"
#include "store/tpz/waypoint_table.hpp"

namespace tracepipe::tpz {

// How paths are spelled. A worker works that out once for each, whatever section it runs in.
class PathCodes {
 public:
  enum class Form : std::uint8_t {
    unseen,
    quick,     // All that it takes is in its Code.
    general,   // Too long for that, or too far into its file.
    literals,  // Each of its blocks is spelled out.
  };
  // A path is nearly always reached as it was the last time, so the jump to it is kept with its outcomes.
  struct alignas(32) Code {
    FewPushes pushes{};           // A general one's are in `more_pushes`, from the first of these on.
    std::uint64_t bytes = 0;      // In the flow column,
    std::uint32_t predicted = 0;  // if flow was expected to go on here.
    std::uint8_t byte_count = 0;
    std::uint8_t jump_byte_count = 0;
    std::uint8_t push_count = 0;
    Form form = Form::unseen;
  };
  struct Table {
    // By path:
    std::vector<Code> codes;
    std::vector<std::uint32_t> starts;
    std::vector<std::uint8_t> ran;  // For `use.ran` until the frame ends, as a byte is quicker to set.

    std::vector<std::uint32_t> more_pushes;
    std::vector<std::uint8_t> agreeing_blocks;
    CodeUse::Paths use;  // By the frame being made.
  };

  [[nodiscard]] Table& of(const std::shared_ptr<const FlowTable>& flow);
  // Works out the path's code if need be, and notes that the frame uses it.
  Form use(Table& table, PathId path);
  [[nodiscard]] std::vector<CodeUse::Paths> finish_frame();

 private:
  void learn(Table& table, PathId id);

  PerFlowTable<Table> tables_;
  bool table_died_ = false;
  BlockSet blocks_;
};

[[nodiscard]] inline std::uint64_t outcomes_of(const Path& path) {
  return path.taken | (std::uint64_t{1} << path.blocks);
}

}  // namespace tracepipe::tpz
