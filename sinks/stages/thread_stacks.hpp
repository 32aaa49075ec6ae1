// What each call, return, jump, exception and loss does to the threads' stacks.
// CallStacks and CallTracker walk the flow, each in its own way, and report it here.
#pragma once

#include "base/hash.hpp"
#include "sinks/stages/call_stacks.hpp"

namespace tracepipe {

// An address with its mapping, which can be null.
struct CodePlace {
  Address address = 0;
  const Mapping* mapping = nullptr;

  CodePlace(Address at, const Mapping* in) : address(at), mapping(in) {}
  CodePlace(const Batch& batch, Location at) : address(at.address), mapping(batch[at.mapping]) {}

  [[nodiscard]] const Symbol* symbol() const {
    return mapping == nullptr ? nullptr : mapping->binary->symbol_at(mapping->offset_of(address));
  }
  [[nodiscard]] bool starts(const Symbol& function) const {
    return mapping->offset_of(address) == function.start;
  }
};

// A compiler moves a function's rare paths to "f.cold". Demangling leaves such a part the name of its
// function, so for C++ it cannot be told from an overload.
[[nodiscard]] bool same_function(const Symbol* one, const Symbol* other);

class ThreadStacks {
 public:
  // How a thread came to where it goes on.
  enum class Move : std::uint8_t {
    straight,  // As was to be expected, or back to a frame on its stack.
    on_top,    // Into a signal handler, a callback, or a callee that was not known until now.
    afresh,    // From nowhere: its stack is empty.
  };
  struct Entered {
    CallStack& stack;
    Move move;
  };

  // With `tells_frames` unset, the listener hears of no single push or pop.
  ThreadStacks(CallStacks::Listener& listener, bool tells_frames, std::size_t deepest)
      : listener_(listener), tells_frames_(tells_frames), deepest_(deepest) {}

  // A run's branches are reported between these two.
  Entered enter(const Batch& batch, const Run& run, bool late);
  void leave(CallStack& stack, const Batch& batch, const Run& run);

  // False if it was no call after all: code calls the next instruction only to learn its address.
  bool call(CallStack& stack, const MappingPtr& mapping, Address site, unsigned size, Address entry) {
    if (entry == site + size) return false;
    push(stack, mapping, site, site + size, entry, ExceptionKind::none);
    return true;
  }
  void return_to(CallStack& stack, CodePlace to) {
    if (stack.empty() || stack.top().return_address != to.address ||
        stack.top().exception != ExceptionKind::none) [[unlikely]] {
      return return_elsewhere(stack, to);
    }
    pop_returning(stack, to.address);
  }
  void jump_indirectly(CallStack& stack, CodePlace from, CodePlace to);
  Move return_from_exception(CallStack& stack, CodePlace to);

  // Takes the spans that hold no runs: gaps and execs drop stacks, and exits free them.
  void note(const Batch& batch, const Span& span);
  [[nodiscard]] const CallStack* stack_of(const Origin& origin) const { return find(key_of(origin, false)); }
  void clear() { forget_older_than(~std::uint64_t{0}); }

 private:
  using ThreadKey = std::array<std::uint64_t, 2>;

  static constexpr std::size_t kUnknownDepth = ~std::size_t{0};
  static constexpr std::size_t kRemembered = 4096;

  // A return that was seen. longjmp goes back to where setjmp returned, at the depth that it had then.
  struct PastReturn {
    Address to = 0;
    std::size_t depth = 0;
    std::uint64_t below = 0;
  };

  // An indirect jump that stays in its function or enters another at the start.
  struct PlainJump {
    Address from = 0;
    Address to = 0;
    std::uint64_t mapping = 0;

    bool operator==(const PlainJump&) const = default;
  };

  static ThreadKey key_of(const Origin& origin, bool late);
  static std::uint64_t serial_below(const CallStack& stack, std::size_t depth) {
    return depth == 0 ? stack.floor_ : stack.slots_[depth - 1].serial;
  }

  void push(CallStack& stack, const MappingPtr& mapping, Address site, Address return_address, Address entry,
            ExceptionKind exception) {
    if (stack.depth_ == stack.slots_.size()) [[unlikely]] {
      make_room(stack);
    }
    Frame& frame = stack.slots_[stack.depth_];
    frame.site = site;
    frame.return_address = return_address;
    if (frame.mapping != mapping) frame.mapping = mapping;
    frame.exception = exception;
    frame.entry = entry;
    frame.serial = ++serials_;
    if (tells_frames_) listener_.pushing(stack, frame);
    ++stack.depth_;
  }
  void pop_returning(CallStack& stack, Address to) {
    if (tells_frames_) listener_.popping(stack);
    --stack.depth_;
    past_returns_[(to >> 2U) % kRemembered] = {to, stack.depth_, serial_below(stack, stack.depth_)};
  }

  [[nodiscard]] CallStack* find(const ThreadKey& key) const;
  CallStack& stack_for(const Origin& origin, bool late);
  [[nodiscard]] std::uint64_t median_last_run() const;
  void forget_older_than(std::uint64_t run);
  void forget(const ThreadKey& key);
  void drop(CallStack& stack);
  void pop_to(CallStack& stack, std::size_t depth);
  void make_room(CallStack& stack);
  void push_again(CallStack& stack, std::size_t first, std::size_t count);
  void note_gap(const Origin& origin, const Gap& gap);
  void note_task(const Batch& batch, const TaskEvent& task, bool late);
  void return_elsewhere(CallStack& stack, CodePlace to);
  bool is_plain_jump(CodePlace from, CodePlace to);
  [[nodiscard]] std::size_t depth_after_unwinding(const CallStack& stack, CodePlace to) const;
  static std::size_t depth_on_resuming(const CallStack& stack, CodePlace at);

  CallStacks::Listener& listener_;
  bool tells_frames_;
  std::size_t deepest_;
  WordMap<2, std::unique_ptr<CallStack>> threads_;
  IdMap<Cpu, CallStack*> running_;  // The last to run on each CPU.
  std::array<PastReturn, kRemembered> past_returns_;
  std::array<PlainJump, kRemembered> plain_jumps_;
  std::uint64_t serials_ = 0;
  std::uint64_t losses_ = 0;
  Time now_ = kNoTime;  // The newest start of a run.
  Time last_loss_ = kNoTime;
};

}  // namespace tracepipe
