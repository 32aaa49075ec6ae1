#include "pipeline/trace_progress.hpp"

#include <algorithm>

namespace tracepipe {

// A task that is followed may only ever run on a few of the recorded CPUs. Tracing cannot start on
// another without an ITRACE_START record, so once the recording has settled, the others hold nothing up.
const std::set<Cpu>& TraceProgress::expected_cpus(const StreamProgress& stream) const {
  constexpr std::uint64_t kRoundsToSettle = 12;
  const bool settled =
      stream.rounds > kRoundsToSettle && stream.started_cpus != nullptr && !stream.started_cpus->empty();
  return settled && !info_->events.cpus().empty() ? *stream.started_cpus : info_->events.cpus();
}

Time TraceProgress::passed_by_all(const StreamProgress& stream) const {
  const std::set<Cpu>& expected = expected_cpus(stream);
  Time least = expected.empty() ? kNoTime : kEndOfTime;
  for (const Cpu cpu : expected) least = std::min(least, of(cpu));
  return least;
}

std::vector<Cpu> TraceProgress::behind(const StreamProgress& stream, Time time) const {
  std::vector<Cpu> cpus;
  std::ranges::copy_if(expected_cpus(stream), std::back_inserter(cpus),
                       [&](Cpu cpu) { return of(cpu) < time; });
  return cpus;
}

}  // namespace tracepipe
