#include "store/tpz/path_codes.hpp"

namespace tracepipe::tpz {

PathCodes::Table& PathCodes::of(const std::shared_ptr<const FlowTable>& flow) {
  auto found = std::ranges::find(tables_, flow->serial(), &Table::serial);
  if (found == tables_.end()) found = tables_.insert(found, {.flow = flow, .serial = flow->serial()});
  if (!found->use.table) found->use.table = flow;
  return *found;
}

PathCodes::Form PathCodes::use(Table& table, PathId path) {
  if (raw(path) >= table.codes.size()) {
    table.codes.resize(((std::size_t{raw(path)} / 256) + 1) * 256);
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
  std::vector<bool>& agreeing = table.agreeing_blocks;
  bool has_waypoints = !path.literal;
  flow.for_each_block(id, [&](BlockId block_id, const Block& block, bool) {
    if (raw(block_id) >= agreeing.size()) agreeing.resize((std::size_t{raw(block_id)} + 1) * 2);
    if (!has_waypoints || agreeing[raw(block_id)]) return;
    has_waypoints = blocks_.add(flow.binary_of(path), block) != BlockSet::Added::refused;
    agreeing[raw(block_id)] = has_waypoints;
  });

  Code& code = table.codes[raw(id)];
  code.form = has_waypoints ? Form::general : Form::literals;
  std::array<std::uint8_t, kMostVarintBytes> bytes{};
  code.byte_count = static_cast<std::uint8_t>(put_varint(bytes.data(), outcomes_of(path)) - bytes.data());
  code.bytes = load<std::uint64_t>(bytes.data());
  code.start = static_cast<std::uint32_t>(flow[path.first].start);
  code.push_count = static_cast<std::uint8_t>(collect_pushes(flow, id, code.pushes));
  if (has_waypoints && code.byte_count <= sizeof(code.bytes) && code.push_count <= code.pushes.size() &&
      code.start == flow[path.first].start) {
    code.form = Form::quick;
  }
}

std::vector<CodeUse::Paths> PathCodes::finish_frame() {
  // Once a decoder has started a new table, what ran long ago is forgotten here too.
  const bool table_died =
      std::ranges::any_of(tables_, [](const Table& table) { return table.flow.expired(); });
  std::vector<CodeUse::Paths> used;
  for (Table& table : tables_) {
    if (!table.use.table) continue;
    table.use.ran.insert_marked(table.ran);
    std::ranges::fill(table.ran, 0);
    used.push_back(std::exchange(table.use, {}));
  }
  if (table_died) *this = {};
  return used;
}

}  // namespace tracepipe::tpz
