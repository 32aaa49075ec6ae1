#include "store/tpz/path_codes.hpp"

namespace tracepipe::tpz {

PathCodes::Table& PathCodes::of(const std::shared_ptr<const FlowTable>& flow) {
  Table* found = tables_.find(*flow);
  if (found == nullptr)
    found = &tables_.add(flow, std::make_unique<Table>(), [this](const Table&) { table_died_ = true; });
  if (!found->use.table) found->use.table = flow;
  return *found;
}

PathCodes::Form PathCodes::use(Table& table, PathId path) {
  if (raw(path) >= table.codes.size()) {
    table.codes.resize(((std::size_t{raw(path)} / 256) + 1) * 256);
    table.starts.resize(table.codes.size());
    table.ran.resize(table.codes.size());
  }
  const Code& code = table.codes[raw(path)];
  if (code.form == Form::unseen) learn(table, path);
  if (code.form == Form::literals) {
    table.use.spelled_out.make_room_for(table.codes.size());
    table.use.spelled_out.insert(path);
  } else {
    table.ran[raw(path)] = 1;
  }
  return code.form;
}

void PathCodes::learn(Table& table, PathId id) {
  const FlowTable& flow = *table.use.table;
  const Path& path = flow[id];
  std::vector<std::uint8_t>& agreeing = table.agreeing_blocks;
  bool has_waypoints = !path.literal;
  std::vector<std::uint32_t>& pushes = table.more_pushes;
  const auto first_push = static_cast<std::uint32_t>(pushes.size());
  unsigned left = path.blocks;
  flow.for_each_block(id, [&](BlockId block_id, const Block& block, bool taken) {
    for_each_push(block, taken, --left == 0, path.literal,
                  [&](FileOffset offset) { pushes.push_back(static_cast<std::uint32_t>(offset)); });
    if (raw(block_id) >= agreeing.size()) agreeing.resize((std::size_t{raw(block_id)} + 1) * 2);
    if (!has_waypoints || agreeing[raw(block_id)] != 0) return;
    has_waypoints = blocks_.add(flow.binary_of(path), block) != BlockSet::Added::refused;
    agreeing[raw(block_id)] = has_waypoints ? 1 : 0;
  });

  Code& code = table.codes[raw(id)];
  std::array<std::uint8_t, kMostVarintBytes> bytes{};
  code.byte_count = static_cast<std::uint8_t>(put_varint(bytes.data(), outcomes_of(path)) - bytes.data());
  code.bytes = load<std::uint64_t>(bytes.data());
  code.predicted = table.starts[raw(id)] = static_cast<std::uint32_t>(flow[path.first].start);
  code.push_count = static_cast<std::uint8_t>(pushes.size() - first_push);
  const bool fits = code.byte_count <= sizeof(code.bytes) && code.push_count <= code.pushes.size() &&
                    code.predicted == flow[path.first].start;
  code.form = !has_waypoints ? Form::literals : (fits ? Form::quick : Form::general);
  if (code.form == Form::general) {
    code.pushes.front() = first_push;
    return;
  }
  if (fits) std::copy(pushes.begin() + first_push, pushes.end(), code.pushes.begin());
  pushes.resize(first_push);
}

std::vector<CodeUse::Paths> PathCodes::finish_frame() {
  std::vector<CodeUse::Paths> used;
  tables_.for_each([&](Table& table) {
    if (!table.use.table) return;
    table.use.ran.insert_marked(table.ran);
    std::ranges::fill(table.ran, 0);
    used.push_back(std::exchange(table.use, {}));
  });
  // Once a decoder has started a new table, what ran long ago is forgotten here too.
  if (table_died_) *this = {};
  return used;
}

}  // namespace tracepipe::tpz
