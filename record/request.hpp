#pragma once

#include <optional>

#include "base/types.hpp"
#include "record/child.hpp"

namespace tracepipe {

// In the order in which `automatic` prefers them.
enum class Trace : std::uint8_t { automatic, etm, spe, branches, samples };

// What to record.
struct RecordRequest {
  Trace trace = Trace::automatic;
  Words events;  // perf's own, in place of `trace`.

  Words command;
  bool all_cpus = false;
  std::vector<Pid> pids;
  std::vector<Cpu> cpus;
  std::string cgroup;

  bool call_chains = false;
  std::string call_chain_method;  // As perf takes it; empty for its default.
  bool data_mappings = false;
  std::optional<std::uint64_t> period;
  std::optional<std::uint32_t> frequency;
  Words address_filters;
  bool snapshot = false;
  std::string rings;  // perf's -m
  Words perf_options;
  std::string perf = "perf";
  bool on_device = false;

  // What follows from the outputs.
  bool goes_on_for_days = false;
  std::string flow_trigger;  // A --trigger that only ETM can fire, if there is one.
  bool times_calls = false;
  Time time_resolution{};
  bool trust_timestamps = false;
  bool ignore_timestamps = false;

  // Whether CPUs are watched, whatever runs on them, and not processes. As with perf, no target means all.
  [[nodiscard]] bool cpu_wide() const {
    return pids.empty() && (all_cpus || !cpus.empty() || !cgroup.empty() || command.empty());
  }
};

}  // namespace tracepipe
