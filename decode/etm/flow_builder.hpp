#pragma once

#include <vector>

#include "decode/etm/code_reader.hpp"
#include "decode/etm/step_buffer.hpp"
#include "decode/etm/timeline.hpp"
#include "decode/etm/traced_thread.hpp"

namespace tracepipe {

// What a worker keeps from one piece to the next.
struct FlowWorkspace {
  explicit FlowWorkspace(bool waits_take_atoms) : code(waits_take_atoms) {}

  CodeReader code;
  PathMaker paths;
};

// Turns what an engine finds in one piece into runs and gaps: it cuts the steps into runs, dates them,
// joins each to the next, and accounts for what was lost. Both engines drive it alike.
// A `position` is that of the packet at hand in the piece's bytes.
class FlowBuilder {
 public:
  FlowBuilder(const EtmPiece& piece, const EtmSurroundings& surroundings, FlowWorkspace& workspace,
              StepBuffer& steps, BatchWriter& writer, Time resolution);

  [[nodiscard]] const EtmPiece& piece() const { return *piece_; }
  [[nodiscard]] FlowWorkspace& workspace() { return *workspace_; }
  [[nodiscard]] StepBuffer& steps() { return *steps_; }

  void add_step(Step step) { steps_->push_back(step, *workspace_->paths.table()); }
  void context(const PeContext& context, std::size_t position);
  void timestamp(std::uint64_t ticks) { timestamp_before(steps_->size(), ticks); }
  // For a quiet one, which an engine may tell of late, or not at all if another follows.
  void timestamp_before(std::uint32_t step, std::uint64_t ticks);
  // The same for one that quiet_ticks() allows as a mark.
  void mark_before(std::uint32_t step, std::uint64_t ticks, std::uint32_t quiet_step) {
    timeline_.mark(ticks, clock_.advance_to(ticks), quiet_step, step);
  }
  [[nodiscard]] QuietTicks quiet_ticks() const;
  [[nodiscard]] QuietTicks quiet_ticks_while_lost() const;
  void add_cycles(std::uint64_t cycles);
  void trace_on(std::size_t position);
  // `return_address` is 0 if the trace does not give it.
  void exception(std::uint8_t number, Address return_address);
  void exception_return();
  // Flow stops here, and nothing is known to be lost.
  void break_flow();

  // Flow stops here, and the trace from `position` until resume() is lost.
  void lose(GapCause cause, std::size_t position, Location at = {});
  // The same for code that cannot be read at `address`.
  void lose_code(Address address, std::size_t position);
  // The same for code that is not what ran, which also takes back the steps since the last anchor.
  void contradict(Location at, std::size_t position);
  [[nodiscard]] bool is_losing() const { return open_gap_.has_value(); }
  // The mapping for want of whose code trace is being lost, if more of the same would change nothing.
  [[nodiscard]] const Mapping* missing_mapping();
  void resume(std::size_t position) {
    if (open_gap_) close_gap(position);
  }
  // The trace itself gives the address of the step with this index.
  void anchor(std::uint32_t step) { anchor_ = step; }

  // Changes whenever an address may have come to mean other code.
  [[nodiscard]] std::uint32_t view_number() const { return view_number_; }
  // kNoMapping also for a guest's code.
  [[nodiscard]] MappingIndex find(Address address) {
    return thread_.is_guest_code(address) ? kNoMapping : thread_.view().find(address);
  }
  [[nodiscard]] const Mapping& mapping(MappingIndex index) { return *writer_->batch()[index]; }

  struct Result {
    std::vector<Span> spans;
    bool met_missing_binary = false;
    std::uint64_t foreign_contexts = 0;
  };
  // Completes the items. Their spans are left to the caller, who may put the piece itself in front.
  Result finish();

 private:
  struct OpenGap {
    std::uint32_t index;
    std::size_t position;
  };

  void refresh_view(std::optional<std::size_t> position);
  [[nodiscard]] Time view_holds_until() const;
  Run* close_run(bool even_if_empty = false);
  void close_gap(std::size_t position);
  void add_item(ItemKind kind, std::size_t index);
  void join_runs();
  [[nodiscard]] ExceptionKind kind_of_exception(std::uint8_t number, Location return_to);
  [[nodiscard]] bool follows_svc(Location location);

  const EtmPiece* piece_;
  FlowWorkspace* workspace_;
  StepBuffer* steps_;
  BatchWriter* writer_;
  Batch* batch_;
  TraceClock clock_;
  Timeline timeline_;
  TracedThread thread_;
  Result result_;

  std::size_t first_run_;
  std::uint32_t run_start_;
  std::uint32_t anchor_;
  OriginIndex origin_{};
  bool broken_;
  std::optional<OpenGap> open_gap_;
  std::uint32_t view_number_ = 0;
};

}  // namespace tracepipe
