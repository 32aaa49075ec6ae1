#pragma once

#include <functional>
#include <map>

#include "decode/model/batch.hpp"

namespace tracepipe {

// Finds the faults of user code after which the thread does not go on at the same instruction. That shows
// only later: when the thread ends, or when a signal handler has run for a while and has not come back.
class FaultWatch {
 public:
  struct Fault {
    Origin origin;
    Time time{};
    Address address = 0;
    MappingPtr mapping;
    bool may_be_emulated = false;  // The kernel may do the instruction's work, and go on after it.
    Time diverted = kEndOfTime;    // When the thread went on elsewhere.
    bool unsure = false;           // It may have gone on in a gap.
    Time lost_until{};             // The caller's own.
  };
  using Handler = std::function<void(const Fault&)>;

  explicit FaultWatch(Handler on_fatal) : on_fatal_(std::move(on_fatal)) {}

  // Returns the run's fault, if it has one.
  Fault* note(const Batch& batch, const Run& run) {
    if (threads_.empty() && run.exception != ExceptionKind::fault) [[likely]] {
      return nullptr;
    }
    return follow(batch, run);
  }
  // Takes the spans that hold no runs.
  void note(const Batch& batch, const Span& span);
  void pass_time(Time now);
  // The recording has ended, and with it every thread.
  void finish();

  // Calls visit(Fault&) for each whose outcome is not known yet.
  template <class Visit>
  void for_each_open(const Visit& visit) {
    for (auto& [tid, thread] : threads_) {
      for (Fault& fault : thread.faults) visit(fault);
    }
  }

 private:
  struct Thread {
    std::vector<Fault> faults;  // A handler can fault too.
    bool in_kernel = true;
  };

  Fault* follow(const Batch& batch, const Run& run);
  static void resume(Thread& thread, Address at, Time time);
  void note_gap(const Origin& origin, GapCause cause);

  Handler on_fatal_;
  std::map<Tid, Thread> threads_;  // Only those with an open fault.
};

}  // namespace tracepipe
