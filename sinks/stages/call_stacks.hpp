// Call stacks, rebuilt from ETM flow.
//
// A frame is a call or an exception that has not returned yet. It names the *caller's* instruction, so
// the function that runs is never on the stack, and a tail call or a PLT stub changes nothing. A stack
// holds only what was seen: it starts empty, however deep the thread was, and is emptied at a gap. Where
// --trigger left trace out, the stack that it stored takes the place of what is missing.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "decode/model/batch.hpp"

namespace tracepipe {

struct Frame {
  Address site = 0;  // The call or system call, or the instruction that was interrupted.
  Address return_address = 0;
  MappingPtr mapping;  // Of `site`. Null only for an exception in code that no mapping holds.
  ExceptionKind exception = ExceptionKind::none;
  Address entry = 0;         // Where the callee or handler started; 0 if that was not traced.
  std::uint64_t serial = 0;  // No other frame has it.
};

// One thread's stack. Idle and unknown threads have one for each CPU.
class CallStack {
 public:
  static constexpr std::size_t kDeepest = 1024;  // At this depth the outer half is forgotten.

  // Outermost first.
  [[nodiscard]] std::span<const Frame> frames() const { return std::span(slots_).first(depth_); }
  [[nodiscard]] bool empty() const { return depth_ == 0; }
  [[nodiscard]] const Frame& top() const { return slots_[depth_ - 1]; }

  // No other stack has it, so a listener can keep its own state for the thread under it.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }

 private:
  friend class ThreadStacks;

  std::vector<Frame> slots_;  // Never shrinks: reusing a slot mostly leaves its mapping's count alone.
  std::size_t depth_ = 0;
  std::uint64_t serial_ = 0;
  std::uint64_t floor_ = 0;   // Stands for the serial of the frame below the first.
  Address expected_ = 0;      // Where the thread goes on; 0 if it left the traced code.
  std::uint64_t losses_ = 0;  // How many gaps there had been when it last ran.
  std::uint64_t last_run_ = 0;
  Time ran_until_ = kNoTime;
  Cpu cpu_ = kNoCpu;
  std::array<std::uint64_t, 2> key_{};
  std::optional<std::size_t> restored_;  // So many slots hold a stored stack, for the next run to take up.
};

// Blocks of one path that run under one stack: all of it, or the part up to or after a call.
struct Stretch {
  BlockId first = kNoBlock;
  std::uint32_t instructions = 0;
  std::uint8_t first_block = 0;  // Its place in the path: (path, first_block) names a stretch.
  std::uint8_t blocks = 0;
  BranchKind leaves_by = BranchKind::none;  // The last block's branch, if it was taken.
  std::uint8_t last_size = 4;               // Of the last instruction.
  FileOffset start = 0;
  FileOffset last = 0;  // The last instruction.
};

// Calls visit(BlockId, const Block&, bool taken) for the blocks of a stretch of `path`.
template <class Visit>
void for_each_block(const FlowTable& flow, PathId path, const Stretch& stretch, Visit visit) {
  std::uint64_t outcomes = flow[path].taken >> stretch.first_block;
  BlockId at = stretch.first;
  for (unsigned left = stretch.blocks;; outcomes >>= 1U) {
    const Block& block = flow[at];
    visit(at, block, (outcomes & 1U) != 0);
    if (--left == 0) return;
    at = block.next[outcomes & 1U];
  }
}

// Follows every thread, across CPUs, at a cost per path and per call. It wants items in time order.
class CallStacks {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // Comes before all else that the run causes, but after the thread's stack was dropped, if it must be.
    virtual void entered(const CallStack& /*stack*/, const Batch& /*batch*/, const Run& /*run*/) {}
    // The stretch ran under `stack`. What its last branch does to the stack comes afterwards.
    virtual void ran(const CallStack& /*stack*/, const Step& /*step*/, const Stretch& /*stretch*/) {}
    // `frame` is about to go on top of `stack`.
    virtual void pushing(const CallStack& /*stack*/, const Frame& /*frame*/) {}
    // stack.top() is about to go. Every frame that is pushed is popped, at the latest by clear().
    virtual void popping(const CallStack& /*stack*/) {}
    // What the thread does next does not follow from what it did. Its frames have been popped.
    virtual void dropped(const CallStack& /*stack*/) {}
    // The thread has exited, has become another program or is being forgotten. Its stack is dropped next.
    virtual void ending(const CallStack& /*stack*/) {}
    // The stack, which has been dropped, will not be used again.
    virtual void forgotten(const CallStack& /*stack*/) {}
  };

  static constexpr std::size_t kMostThreads = 16384;  // Then the half that ran longest ago is forgotten.

  explicit CallStacks(Listener& listener);
  CallStacks(const CallStacks&) = delete;
  CallStacks& operator=(const CallStacks&) = delete;
  ~CallStacks();

  // Takes every span: runs move the stacks, gaps and execs drop them, and exits free them.
  void consume(const Batch& batch, const Span& span);

  // Forgets every thread, as for a new recording.
  void clear();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tracepipe
