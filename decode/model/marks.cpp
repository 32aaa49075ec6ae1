#include "decode/model/marks.hpp"

#include <bit>

namespace tracepipe {
namespace {

// Moves the steps before one of its marks out of `rest`, into a run of their own.
Run cut_off(Run& rest, const Mark& mark, const Batch& batch) {
  const FlowTable& table = *batch.flow;
  Run head{.time = std::exchange(rest.time, mark.time),
           .origin = rest.origin,
           .first_step = rest.first_step,
           .steps = mark.step - rest.first_step,
           .first_mark = rest.first_mark,
           .marks = static_cast<std::uint32_t>(&mark - &batch.marks[rest.first_mark]),
           .cycles = mark.cycles,
           .next = batch.start_of(batch.steps[mark.step]),
           .exception_level = rest.exception_level,
           .begins = std::exchange(rest.begins, false)};
  for (const Mark& earlier : batch.marks_of(head)) head.cycles += earlier.cycles;
  for (const Step& step : batch.steps_of(head)) {
    head.instructions += table[step.path].instructions;
    head.branches += static_cast<std::uint32_t>(std::popcount(table[step.path].taken));
  }
  if (table[table[batch.steps[mark.step - 1].path].last].kind == BranchKind::exception_return)
    head.returns = ReturnKind::from_exception;
  rest.first_step = mark.step;
  rest.steps -= head.steps;
  rest.first_mark += head.marks + 1;
  rest.marks -= head.marks + 1;
  rest.branches -= head.branches;
  rest.instructions -= head.instructions;
  rest.cycles -= head.cycles;
  return head;
}

// Cuts at each mark for which cuts(const Run& rest, Time of_mark) holds, while it does for the last.
template <class Cuts>
void cut_runs(Batch& batch, std::size_t expected_cuts, Cuts cuts) {
  std::vector<Run> cut;
  cut.reserve(batch.runs.size() + expected_cuts);
  const auto add = [&cut](Run run) {
    if (run.marks == 0) run.first_mark = 0;
    cut.push_back(run);
  };
  for (Span& span : batch.spans) {
    if (span.kind != ItemKind::run) continue;
    const auto first = static_cast<std::uint32_t>(cut.size());
    for (Run rest : span.of(batch.runs)) {
      for (const Mark& mark : batch.marks_of(rest)) {
        if (!cuts(rest, batch.end_time_of(rest))) break;
        if (cuts(rest, mark.time)) add(cut_off(rest, mark, batch));
      }
      add(rest);
    }
    span.begin = first;
    span.end = static_cast<std::uint32_t>(cut.size());
  }
  batch.runs = std::move(cut);
}

}  // namespace

void cut_at_marks(Batch& batch) {
  if (batch.marks.empty()) return;
  cut_runs(batch, batch.marks.size(), [](const Run& /*rest*/, Time /*time*/) { return true; });
  batch.marks = {};
}

void cut_at_slots(Batch& batch) {
  if (batch.marks.empty()) return;
  cut_runs(batch, batch.runs.size(),
           [](const Run& rest, Time time) { return slot_of(time) != slot_of(rest.time); });
}

}  // namespace tracepipe
