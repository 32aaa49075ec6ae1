#include "sinks/tpz/flow_reader.hpp"

#include <bit>

namespace tracepipe::tpz {
namespace {

constexpr std::size_t kFullTableBytes = std::size_t{48} << 20U;
// A table cannot be changed within a run, and no real run comes near this.
constexpr std::size_t kMostTableBytes = std::size_t{256} << 20U;

}  // namespace

void FlowReader::start_frame() {
  waypoints_.read_frame(columns_, tables_);
  steps_in_frame_ = 0;
}

bool FlowReader::table_is_full() const { return table_bytes_ > kFullTableBytes; }

void FlowReader::start_table() {
  maker_.reset();
  table_bytes_ = 0;
  regions_.clear();
  paths_ = {};
}

void FlowReader::read(Run& run, std::uint32_t track) {
  if (!maker_) maker_.emplace();
  if (!batch_.flow) batch_.flow = maker_->table();
  FlowPosition& position = positions_[track];
  run.first_step = static_cast<std::uint32_t>(batch_.steps.size());
  run.steps = columns_[Column::run_lengths].at_most(
      std::min(kMostFrameSteps - steps_in_frame_, columns_[Column::flow].size()));
  steps_in_frame_ += run.steps;
  if (run.steps != 0) read_steps(run, position);

  ColumnReader& in = columns_[Column::runs];
  const std::uint32_t flags = in.at_most((0x100U << kRunLevelShift) - 1);
  run.begins = (flags & kRunBegins) != 0;
  run.ends = (flags & kRunEnds) != 0;
  run.exception_level = static_cast<std::uint8_t>(flags >> kRunLevelShift);
  if ((flags & kRunHasCycles) != 0) run.cycles = columns_[Column::run_cycles].varint();
  if ((flags & kRunHasNext) != 0) run.next = read_move(position, false);
  if ((flags & kRunHasException) != 0) {
    run.exception = in.up_to(ExceptionKind::fault);
    run.exception_number = in.at_most<std::uint8_t>();
    run.returns = in.up_to(ReturnKind::from_system_call);
    if (in.at_most(1) != 0) run.handler = read_move(position, true);
  }
}

Location FlowReader::read_move(FlowPosition& position, bool push) {
  const Place place = tables_.read_place(columns_[Column::runs], position.predicted());
  const Location location = tables_.location_of(place);
  position.move_to(place, batch_[location.mapping], push);
  return location;
}

FlowReader::Entered FlowReader::enter(MappingNumber number, FlowPosition& position) {
  const Mapping& mapping = *tables_.mapping(number);
  position.enter(number, mapping);
  waypoints_.select(tables_.binary_of(number));
  if (number >= regions_.size()) regions_.resize(std::size_t{number} + 1);
  if (!regions_[number]) regions_[number] = maker_->region_of(mapping);
  return {&mapping, tables_.index_of(number), *regions_[number]};
}

void FlowReader::read_steps(Run& run, FlowPosition& position) {
  ColumnReader in = columns_[Column::flow];
  Entered entered = position.mapping == 0 ? Entered{} : enter(position.mapping, position);
  std::size_t top = position.top;
  std::uint64_t instructions = 0;
  std::uint32_t branches = 0;
  batch_.steps.resize(batch_.steps.size() + run.steps);

  for (Step& step : std::span(batch_.steps).last(run.steps)) {
    FileOffset start = position.stack[top];
    std::uint64_t code = in.varint();
    KnownPath literal;
    const KnownPath* path = nullptr;
    for (; code <= kFlowEscape; code = in.varint()) {
      if (code == kFlowJump) {
        start += in.difference() * 4;
      } else if (const std::uint32_t escape = in.at_most(); escape == kEscapeByteJump) {
        start += in.difference();
      } else if (escape != kEscapeLiteral) {
        entered = enter(static_cast<MappingNumber>(escape - kEscapeLiteral), position);
      } else {
        break;
      }
    }
    require(entered.mapping != nullptr, "it has a step outside any mapping");
    if (code == kFlowEscape) [[unlikely]] {
      ColumnReader escaped = in;  // So that `in` can stay in registers.
      literal = read_literal(escaped, entered.region, start);
      in = escaped;
      path = &literal;
    } else if (const auto found = paths_.find({raw(entered.region), start, code}); found != paths_.end()) {
      path = &found->second;
    } else {
      path = &learn_path(entered, start, code);
    }

    step = {path->id, entered.index};
    instructions += path->instructions;
    branches += path->branches;
    if (path->push_count <= path->pushes.size()) [[likely]] {
      top = position.stack.replace(top, path->pushes, path->push_count);
    } else {
      top = position.stack.replace(top, [&](auto push) { for_each_push(*batch_.flow, step.path, push); });
    }
  }
  position.top = top;
  run.instructions = instructions;
  run.branches = branches;
  columns_[Column::flow] = in;
}

const FlowReader::KnownPath& FlowReader::learn_path(const Entered& entered, FileOffset start,
                                                    std::uint64_t outcomes) {
  const auto count = static_cast<unsigned>(std::bit_width(outcomes) - 1);
  const Atoms atoms{.taken = outcomes ^ (std::uint64_t{1} << count), .count = count};
  const PathId id = maker_->walk(*entered.mapping, entered.region, start, atoms, waypoints_).path;
  require(id != kNoPath && (*batch_.flow)[id].blocks == count, "its flow does not fit its waypoints");
  return paths_.try_emplace({raw(entered.region), start, outcomes}, describe(id)).first->second;
}

FlowReader::KnownPath FlowReader::read_literal(ColumnReader& in, RegionId region, FileOffset start) {
  const unsigned description = in.byte();
  Block block{.start = start,
              .kind = static_cast<BranchKind>(description & kBranchKindBits),
              .isa = static_cast<Isa>(description >> kLiteralIsaShift),
              .conditional = (description & kBranchConditional) != 0};
  block.instructions = in.at_most(PathMaker::kMostBlockInstructions);
  require(block.isa <= Isa::t32 && block.instructions != 0, "it has a block that cannot be");
  if (block.isa == Isa::t32) block.narrow = in.varint();
  return describe(maker_->literal(region, block, (description & kLiteralTaken) != 0));
}

FlowReader::KnownPath FlowReader::describe(PathId id) {
  table_bytes_ = maker_->memory() + (paths_.bucket_count() * sizeof(decltype(paths_)::value_type));
  require(table_bytes_ <= kMostTableBytes, "one run has too many different paths");
  const Path& path = (*batch_.flow)[id];
  KnownPath known{.id = id,
                  .instructions = path.instructions,
                  .branches = static_cast<std::uint8_t>(std::popcount(path.taken))};
  known.push_count = static_cast<std::uint8_t>(collect_pushes(*batch_.flow, id, known.pushes));
  return known;
}

}  // namespace tracepipe::tpz
