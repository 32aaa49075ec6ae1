#include "decode/process/switch_log.hpp"

#include <algorithm>

namespace tracepipe {
namespace {

template <class Switches>
auto in_force_at(Switches& switches, Time time) {
  const auto later = std::ranges::upper_bound(switches, time, {}, &Switch::time);
  return later == switches.begin() ? later : later - 1;
}

}  // namespace

void SwitchLog::add(Cpu cpu, const Switch& entry, bool starts_trace) {
  std::deque<Switch>& log = cpus_[cpu];
  const auto later = log.empty() || log.back().time <= entry.time
                         ? log.end()
                         : std::ranges::upper_bound(log, entry.time, {}, &Switch::time);
  if (!starts_trace && later != log.begin() && (later - 1)->tid == entry.tid && (later - 1)->pid == entry.pid)
    return;
  log.insert(later, entry);
  ++entries_;
}

std::vector<Switch> SwitchLog::between(Cpu cpu, Time begin, Time end) const {
  const auto found = cpus_.find(cpu);
  if (found == cpus_.end()) return {};
  const auto first = in_force_at(found->second, begin);
  return {first, std::ranges::upper_bound(first, found->second.end(), end, {}, &Switch::time)};
}

void SwitchLog::forget_before(Time time) {
  entries_ = 0;
  for (auto& [cpu, log] : cpus_) {
    if (const auto first = in_force_at(log, time); first != log.begin()) {
      // What is forgotten must read as unknown, and not as the oldest thread that is left.
      *(first - 1) = Switch{};
      log.erase(log.begin(), first - 1);
    }
    entries_ += log.size();
  }
}

std::size_t switch_index_at(std::span<const Switch> switches, Time time) {
  return static_cast<std::size_t>(in_force_at(switches, time) - switches.begin());
}

Switch common_thread(std::span<const Switch> switches) {
  Switch common = switches.empty() ? Switch{} : switches.front();
  for (const Switch& entry : switches) {
    if (entry.tid != common.tid) common.tid = kNoTid;
    if (entry.pid != common.pid) common.pid = kNoPid;
  }
  return common;
}

}  // namespace tracepipe
