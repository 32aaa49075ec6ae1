// Counts each stretch of a path under the stack that it ran with, and expands them when it settles.
#include <algorithm>

#include "sinks/call_stacks.hpp"
#include "sinks/profile/flow_counter.hpp"

namespace tracepipe {
namespace {

class StackCounter final : public FlowCounter, private CallStacks::Listener {
 public:
  explicit StackCounter(const ProfileParts& parts) : parts_(parts), stacks_(*this) {}

  void begin() override { stacks_.clear(); }

  void consume(const Batch& batch, const Span& span) override {
    stacks_.consume(batch, span);
    if (tallies_.size() >= kMostTallies) expand_tallies();
  }

  void settle() override {
    expand_tallies();
    tables_.clear();
    table_ = nullptr;
    recent_.assign(kRecent, {});
  }

 private:
  static constexpr std::size_t kMostTallies = std::size_t{1} << 17U;
  static constexpr std::size_t kRecent = 16384;

  struct Tally {
    BlockCounter* table;
    const Mapping* mapping;
    PathId path;
    Arrival leads_to;
    Stretch stretch;
    Scope scope;
    std::array<std::uint64_t, 3> visits{};  // By Arrival: plain, by_call, by_jump.
  };

  struct RecentFrame {
    std::uint64_t serial = 0;
    StackId stack = kEmptyStack;
  };

  void entered(const CallStack& /*stack*/, const Batch& batch, const Run& run) override {
    if (run.steps == 0) return;
    if (table_ == nullptr || &table_->flow() != batch.flow.get()) use(batch.flow);
    batch_ = &batch;
    run_ = &run;
    context_ = parts_.contexts.of(batch, run.origin, run.time);
    arrival_ = Arrival::plain;
  }

  void ran(const CallStack& stack, const Step& step, const Stretch& stretch) override {
    const Scope scope{context_, id_of(stack.frames())};
    const auto [entry, added] =
        index_.try_emplace({word_of(scope.context, scope.callers), word_of(stretch.first_block, step.path),
                            table_->flow().serial()},
                           static_cast<std::uint32_t>(tallies_.size()));
    if (added) add_tally(scope, step, stretch);
    Tally& tally = tallies_[entry->second];
    ++tally.visits[raw(arrival_)];
    arrival_ = tally.leads_to;
    if (arrival_ == Arrival::plain) return;

    // Only the last stretch of a path can lead to a place that its block does not give.
    const bool ends_run = &step == &batch_->steps_of(*run_).back();
    if (arrival_ == Arrival::by_unknown_jump) {
      arrival_ = arrival_from(*tally.mapping, stretch.last, *batch_,
                              ends_run ? run_->next : batch_->start_of(*std::next(&step)));
    }
    if (!ends_run) return;
    const StackId callers =
        arrival_ == Arrival::by_call
            ? parts_.calls.pushed(scope.callers, parts_.sites.site_at(*tally.mapping, stretch.last))
            : scope.callers;
    count_arrival(parts_, {context_, callers}, arrival_, *batch_, run_->next);
  }

  void add_tally(Scope scope, const Step& step, const Stretch& stretch) {
    const Mapping& mapping = table_->hold(batch_->mappings[raw(step.mapping)]);
    const Path& path = table_->flow()[step.path];
    const Arrival leads_to = stretch.first_block + stretch.blocks == path.blocks
                                 ? arrival_after(mapping, table_->flow()[path.last], path.ends_taken())
                                 : Arrival::plain;
    tallies_.push_back({table_, &mapping, step.path, leads_to, stretch, scope});
  }

  void use(const std::shared_ptr<const FlowTable>& flow) {
    const auto known = std::find_if(tables_.begin(), tables_.end(),
                                    [&](const auto& table) { return &table->flow() == flow.get(); });
    if (known != tables_.end()) {
      table_ = known->get();
      return;
    }
    expand_tallies();
    std::erase_if(tables_, [](const auto& table) { return table->is_last_user(); });
    table_ = tables_.emplace_back(std::make_unique<BlockCounter>(parts_, flow)).get();
  }

  SiteId site_of(const Frame& frame) {
    return frame.mapping == nullptr
               ? parts_.builder.site({.offset = frame.site})
               : parts_.sites.site_at(*frame.mapping, frame.mapping->offset_of(frame.site));
  }

  // Frames outlive the builder's ids, so these are cached by serial and not kept in Frame::tag.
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
    for (const Tally& tally : tallies_) {
      const auto [plain, by_call, by_jump] = tally.visits;
      const std::uint64_t runs = plain + by_call + by_jump;
      tally.table->count_arrivals(tally.scope, *tally.mapping, tally.stretch.first, by_call, by_jump);
      for_each_block(tally.table->flow(), tally.path, tally.stretch,
                     [&](BlockId id, const Block&, bool taken) {
                       tally.table->count(tally.scope, *tally.mapping, id, runs, taken ? runs : 0);
                     });
    }
    tallies_.clear();
    index_.clear();
  }

  ProfileParts parts_;
  CallStacks stacks_;
  std::vector<std::unique_ptr<BlockCounter>> tables_;
  std::vector<Tally> tallies_;
  WordMap<3, std::uint32_t> index_;
  std::vector<RecentFrame> recent_{kRecent};

  // Of the run that is being followed.
  BlockCounter* table_ = nullptr;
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
