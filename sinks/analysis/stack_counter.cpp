// Counts each stretch of a path under the stack that it ran with, and expands them when it settles.
#include <algorithm>

#include "decode/model/per_flow_table.hpp"
#include "sinks/analysis/flow_counter.hpp"
#include "sinks/stages/call_stacks.hpp"

namespace tracepipe {
namespace {

class StackCounter final : public FlowCounter, private CallStacks::Listener {
 public:
  explicit StackCounter(const ProfileParts& parts) : parts_(parts), stacks_(*this) {}

  void begin() override { stacks_.clear(); }

  void consume(const Batch& batch, const Span& span) override { stacks_.consume(batch, span); }

  void settle() override {
    expand_tallies();
    tables_.clear([](Table& /*table*/) {});
    tables_made_ = 0;
    table_ = nullptr;
    recent_.assign(kRecent, {});
  }

 private:
  static constexpr std::size_t kMostTallies = std::size_t{1} << 17U;
  static constexpr std::uint64_t kMostSteps = std::uint64_t{1} << 30U;  // Keeps 32-bit counts from wrapping.
  static constexpr std::size_t kRecent = 16384;

  // What every visit touches; the rest is in a Tally.
  struct Visits {
    std::array<std::uint32_t, 3> counts{};  // By Arrival: plain, by_call, by_jump.
    std::uint32_t tally = 0;
    Arrival leads_to = Arrival::plain;
  };

  struct Tally {
    BlockCounter* table;
    const Mapping* mapping;
    PathId path;
    Stretch stretch;
    CallScope scope;
  };

  struct Table {
    BlockCounter blocks;
    std::size_t index;
  };

  struct RecentFrame {
    std::uint64_t serial = 0;
    StackId stack = kEmptyStack;
  };

  void entered(const CallStack& /*stack*/, const Batch& batch, const Run& run) override {
    if (run.steps == 0) return;
    if (tallies_.size() >= kMostTallies || steps_ >= kMostSteps) expand_tallies();
    steps_ += run.steps;
    if (table_ == nullptr || &table_->flow() != batch.flow.get()) use(batch.flow);
    batch_ = &batch;
    run_ = &run;
    context_ = parts_.contexts.of(batch, run.origin, run.time);
    arrival_ = Arrival::plain;
  }

  void ran(const CallStack& stack, const Step& step, const Stretch& stretch) override {
    const CallScope scope{context_, id_of(stack.frames())};
    const auto [entry, added] = visits_.try_emplace(
        {word_of(scope.context, scope.callers),
         word_of((table_index_ * (Path::kMostBlocks + 1)) + stretch.first_block, step.path)});
    Visits& visits = entry.value();
    if (added) visits = add_tally(scope, step, stretch);
    ++visits.counts[raw(arrival_)];
    arrival_ = visits.leads_to;
    if (arrival_ == Arrival::plain) return;

    // Only the last stretch of a path can lead to a place that its block does not give.
    const Mapping& mapping = *(*batch_)[step.mapping];
    const bool ends_run = &step == &batch_->steps_of(*run_).back();
    if (arrival_ == Arrival::by_unknown_jump) {
      arrival_ = arrival_from(mapping, stretch.last, *batch_,
                              ends_run ? run_->next : batch_->start_of(*std::next(&step)));
    }
    if (!ends_run) return;
    const StackId callers =
        arrival_ == Arrival::by_call
            ? parts_.calls.pushed(scope.callers, parts_.sites.site_at(mapping, stretch.last))
            : scope.callers;
    count_arrival(parts_, {context_, callers}, arrival_, *batch_, run_->next);
  }

  Visits add_tally(CallScope scope, const Step& step, const Stretch& stretch) {
    const Mapping& mapping = table_->hold(batch_->mappings[raw(step.mapping)]);
    const Path& path = table_->flow()[step.path];
    const Arrival leads_to = stretch.first_block + stretch.blocks == path.blocks
                                 ? arrival_after(mapping, table_->flow()[path.last], path.ends_taken())
                                 : Arrival::plain;
    tallies_.push_back({table_, &mapping, step.path, stretch, scope});
    return {.tally = static_cast<std::uint32_t>(tallies_.size() - 1), .leads_to = leads_to};
  }

  void use(const std::shared_ptr<const FlowTable>& flow) {
    Table* table = tables_.find(*flow);
    if (table == nullptr) {
      table = &tables_.add(flow, std::make_unique<Table>(Table{BlockCounter(parts_, flow), tables_made_++}),
                           [this](Table& /*unused*/) { expand_tallies(); });
    }
    table_ = &table->blocks;
    table_index_ = table->index;
  }

  SiteId site_of(const Frame& frame) {
    return frame.mapping == nullptr
               ? parts_.builder.site({.offset = frame.site})
               : parts_.sites.site_at(*frame.mapping, frame.mapping->offset_of(frame.site));
  }

  // Frames outlive the builder's ids, so these are cached by serial.
  StackId id_of(std::span<const Frame> frames) {
    if (frames.empty()) return kEmptyStack;
    RecentFrame& top = recent_[frames.back().serial % kRecent];
    if (top.serial == frames.back().serial) return top.stack;

    std::size_t first = frames.size() - std::min(frames.size(), parts_.calls.most_callers());
    StackId stack = kEmptyStack;
    if (frames.size() > 1) {
      const std::uint64_t below = frames[frames.size() - 2].serial;
      if (const RecentFrame& caller = recent_[below % kRecent]; caller.serial == below) {
        first = frames.size() - 1;
        stack = caller.stack;
      }
    }
    for (const Frame& frame : frames.subspan(first)) stack = parts_.calls.pushed(stack, site_of(frame));
    top = {frames.back().serial, stack};
    return stack;
  }

  void expand_tallies() {
    for (const auto& [key, visits] : visits_) {
      Tally& tally = tallies_[visits.tally];
      tally.scope.context = parts_.contexts.renewed(tally.scope.context);
      const auto [plain, by_call, by_jump] = visits.counts;
      const std::uint64_t runs = std::uint64_t{plain} + by_call + by_jump;
      tally.table->count_arrivals(tally.scope, *tally.mapping, tally.stretch.first, by_call, by_jump);
      for_each_block(tally.table->flow(), tally.path, tally.stretch,
                     [&](BlockId id, const Block&, bool taken) {
                       tally.table->count(tally.scope, *tally.mapping, id, runs, taken ? runs : 0);
                     });
    }
    tallies_.clear();
    visits_.clear();
    steps_ = 0;
  }

  ProfileParts parts_;
  CallStacks stacks_;
  PerFlowTable<Table, 1> tables_;
  std::size_t tables_made_ = 0;
  std::vector<Tally> tallies_;
  WordMap<2, Visits> visits_;  // By scope and stretch.
  std::uint64_t steps_ = 0;
  std::vector<RecentFrame> recent_{kRecent};

  // Of the run that is being followed.
  BlockCounter* table_ = nullptr;
  std::size_t table_index_ = 0;
  const Batch* batch_ = nullptr;
  const Run* run_ = nullptr;
  ContextId context_{};
  Arrival arrival_ = Arrival::plain;
};

}  // namespace

std::unique_ptr<FlowCounter> make_stack_counter(const ProfileParts& parts) {
  return std::make_unique<StackCounter>(parts);
}

}  // namespace tracepipe
