#include "store/tpz/flow_writer.hpp"

namespace tracepipe::tpz {
namespace {

using Form = PathCodes::Form;

constexpr std::size_t kMostJumpBytes = 2 + kMostVarintBytes;

std::uint8_t* put_jump(std::uint8_t* at, std::uint64_t distance) {
  if (distance % 4 == 0) {
    *at++ = kFlowJump;
    return put_varint(at, zigzag(signed_shift(distance, 2)));
  }
  *at++ = kFlowEscape;
  *at++ = kEscapeByteJump;
  return put_varint(at, zigzag(distance));
}

// The same with no branch on the number's length, which cannot be predicted. It may write past the end.
std::uint8_t* put_near_jump(std::uint8_t* at, std::uint64_t distance) {
  const std::uint64_t code = zigzag(signed_shift(distance, 2));
  if (distance % 4 != 0 || code >> 28U != 0) [[unlikely]]
    return put_jump(at, distance);
  const std::uint64_t halves = (code & 0x3FFFU) | ((code >> 14U) << 16U);
  const std::uint64_t digits = halves + (halves & 0x3F80'3F80U);
  const auto more = static_cast<unsigned>(std::bit_width(digits | 1U) - 1) / 8;
  const std::uint64_t bytes = kFlowJump | ((digits | (0x80'8080U >> (24 - (8 * more)))) << 8U);
  std::memcpy(at, &bytes, sizeof(bytes));
  return at + 2 + more;
}

// Writes a step that was not reached as it was the last time, and has its code remember the new way.
[[gnu::noinline]] std::uint8_t* put_new_way(std::uint8_t* at, PathCodes::Code& code, std::uint32_t start,
                                            std::uint32_t predicted) {
  std::uint8_t* end = start == predicted ? at : put_near_jump(at, std::uint64_t{start} - predicted);
  const auto jump_bytes = static_cast<std::uint8_t>(end - at);
  const auto jump = load<std::uint64_t>(at);
  const std::uint64_t outcomes = code.bytes >> (8U * code.jump_byte_count);
  std::memcpy(end, &outcomes, sizeof(outcomes));
  end += code.byte_count - code.jump_byte_count;
  if (const auto count = static_cast<std::uint8_t>(end - at); count <= sizeof(code.bytes)) {
    const unsigned shift = 8U * jump_bytes;
    code.bytes = (outcomes << shift) | (jump & ((std::uint64_t{1} << shift) - 1));
    code.predicted = predicted;
    code.byte_count = count;
    code.jump_byte_count = jump_bytes;
  }
  return end;
}

bool is_set(Location location) { return location.address != 0 || location.mapping != kNoMapping; }

}  // namespace

void FlowWriter::write(const Batch& batch, const Run& run, std::uint32_t track) {
  FlowPosition& position = positions_[track];
  const std::size_t steps = run.steps == 0 ? 0 : write_steps(batch, batch.steps_of(run), position);
  steps_in_frame_ += steps;
  times_.write(run.time);
  write_marks(batch, run, steps != run.steps);

  const bool exception = run.exception != ExceptionKind::none || run.exception_number != 0 ||
                         run.returns != ReturnKind::none || is_set(run.handler);
  ColumnWriter& out = columns_[Column::runs];
  columns_[Column::run_lengths].varint(steps);
  out.varint((run.begins ? kRunBegins : 0) | (run.ends ? kRunEnds : 0) |
             (is_set(run.next) ? kRunHasNext : 0) | (run.cycles != 0 ? kRunHasCycles : 0) |
             (exception ? kRunHasException : 0) | (unsigned{run.exception_level} << kRunLevelShift));
  if (run.cycles != 0) columns_[Column::run_cycles].varint(run.cycles);
  if (is_set(run.next)) write_move(batch, run.next, position, false);
  if (exception) {
    out.varint(raw(run.exception));
    out.varint(run.exception_number);
    out.varint(raw(run.returns));
    out.varint(is_set(run.handler) ? 1 : 0);
    if (is_set(run.handler)) write_move(batch, run.handler, position, true);
  }
}

void FlowWriter::write_move(const Batch& batch, Location location, FlowPosition& position, bool push) {
  const Place place = tables_.place_of(location);
  tables_.write_place(columns_[Column::runs], place, position.predicted());
  position.move_to(place, batch[location.mapping], push);
}

void FlowWriter::write_marks(const Batch& batch, const Run& run, bool steps_grew) {
  columns_[Column::mark_counts].varint(run.marks);
  std::uint32_t from = run.first_step;
  for (const Mark& mark : batch.marks_of(run)) {
    std::size_t steps = mark.step - from;
    for (; steps_grew && from != mark.step; ++from) {
      const PathId path = batch.steps[from].path;
      if (codes_.of(batch.flow).codes[raw(path)].form == Form::literals)
        steps += (*batch.flow)[path].blocks - 1U;
    }
    from = mark.step;
    columns_[Column::mark_steps].varint(steps);
    times_.write(mark.time);
    if (run.cycles != 0) columns_[Column::mark_cycles].varint(mark.cycles);
  }
}

std::size_t FlowWriter::write_steps(const Batch& batch, std::span<const Step> steps, FlowPosition& position) {
  PathCodes::Table& table = codes_.of(batch.flow);
  std::size_t written = 0;
  while (!steps.empty()) {
    const Step step = steps.front();
    if (const MappingNumber number = tables_.number_of(step.mapping); number != position.mapping) {
      columns_[Column::flow].varint(kFlowEscape);
      columns_[Column::flow].varint(kEscapeLiteral + number);
      position.enter(number, *batch[step.mapping]);
    }
    std::size_t done = 1;
    if (codes_.use(table, step.path) == Form::quick) {
      done = static_cast<std::size_t>(write_quick_steps(steps, table, position) - steps.data());
      written += done;
    } else {
      written += write_slow_step(table, step.path, position);
    }
    steps = steps.subspan(done);
  }
  return written;
}

// The hot loop. Stops at the first step that is not quick, or is in another mapping.
[[gnu::flatten]] const Step* FlowWriter::write_quick_steps(std::span<const Step> steps,
                                                           PathCodes::Table& table, FlowPosition& position) {
  constexpr std::size_t kMostAtOnce = 1024;
  const Step* step = steps.data();
  const Step* const end = step + std::min(steps.size(), kMostAtOnce);
  const auto mapping = std::bit_cast<std::uint64_t>(Step{PathId{0}, step->mapping});
  const std::span codes(table.codes);
  std::uint8_t* const ran = table.ran.data();
  std::uint8_t* out =
      columns_[Column::flow].room_for(kMostAtOnce * (kMostJumpBytes + sizeof(PathCodes::Code::bytes)));
  std::size_t top = position.top;

  for (; step != end; ++step) {
    // In another mapping, it is larger than any path.
    const std::uint64_t path = std::bit_cast<std::uint64_t>(*step) ^ mapping;
    if (path >= codes.size() || codes[path].form != Form::quick) [[unlikely]]
      break;
    PathCodes::Code& code = codes[path];
    ran[path] = 1;
    if (const std::uint32_t predicted = position.stack[top]; code.predicted == predicted) [[likely]] {
      std::memcpy(out, &code.bytes, sizeof(code.bytes));
      out += code.byte_count;
    } else {
      out = put_new_way(out, code, table.starts[path], predicted);
    }
    top = position.stack.replace(top, code.pushes, code.push_count);
  }
  position.top = top;
  columns_[Column::flow].wrote_up_to(out);
  return step;
}

// Returns how many steps a reader will make of it.
std::size_t FlowWriter::write_slow_step(const PathCodes::Table& table, PathId id, FlowPosition& position) {
  const FlowTable& flow = *table.use.table;
  const Path& path = flow[id];
  const PathCodes::Code& code = table.codes[raw(id)];
  if (code.form == Form::literals) {
    flow.for_each_block(
        id, [&](BlockId, const Block& block, bool taken) { write_literal(block, taken, position); });
    return path.blocks;
  }
  write_jump(flow[path.first].start, position);
  columns_[Column::flow].varint(outcomes_of(path));
  const std::span pushes = std::span(table.more_pushes).subspan(code.pushes.front(), code.push_count);
  position.top =
      position.stack.replace(position.top, [&](auto push) { std::ranges::for_each(pushes, push); });
  return 1;
}

void FlowWriter::write_literal(const Block& block, bool taken, FlowPosition& position) {
  write_jump(block.start, position);
  ColumnWriter& out = columns_[Column::flow];
  out.varint(kFlowEscape);
  out.varint(kEscapeLiteral);
  out.byte(raw(block.kind) | (block.conditional ? kBranchConditional : 0) | (taken ? kLiteralTaken : 0) |
           (unsigned{raw(block.isa)} << kLiteralIsaShift));
  out.varint(block.instructions);
  if (block.isa == Isa::t32) out.varint(block.narrow);
  position.top =
      position.stack.replace(position.top, [&](auto push) { for_each_push(block, taken, true, true, push); });
}

void FlowWriter::write_jump(FileOffset start, FlowPosition& position) {
  const std::uint64_t distance = start - position.stack[position.top];
  ColumnWriter& out = columns_[Column::flow];
  if (distance != 0) out.wrote_up_to(put_jump(out.room_for(kMostJumpBytes), distance));
}

void FlowWriter::finish_frame() {
  times_.forget_unit();
  steps_in_frame_ = 0;
}

}  // namespace tracepipe::tpz
