#pragma once

#include <map>
#include <set>

#include "decode/model/sink.hpp"
#include "sinks/stages/calls/call_tracker.hpp"
#include "sinks/stages/trigger/look_back.hpp"

namespace tracepipe {

// Takes items out of a look-back in their order, and passes on those that lie in a window. Where trace was
// left out, each thread's stack goes before its next run.
//
//   dropped      window       dropped     may yet be wanted
//   ---------|==========|---------------|...................| now
//                                        ^ horizon
class WindowGate : private CallWatcher {
 public:
  // What a trigger that has not fired yet may come to want.
  struct Claims {
    Time horizon = kEndOfTime;  // All from here on.
    std::vector<Interval> others;
  };

  WindowGate(LookBack& look_back, Sink& next) : look_back_(look_back), next_(next) {}

  // Adds a trigger's window, and its record. Windows that overlap become one.
  void add(const Origin& origin, Trigger trigger);
  // A window whose end is not known yet starts here; kEndOfTime if there is none.
  void set_open_from(Time from) { open_from_ = from; }

  // Passes on or drops items, up to the first that is claimed and in no window.
  void release(const Claims& claims);
  // Drops claimed items to make room, those of `claims.others` last. Returns their times.
  [[nodiscard]] Interval shed(const Claims& claims);
  // Passes on all that lies in a window. Returns the times of the claimed items that were in its way.
  [[nodiscard]] Interval force(const Claims& claims);

  // The time of the item at which release() stopped; kEndOfTime if nothing waits.
  [[nodiscard]] Time waiting_from() const { return waiting_from_; }
  // The end of the first window that waits behind it, if one does.
  [[nodiscard]] std::optional<Time> waiting_window() const;
  // Passes on the records of the triggers that start earlier: among their windows' items, or soon after.
  void pass_records(Time before);

  // For a new recording. The look-back must be empty.
  void reset();

 private:
  void ended(const CallThread& /*thread*/, const OpenCall& /*call*/, const Moment& /*end*/,
             CallEnd /*how*/) override {}
  void forgotten(const CallThread& thread) override { introduced_.erase(thread.serial); }

  [[nodiscard]] bool in_window(Interval times) const;
  // False if it stopped at a claimed item. With `lost`, it drops those instead, and notes their times.
  bool release_oldest(const Claims& claims, Interval* lost);
  void take(const LookBack::Item& item, bool passes);
  void pass(const Batch& batch, const Span& span);
  void pass_pending();
  void note_hole();

  LookBack& look_back_;
  Sink& next_;
  std::map<Time, Time> windows_;  // From, to.
  Time open_from_ = kEndOfTime;
  std::deque<std::pair<Origin, Trigger>> records_;

  std::size_t taken_ = 0;  // Of the oldest chunk's items.
  Time waiting_from_ = kEndOfTime;
  Time last_passed_ = kNoTime;
  std::vector<BatchSpan> pending_;

  // Follows the stacks through the chunks that are unpacked, from their snapshots.
  FunctionTable no_functions_{[](const BinaryPtr& /*binary*/, std::string_view /*name*/) { return false; }};
  CallTracker replay_{no_functions_, *this};
  // Since trace was last left out.
  std::set<std::uint64_t> introduced_;  // By CallThread::serial.
  std::set<Cpu> begun_;
};

}  // namespace tracepipe
