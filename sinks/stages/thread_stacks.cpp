#include "sinks/stages/thread_stacks.hpp"

#include <algorithm>

#include "sinks/stages/gap_scope.hpp"

namespace tracepipe {
namespace {

// A system call that is restarted resumes one instruction early, and an emulated instruction one late.
bool resumes(const Frame& frame, Address at) {
  return frame.exception == ExceptionKind::none ? at == frame.return_address
                                                : at - frame.return_address + 4 <= 8;
}

// The depth below the innermost frame that passes `test`, or else the highest number.
template <class Test>
std::size_t depth_below(const CallStack& stack, Test test) {
  const std::span<const Frame> frames = stack.frames();
  std::size_t depth = frames.size();
  while (depth-- > 0 && !test(frames[depth])) {
  }
  return depth;
}

}  // namespace

bool same_function(const Symbol* one, const Symbol* other) {
  const auto whole = [](std::string_view name) { return name.substr(0, name.find(".cold")); };
  return one != nullptr && other != nullptr && (one == other || whole(one->name) == whole(other->name));
}

// Late trace is older than what its thread has since done on other CPUs, so it has stacks of its own.
ThreadStacks::ThreadKey ThreadStacks::key_of(const Origin& origin, bool late) {
  const bool per_cpu = late || raw(origin.tid) <= 0;
  return {static_cast<std::uint32_t>(raw(origin.tid)),
          static_cast<std::uint32_t>(raw(per_cpu ? origin.cpu : kNoCpu))};
}

ThreadStacks::Entered ThreadStacks::enter(const Batch& batch, const Run& run, bool late) {
  CallStack& stack = stack_for(batch[run.origin], late);
  now_ = std::max(now_, run.time);
  stack.ran_until_ = batch.end_time_of(run);
  const Location start = run.steps == 0 ? run.next : batch.start_of(batch.steps[run.first_step]);
  std::size_t depth = stack.depth_;
  Move move = Move::straight;
  if (start.address != stack.expected_ && !stack.restored_) {
    depth = stack.empty() ? 0 : depth_on_resuming(stack, {batch, start});
    if (depth == kUnknownDepth) drop(stack);
    if (stack.empty()) {
      move = Move::afresh;
    } else if (depth == stack.depth_) {
      move = Move::on_top;
    }
  }
  if (tells_frames_) listener_.entered(stack, batch, run);
  pop_to(stack, depth);
  if (stack.restored_) push_again(stack, 0, *std::exchange(stack.restored_, std::nullopt));
  stack.expected_ = run.next.address;
  return {stack, move};
}

void ThreadStacks::leave(CallStack& stack, const Batch& batch, const Run& run) {
  if (run.exception != ExceptionKind::none) {
    const Address site = run.next.address - (run.exception == ExceptionKind::system_call ? 4 : 0);
    push(stack, run.next.mapping == kNoMapping ? nullptr : batch.mappings[raw(run.next.mapping)],
         run.next.address == 0 ? 0 : site, run.next.address, run.handler.address, run.exception);
    stack.expected_ = run.handler.address;
  } else if (run.next.address == 0 && run.steps != 0) {
    const Step& step = batch.steps_of(run).back();
    const Path& path = (*batch.flow)[step.path];
    const Block& last = (*batch.flow)[path.last];
    if (!path.ends_taken() || last.kind < BranchKind::call)
      stack.expected_ = batch[step.mapping]->address_of(path.ends_taken() ? last.target() : last.end());
  }
}

void ThreadStacks::note(const Batch& batch, const Span& span) {
  if (span.kind == ItemKind::gap) {
    for (const Gap& gap : span.of(batch.gaps)) note_gap(batch[gap.origin], gap);
  } else if (span.kind == ItemKind::task) {
    for (const TaskEvent& task : span.of(batch.tasks)) note_task(batch, task, span.late);
  }
}

void ThreadStacks::note_gap(const Origin& origin, const Gap& gap) {
  const GapCause cause = gap.cause;
  if (!concerns_one_thread(cause)) {
    ++losses_;
    last_loss_ = std::max({last_loss_, now_, gap.time});
  }
  if (origin.cpu == kNoCpu && (origin.tid == kNoTid || !concerns_one_thread(cause))) {
    for (const auto& [cpu, stack] : running_) drop(*stack);
    running_.clear();
    return;
  }
  if (CallStack* named = find(key_of(origin, false))) drop(*named);
  if (CallStack* named = find(key_of(origin, true))) drop(*named);
  if (concerns_one_thread(cause) && origin.tid != kNoTid) return;
  const auto running = running_.find(origin.cpu);
  if (running != running_.end() && running->second->cpu_ == origin.cpu) drop(*running->second);
}

void ThreadStacks::note_task(const Batch& batch, const TaskEvent& task, bool late) {
  const Origin& origin = batch[task.origin];
  if (task.kind == TaskEvent::Kind::exit || task.kind == TaskEvent::Kind::exec) {
    forget(key_of(origin, false));
    if (task.kind == TaskEvent::Kind::exit) forget(key_of(origin, true));
  } else if (task.kind == TaskEvent::Kind::stack) {
    CallStack& stack = stack_for(origin, late);
    drop(stack);
    const std::span<const OpenFrame> all = *task.stack;
    const std::span<const OpenFrame> frames = all.last(std::min(all.size(), deepest_));
    stack.slots_.resize(std::max(stack.slots_.size(), frames.size()));
    std::ranges::transform(frames, stack.slots_.begin(), [&](const OpenFrame& frame) {
      return Frame{frame.site.address,
                   frame.return_address,
                   frame.site.mapping == kNoMapping ? nullptr : batch.mappings[raw(frame.site.mapping)],
                   frame.exception,
                   frame.entry,
                   ++serials_};
    });
    stack.restored_ = frames.size();
  }
}

CallStack* ThreadStacks::find(const ThreadKey& key) const {
  const auto found = threads_.find(key);
  return found == threads_.end() ? nullptr : found->second.get();
}

CallStack& ThreadStacks::stack_for(const Origin& origin, bool late) {
  const ThreadKey key = key_of(origin, late);
  const auto last = running_.find(origin.cpu);
  CallStack* const running = last == running_.end() ? nullptr : last->second;
  CallStack* stack = running != nullptr && SameWords()(running->key_, key) ? running : find(key);
  if (stack == nullptr) {
    if (threads_.size() >= CallStacks::kMostThreads) forget_older_than(median_last_run());
    stack = threads_.try_emplace(key, std::make_unique<CallStack>()).first->second.get();
    stack->key_ = key;
    stack->serial_ = stack->floor_ = ++serials_;
    stack->losses_ = losses_;
    running_[origin.cpu] = stack;
  } else if (stack != running || stack->cpu_ != origin.cpu) {
    // Only a thread that has kept its CPU to itself cannot have run in another CPU's gap.
    if (stack->losses_ != losses_ && last_loss_ >= stack->ran_until_) drop(*stack);
    running_[origin.cpu] = stack;
  }
  stack->cpu_ = origin.cpu;
  stack->losses_ = losses_;
  stack->last_run_ = ++serials_;
  return *stack;
}

std::uint64_t ThreadStacks::median_last_run() const {
  std::vector<std::uint64_t> runs;
  runs.reserve(threads_.size());
  for (const auto& [key, stack] : threads_) runs.push_back(stack->last_run_);
  const auto middle = runs.begin() + (std::ssize(runs) / 2);
  std::ranges::nth_element(runs, middle);
  return *middle;
}

void ThreadStacks::forget_older_than(std::uint64_t run) {
  std::vector<ThreadKey> old;
  for (const auto& [key, stack] : threads_) {
    if (stack->last_run_ < run) old.push_back(key);
  }
  std::ranges::sort(old);
  for (const ThreadKey& key : old) forget(key);
}

void ThreadStacks::forget(const ThreadKey& key) {
  CallStack* stack = find(key);
  if (stack == nullptr) return;
  listener_.ending(*stack);
  drop(*stack);
  listener_.forgotten(*stack);
  for (auto entry = running_.begin(); entry != running_.end();) {
    entry = entry->second == stack ? running_.erase(entry) : std::next(entry);
  }
  threads_.erase(key);
}

void ThreadStacks::drop(CallStack& stack) {
  pop_to(stack, 0);
  stack.floor_ = ++serials_;
  stack.restored_.reset();
  listener_.dropped(stack);
}

void ThreadStacks::pop_to(CallStack& stack, std::size_t depth) {
  if (!tells_frames_) stack.depth_ = std::min(stack.depth_, depth);
  for (; stack.depth_ > depth; --stack.depth_) listener_.popping(stack);
}

void ThreadStacks::make_room(CallStack& stack) {
  if (stack.depth_ < deepest_) {
    stack.slots_.emplace_back();
    return;
  }
  drop(stack);
  push_again(stack, deepest_ / 2, deepest_ / 2);
}

// Fills an empty stack from its own slots.
void ThreadStacks::push_again(CallStack& stack, std::size_t first, std::size_t count) {
  for (; stack.depth_ < count; ++stack.depth_) {
    Frame& frame = stack.slots_[stack.depth_];
    frame = stack.slots_[stack.depth_ + first];
    if (tells_frames_) listener_.pushing(stack, frame);
  }
}

void ThreadStacks::jump_indirectly(CallStack& stack, CodePlace from, CodePlace to) {
  if (stack.empty() || to.address == 0 || is_plain_jump(from, to)) return;
  pop_to(stack,
         to.address == stack.top().return_address ? stack.depth_ - 1 : depth_after_unwinding(stack, to));
}

void ThreadStacks::return_elsewhere(CallStack& stack, CodePlace to) {
  if (stack.empty()) {
    stack.floor_ = ++serials_;
    return;
  }
  // A signal handler returns to a stub that asks the kernel to resume the interrupted code.
  if (stack.top().exception != ExceptionKind::none) return;
  if (to.address == 0) {
    stack.expected_ = stack.top().return_address;
    return pop_returning(stack, stack.expected_);
  }
  std::size_t depth =
      depth_below(stack, [&](const Frame& frame) { return frame.return_address == to.address; });
  if (depth == kUnknownDepth) depth = depth_after_unwinding(stack, to);
  // Otherwise this is a switch to another stack, or an unwinding past all that was seen.
  if (depth == kUnknownDepth) drop(stack);
  pop_to(stack, depth);
}

ThreadStacks::Move ThreadStacks::return_from_exception(CallStack& stack, CodePlace to) {
  std::size_t depth = depth_below(stack, [&](const Frame& frame) {
    return frame.exception != ExceptionKind::none && resumes(frame, to.address);
  });
  Move move = Move::straight;
  if (depth == kUnknownDepth) {
    depth = depth_below(stack, [](const Frame& frame) { return frame.exception != ExceptionKind::none; });
    // A signal handler runs on top of what it interrupted. In the kernel, this is a fault's fix-up.
    if (depth != kUnknownDepth && to.mapping != nullptr && !to.mapping->kernel) {
      ++depth;
      move = Move::on_top;
    }
  }
  if (depth != kUnknownDepth) {
    pop_to(stack, depth);
    return move;
  }
  if (!stack.empty()) drop(stack);
  stack.floor_ = ++serials_;
  return Move::afresh;
}

bool ThreadStacks::is_plain_jump(CodePlace from, CodePlace to) {
  const PlainJump jump{from.address, to.address, from.mapping->serial};
  PlainJump& known = plain_jumps_[mix(from.address + mix(to.address)) % kRemembered];
  if (known == jump) return true;
  const Symbol* target = to.symbol();
  if (target == nullptr || !(to.starts(*target) || same_function(from.symbol(), target))) return false;
  known = jump;
  return true;
}

// For a jump into the middle of a caller, as longjmp and C++ exceptions make.
std::size_t ThreadStacks::depth_after_unwinding(const CallStack& stack, CodePlace to) const {
  const Symbol* function = to.symbol();
  const PastReturn& past = past_returns_[(to.address >> 2U) % kRemembered];
  if (past.to == to.address && past.depth < stack.depth_ && past.below == serial_below(stack, past.depth)) {
    // Without symbols, a switch statement in a function that has called itself looks just the same.
    const bool recursion = past.depth > 0 && stack.slots_[past.depth - 1].entry == stack.top().entry;
    if (function != nullptr || !recursion) return past.depth;
  }
  if (function == nullptr) return kUnknownDepth;
  const auto caller = [](const Frame& frame) { return CodePlace(frame.site, frame.mapping.get()).symbol(); };
  const std::size_t depth = depth_below(stack, [&](const Frame& frame) { return caller(frame) == function; });
  if (depth != kUnknownDepth) return depth;
  return depth_below(stack, [&](const Frame& frame) { return same_function(caller(frame), function); });
}

// For a thread that goes on elsewhere than it stopped: what it ran in between was not traced.
std::size_t ThreadStacks::depth_on_resuming(const CallStack& stack, CodePlace at) {
  const bool left_by_top = stack.top().entry == 0 || stack.top().entry == stack.expected_;
  if (left_by_top && resumes(stack.top(), at.address)) return stack.depth_ - 1;
  const std::size_t depth = depth_below(stack, [&](const Frame& frame) {
    return frame.exception != ExceptionKind::none && resumes(frame, at.address);
  });
  if (depth != kUnknownDepth || !left_by_top) return depth;
  // A signal handler, or a callback from code outside an address filter.
  const Symbol* function = at.symbol();
  return function == nullptr || at.starts(*function) ? stack.depth_ : kUnknownDepth;
}

}  // namespace tracepipe
