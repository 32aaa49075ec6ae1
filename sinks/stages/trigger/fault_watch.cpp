#include "sinks/stages/trigger/fault_watch.hpp"

#include <algorithm>

#include "sinks/stages/gap_scope.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr Time kLongestHandler = 100ms;
constexpr Time kLongestCoreDump = 10min;
constexpr std::size_t kMostPerThread = 16;

// ETMv4's and ETE's numbers for aborts.
constexpr std::uint8_t kInstructionFault = 11;
constexpr std::uint8_t kDataFault = 12;

bool is_diverted(const FaultWatch::Fault& fault) { return fault.diverted != kEndOfTime; }

}  // namespace

FaultWatch::Fault* FaultWatch::follow(const Batch& batch, const Run& run) {
  const Origin& origin = batch[run.origin];
  if (raw(origin.tid) <= 0) return nullptr;
  const bool in_user_code = run.exception_level == 0;
  if (const auto found = threads_.find(origin.tid); found != threads_.end()) {
    Thread& thread = found->second;
    if (in_user_code && (thread.in_kernel || run.begins))
      resume(thread, (run.steps == 0 ? run.next : batch.start_of(batch.steps[run.first_step])).address,
             run.time);
    thread.in_kernel = !in_user_code || run.exception != ExceptionKind::none;
    if (thread.faults.empty()) threads_.erase(found);
  }
  if (run.exception != ExceptionKind::fault || !in_user_code) return nullptr;

  std::vector<Fault>& faults = threads_[origin.tid].faults;
  if (faults.size() == kMostPerThread) {
    on_fatal_(faults.front());
    faults.erase(faults.begin());
  }
  return &faults.emplace_back(Fault{
      .origin = origin,
      .time = batch.end_time_of(run),
      .address = run.next.address,
      .mapping = run.next.mapping == kNoMapping ? nullptr : batch.mappings[raw(run.next.mapping)],
      .may_be_emulated = run.exception_number != kInstructionFault && run.exception_number != kDataFault});
}

void FaultWatch::resume(Thread& thread, Address at, Time time) {
  std::vector<Fault>& faults = thread.faults;
  const auto harmless = std::find_if(faults.rbegin(), faults.rend(), [at](const Fault& fault) {
    return at == fault.address || (at == fault.address + 4 && fault.may_be_emulated && !is_diverted(fault));
  });
  if (harmless != faults.rend()) faults.erase(std::prev(harmless.base()));
  std::erase_if(faults, [](const Fault& fault) { return fault.unsure && !is_diverted(fault); });
  for (Fault& fault : faults) fault.diverted = std::min(fault.diverted, time);
}

void FaultWatch::note(const Batch& batch, const Span& span) {
  if (threads_.empty()) return;
  if (span.kind == ItemKind::gap) {
    for (const Gap& gap : span.of(batch.gaps)) note_gap(batch[gap.origin], gap.cause);
  } else if (span.kind == ItemKind::task) {
    for (const TaskEvent& event : span.of(batch.tasks)) {
      if (event.kind == TaskEvent::Kind::stack) note_gap({}, GapCause::dropped);
      if (event.kind != TaskEvent::Kind::exit && event.kind != TaskEvent::Kind::exec) continue;
      if (const auto ended = threads_.extract(batch[event.origin].tid)) {
        for (const Fault& fault : ended.mapped().faults) on_fatal_(fault);
      }
    }
  }
}

void FaultWatch::note_gap(const Origin& origin, GapCause cause) {
  if (!concerns_one_thread(cause)) return for_each_open([](Fault& fault) { fault.unsure = true; });
  // The thread has gone on in code that cannot be followed, which may well be where it faulted.
  if (const auto found = threads_.find(origin.tid); found != threads_.end()) {
    std::erase_if(found->second.faults,
                  [](const Fault& fault) { return !is_diverted(fault) && fault.mapping; });
  }
}

void FaultWatch::pass_time(Time now) {
  for (auto& [tid, thread] : threads_) {
    std::erase_if(thread.faults, [&](const Fault& fault) {
      const bool stayed_away = minus(now, fault.diverted) > kLongestHandler;
      if (stayed_away && !fault.unsure) on_fatal_(fault);
      return stayed_away || minus(now, fault.time) > kLongestCoreDump;
    });
  }
  std::erase_if(threads_, [](const auto& entry) { return entry.second.faults.empty(); });
}

void FaultWatch::finish() {
  for_each_open(on_fatal_);
  threads_.clear();
}

}  // namespace tracepipe
