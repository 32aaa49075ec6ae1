#include "sinks/stages/calls/call_tracker.hpp"

namespace tracepipe {

std::string_view name_of(CallEnd end) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"returned", "unwound", "gap", "unfinished"});
  return kNames[raw(end)];
}

void CallTracker::consume(const Batch& batch, const Span& span) {
  if (span.kind == ItemKind::run) {
    for (const Run& run : span.of(batch.runs)) {
      enter(batch, run, span.late);
      follow(batch, run);
    }
    return;
  }
  stacks_.note(batch, span);
  if (span.kind != ItemKind::task) return;
  for (const TaskEvent& event : span.of(batch.tasks)) note_switch(batch[event.origin], event);
}

void CallTracker::clear() {
  stacks_.clear();
  cpus_.clear();
}

Time CallTracker::oldest_open_call() const {
  Time oldest = kEndOfTime;
  for (const auto& [serial, thread] : threads_) {
    const auto call = std::ranges::find_if(thread->open, [](const OpenCall& each) { return each.note != 0; });
    if (call != thread->open.end()) oldest = std::min(oldest, call->start.time);
  }
  return oldest;
}

void CallTracker::note_switch(const Origin& origin, const TaskEvent& event) {
  Thread* thread = find(stacks_.stack_of(origin));
  if (thread == nullptr) return;
  if (event.kind == TaskEvent::Kind::switch_out) thread->clock.switch_out(event.time);
  if (event.kind == TaskEvent::Kind::switch_in) thread->clock.switch_in(event.time);
}

CallTracker::Thread* CallTracker::find(const CallStack* stack) const {
  const auto found = stack == nullptr ? threads_.end() : threads_.find(stack->serial());
  return found == threads_.end() ? nullptr : found->second.get();
}

CallTracker::Thread& CallTracker::thread_for(const CallStack& stack, bool late) {
  if (Thread* known = find(&stack)) return *known;
  Thread& thread = *threads_.try_emplace(stack.serial(), std::make_unique<Thread>()).first->second;
  thread.serial = stack.serial();
  thread.late = late;
  thread.stack = &stack;
  return thread;
}

const CallThread& CallTracker::enter(const Batch& batch, const Run& run, bool late) {
  const auto [stack, move] = stacks_.enter(batch, run, late);
  const Origin& origin = batch[run.origin];
  CpuState& cpu = cpus_[origin.cpu];
  const bool ran_last = cpu.thread != nullptr && cpu.thread->stack == &stack;
  if (!ran_last) cpu.thread = &thread_for(stack, late);
  Thread& thread = *cpu.thread;
  thread_ = &thread;
  stack_ = &stack;

  const bool stayed = ran_last && thread.origin.cpu == origin.cpu;
  if (thread.origin_batch != batch.serial || thread.origin_index != run.origin) {
    thread.origin = origin;
    thread.origin_batch = batch.serial;
    thread.origin_index = run.origin;
  }
  if (move == ThreadStacks::Move::afresh) dropped(stack);
  thread.clock.start_run(
      batch, run, cpu.clock.start_of(batch, run, stayed && move == ThreadStacks::Move::straight), !stayed);
  has_timestamps_ = has_timestamps_ || cpu.clock.ticks();
  has_cycles_ = has_cycles_ || run.cycles != 0;

  end_above_stack(0, CallEnd::returned);
  if (move != ThreadStacks::Move::straight)
    arrive(move, {batch, run.steps == 0 ? run.next : batch.start_of(batch.steps[run.first_step])}, 0);
  return thread;
}

// Which paths have turns cannot be predicted, and a wrong guess would hold up the loads of those that follow.
// So a pass without branches finds them first.
[[gnu::flatten]] void CallTracker::follow(const Batch& batch, const Run& run) {
  struct Turning {
    const Step* step;
    std::uint64_t done;  // Before the step.
    std::uint32_t first_turn;
  };
  constexpr std::size_t kAtOnce = 128;
  std::array<Turning, kAtOnce> found;

  const std::span<const Step> steps = batch.steps_of(run);
  TurnCache* const cache = steps.empty() ? nullptr : &turns_[batch.flow];
  std::uint64_t done = 0;
  for (std::span<const Step> rest = steps; !rest.empty();) {
    const std::span<const Step> some = rest.first(std::min(rest.size(), kAtOnce));
    rest = rest.subspan(some.size());
    if (!rest.empty()) std::ignore = cache->of(batch, rest.front(), functions_);
    std::size_t count = 0;
    for (const Step& step : some) {
      const PathTurns path = cache->of(batch, step, functions_);
      found[count] = {&step, done, path.first_turn};
      count += path.first_turn != PathTurns::kNone ? 1U : 0U;
      done += path.instructions;
    }
    for (const Turning& each : std::span(found).first(count)) {
      __builtin_prefetch(&cache->turn(each.first_turn));
      if (each.step != &steps.back()) __builtin_prefetch(&cache->start_of(std::next(each.step)->path));
    }
    for (const Turning& each : std::span(found).first(count)) {
      const MappingPtr& mapping = batch.mappings[raw(each.step->mapping)];
      for (const Turn* turn = &cache->turn(each.first_turn);; ++turn) {
        const std::uint64_t at = each.done + turn->instructions;
        if (!turn->ends_path) {
          turn_within_path(mapping, *turn, at);
        } else if (each.step == &steps.back()) {
          end_path(mapping, *turn, {batch, run.next}, nullptr, at);
        } else {
          const Step after = *std::next(each.step);
          const PathStart& next = cache->start_of(after.path);
          const Mapping* in = batch.mappings[raw(after.mapping)].get();
          end_path(mapping, *turn, {in->address_of(next.offset), in}, &next, at);
        }
        if (turn->is_last) break;
      }
    }
  }
  stacks_.leave(*stack_, batch, run);
  if (run.exception != ExceptionKind::none && functions_.wants_all())
    begin(function_for(run.exception), run.instructions, false);
}

void CallTracker::turn_within_path(const MappingPtr& mapping, const Turn& turn, std::uint64_t done) {
  const Address site = mapping->address_of(turn.site);
  const bool jumps = turn.kind == BranchKind::jump;
  const Address entry = site + static_cast<Address>(std::int64_t{turn.displacement});
  if ((jumps || stacks_.call(*stack_, mapping, site, turn.size, entry)) && turn.callee != kNoCallee)
    begin(turn.callee, done, jumps);
}

// `next` is the path that follows, unless the run ends here.
void CallTracker::end_path(const MappingPtr& mapping, const Turn& turn, CodePlace to, const PathStart* next,
                           std::uint64_t done) {
  const CodePlace site{mapping->address_of(turn.site), mapping.get()};
  if (turn.kind == BranchKind::function_return) return take_return(site, to, done);
  if (is_call(turn.kind)) {
    if (!stacks_.call(*stack_, mapping, site.address, turn.size, to.address) || to.mapping == nullptr) return;
    const CalleeId callee = next != nullptr && next->starts_symbol
                                ? next->function
                                : functions_.called_at(to.mapping->binary, to.mapping->offset_of(to.address));
    if (callee != kNoCallee) begin(callee, done, false);
  } else if (turn.kind == BranchKind::exception_return) {
    const ThreadStacks::Move move = stacks_.return_from_exception(*stack_, to);
    end_above_stack(done, CallEnd::returned);
    if (move == ThreadStacks::Move::straight) return;
    end_on_top(done, CallEnd::returned);
    arrive(move, to, done);
  } else {
    // A jump to the start of a function unwinds nothing.
    if (turn.kind == BranchKind::indirect_jump && (next == nullptr || !next->starts_symbol)) {
      const Address return_address = stack_->empty() ? 0 : stack_->top().return_address;
      stacks_.jump_indirectly(*stack_, site, to);
      end_above_stack(done, to.address == return_address ? CallEnd::returned : CallEnd::unwound);
    }
    if (next == nullptr || next->function != kNoCallee) begin_tail_call(site, to, done);
  }
}

void CallTracker::take_return(CodePlace site, CodePlace to, std::uint64_t done) {
  const std::size_t depth = stack_->frames().size();
  const std::vector<OpenCall>& open = thread_->open;
  const bool has_call = !open.empty() && open.back().depth == depth && !is_exception(open.back().function);
  if (functions_.wants_all() && !has_call) [[unlikely]] {
    watcher_.left(*thread_, site, thread_->clock.after(done));
  }
  stacks_.return_to(*stack_, to);
  const std::size_t popped = depth - stack_->frames().size();
  if (open.empty() || (!has_call && popped <= 1)) return;
  // With nothing to pop, it was a signal handler or the outermost function that was seen.
  if (popped == 0) return end_on_top(done, CallEnd::returned);
  end_above_stack(done, popped == 1 ? CallEnd::returned : CallEnd::unwound);
}

// Flow has come from code that was not traced, or from the kernel.
[[gnu::noinline]] void CallTracker::arrive(ThreadStacks::Move move, CodePlace at, std::uint64_t done) {
  const Symbol* symbol = at.symbol();
  const bool enters =
      symbol != nullptr ? at.starts(*symbol) : move == ThreadStacks::Move::on_top && at.mapping != nullptr;
  if (!enters) return;
  const CalleeId function = functions_.called_at(at.mapping->binary, at.mapping->offset_of(at.address));
  if (function != kNoCallee) begin(function, done, false);
}

[[gnu::noinline]] void CallTracker::begin_tail_call(CodePlace site, CodePlace to, std::uint64_t done) {
  const Symbol* target = to.symbol();
  if (target == nullptr || !to.starts(*target) || !is_tail_call(site.symbol(), *target)) return;
  const CalleeId function = functions_.called_at(to.mapping->binary, target->start);
  if (function != kNoCallee) begin(function, done, true);
}

// `done` is how many of the run's instructions have run.
[[gnu::noinline]] void CallTracker::begin(CalleeId function, std::uint64_t done, bool by_jump) {
  Thread& thread = *thread_;
  if (thread.open.size() >= kDeepest) dropped(*stack_);
  thread.open.push_back({.function = function,
                         .depth = static_cast<std::uint32_t>(stack_->frames().size()),
                         .start = thread.clock.after(done),
                         .by_jump = by_jump});
  watcher_.began(thread, thread.open.back());
}

// Ends the calls whose frames are gone.
void CallTracker::end_above_stack(std::uint64_t done, CallEnd how) {
  Thread& thread = *thread_;
  while (!thread.open.empty() && thread.open.back().depth > stack_->frames().size())
    end_last(thread, thread.clock.after(done), how);
}

// Ends the calls that run on the stack as it is, but not the exception under them.
void CallTracker::end_on_top(std::uint64_t done, CallEnd how) {
  Thread& thread = *thread_;
  while (!thread.open.empty() && thread.open.back().depth == stack_->frames().size() &&
         !is_exception(thread.open.back().function))
    end_last(thread, thread.clock.after(done), how);
}

[[gnu::noinline]] void CallTracker::end_last(Thread& thread, const Moment& end, CallEnd how) {
  watcher_.ended(thread, thread.open.back(), end, how);
  thread.open.pop_back();
}

void CallTracker::ending(const CallStack& stack) {
  if (Thread* thread = find(&stack)) thread->is_ending = true;
}

void CallTracker::dropped(const CallStack& stack) {
  Thread* thread = find(&stack);
  while (thread != nullptr && !thread->open.empty())
    end_last(*thread, thread->clock.end(), thread->is_ending ? CallEnd::unfinished : CallEnd::gap);
}

void CallTracker::forgotten(const CallStack& stack) {
  Thread* thread = find(&stack);
  if (thread == nullptr) return;
  watcher_.forgotten(*thread);
  for (auto cpu = cpus_.begin(); cpu != cpus_.end(); ++cpu) {
    if (cpu->second.thread == thread) cpu.value().thread = nullptr;
  }
  threads_.erase(stack.serial());
}

}  // namespace tracepipe
