// Finds where each call of the wanted functions begins and ends, and what it took.
//
// A call begins where flow enters a function: by a call instruction, by a jump from another function (a tail
// call or a PLT stub), or as a signal handler. It ends when the frame under which it began is gone, so it
// includes the functions that it tail-called. The cost is per path and per call, and not per branch.
#pragma once

#include "sinks/stages/calls/path_turns.hpp"
#include "sinks/stages/calls/thread_clock.hpp"
#include "sinks/stages/thread_stacks.hpp"

namespace tracepipe {

enum class CallEnd : std::uint8_t {
  returned,
  unwound,     // By longjmp or a C++ exception.
  gap,         // Trace is missing, so its end is not known.
  unfinished,  // The thread or the trace ended first.
};
[[nodiscard]] constexpr bool is_complete(CallEnd end) { return end <= CallEnd::unwound; }
[[nodiscard]] std::string_view name_of(CallEnd end);

struct OpenCall {
  CalleeId function = kNoCallee;
  std::uint32_t depth = 0;  // Of the stack on which it runs.
  Moment start;
  std::uint64_t note = 0;  // The watcher's own.
  bool by_jump = false;
};

struct CallThread {
  std::uint64_t serial = 0;  // No other thread has it.
  Origin origin;             // As it last ran.
  bool late = false;
  const CallStack* stack = nullptr;
  std::vector<OpenCall> open;  // Outermost first.
  ThreadClock clock;
};

class CallWatcher {
 public:
  virtual ~CallWatcher() = default;
  // During both, `call` is the last of thread.open. Every call that begins ends, at the latest by clear().
  virtual void began(const CallThread& /*thread*/, OpenCall& /*call*/) {}
  // For a call that is not complete, `end` is when the thread was last seen.
  virtual void ended(const CallThread& thread, const OpenCall& call, const Moment& end, CallEnd how) = 0;
  // A function returned whose call was not seen. Only if all functions are wanted.
  virtual void left(const CallThread& /*thread*/, CodePlace /*site*/, const Moment& /*when*/) {}
  virtual void forgotten(const CallThread& /*thread*/) {}
};

// It wants items in time order, and takes marks.
class CallTracker : private CallStacks::Listener {
 public:
  // A thread with more calls open than this loses them, as at a gap.
  static constexpr std::size_t kDeepest = std::size_t{1} << 18U;

  CallTracker(FunctionTable& functions, CallWatcher& watcher)
      : functions_(functions), watcher_(watcher), stacks_(*this, false, kDeepest) {}

  // Takes every span.
  void consume(const Batch& batch, const Span& span);
  // The two halves of consuming a run. Between them, the stack is that of its first instruction.
  const CallThread& enter(const Batch& batch, const Run& run, bool late);
  void follow(const Batch& batch, const Run& run);

  // Ends every call and forgets every thread, as for a new recording.
  void clear();

  // When the oldest open call with a note began; kEndOfTime if there is none.
  [[nodiscard]] Time oldest_open_call() const;

  // What the trace has shown so far.
  [[nodiscard]] bool has_timestamps() const { return has_timestamps_; }
  [[nodiscard]] bool has_cycles() const { return has_cycles_; }

 private:
  struct Thread : CallThread {
    std::uint64_t origin_batch = 0;  // Where `origin` was copied from.
    OriginIndex origin_index{};
    bool is_ending = false;
  };
  struct CpuState {
    CpuClock clock;
    Thread* thread = nullptr;  // The last to run there.
  };

  void ending(const CallStack& stack) override;
  void dropped(const CallStack& stack) override;
  void forgotten(const CallStack& stack) override;

  [[nodiscard]] Thread* find(const CallStack* stack) const;
  Thread& thread_for(const CallStack& stack, bool late);
  void note_switch(const Origin& origin, const TaskEvent& event);
  void turn_within_path(const MappingPtr& mapping, const Turn& turn, std::uint64_t done);
  void end_path(const MappingPtr& mapping, const Turn& turn, CodePlace to, const PathStart* next,
                std::uint64_t done);
  void take_return(CodePlace site, CodePlace to, std::uint64_t done);
  void arrive(ThreadStacks::Move move, CodePlace at, std::uint64_t done);
  void begin_tail_call(CodePlace site, CodePlace to, std::uint64_t done);
  void begin(CalleeId function, std::uint64_t done, bool by_jump);
  void end_above_stack(std::uint64_t done, CallEnd how);
  void end_on_top(std::uint64_t done, CallEnd how);
  void end_last(Thread& thread, const Moment& end, CallEnd how);

  FunctionTable& functions_;
  CallWatcher& watcher_;
  ThreadStacks stacks_;
  PerFlowTable<TurnCache> turns_;
  IdMap<std::uint64_t, std::unique_ptr<Thread>> threads_;  // By CallStack::serial().
  IdMap<Cpu, CpuState> cpus_;
  bool has_timestamps_ = false;
  bool has_cycles_ = false;

  // Of the run that is being followed.
  Thread* thread_ = nullptr;
  CallStack* stack_ = nullptr;
};

}  // namespace tracepipe
