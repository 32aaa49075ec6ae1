#include "record/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <bit>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/units.hpp"
#include "decode/pmu/sample_decoder.hpp"
#include "pipeline/perf_control.hpp"
#include "record/address_filter.hpp"
#include "record/diagnosis.hpp"

namespace tracepipe {
namespace {

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kMiB = kKiB * kKiB;

Trace trace_of(const Words& events) {
  for (const std::string& event : events) {
    if (mentions(event, "cs_etm")) return Trace::etm;
    if (mentions(event, "arm_spe")) return Trace::spe;
  }
  return Trace::samples;
}

// Why the options rule this kind out; empty if they do not.
std::string objection_to(Trace trace, const RecordRequest& request) {
  const bool has_ring = trace == Trace::etm || trace == Trace::spe;
  if (trace != Trace::etm && !request.address_filters.empty()) return "--filter needs ETM";
  if (trace != Trace::etm && !request.flow_trigger.empty())
    return fmt::format("--trigger {} needs ETM", request.flow_trigger);
  if (!has_ring && request.snapshot)
    return "--snapshot needs ETM or SPE (with samples, -o ring:FOLDER and --max-age keep only the end)";
  if (trace == Trace::etm && (request.period || request.frequency))
    return "ETM traces every branch, so it takes no -c or --freq; --itrace=i100000il stores a sample of it";
  if (trace == Trace::spe && request.frequency) return "SPE takes a period with -c, and no --freq";
  return {};
}

// Why the machine does; empty if it does not.
std::string lack_of(Trace trace, const Machine& machine) {
  const std::string start = fmt::format("{} has no {}. ", machine.name, name_of(trace));
  if (trace == Trace::etm && !machine.etm.usable()) return start + why_no_etm(machine);
  if (trace == Trace::spe && machine.spe.empty()) return start + why_no_spe(machine);
  if (trace == Trace::branches && !machine.has_branch_stacks()) return start + why_no_branch_stacks(machine);
  return {};
}

std::string perf_size(std::uint64_t bytes) {
  return bytes >= kMiB ? fmt::format("{}M", bytes / kMiB) : fmt::format("{}K", bytes / kKiB);
}

class Planner {
 public:
  Planner(Trace trace, const RecordRequest& request, const Machine& machine)
      : request_(&request), machine_(&machine), plan_{.trace = trace, .perf = {request.perf, "record"}} {}

  Plan make(const std::string& program) && {
    add_events();
    if (!request_->address_filters.empty()) add_address_filters(program);
    if (request_->cpu_wide()) add_cgroups();
    if (request_->data_mappings) add({"-d"});
    add_target();
    add_rings();
    // Side-band records of BPF programs cost a second at each start, and name no code that can be read.
    if (perf_is({5, 1})) add({"--no-bpf-event"});
    if (perf_is({5, 12}) && machine_->kernel >= ReleaseNumber{5, 12}) add({"--buildid-mmap"});
    if (takes_commands(*machine_)) add({"--control", fmt::format("fd:{}", kControlDescriptor)});
    add(request_->perf_options);
    add({"-o", "-"});
    return std::move(plan_);
  }

 private:
  void add(const Words& words) { plan_.perf.insert(plan_.perf.end(), words.begin(), words.end()); }
  void note(std::string text) { plan_.notes.push_back(std::move(text)); }
  [[nodiscard]] bool perf_is(ReleaseNumber release) const { return machine_->perf >= release; }
  [[nodiscard]] bool sparse() const { return request_->cpu_wide() || request_->goes_on_for_days; }
  [[nodiscard]] bool with_kernel() const { return machine_->permissions.kernel(); }

  void add_events() {
    const bool chosen = request_->events.empty();
    const Words events = chosen ? Words{own_event()} : request_->events;
    if (!chosen) plan_.description = listed(events, "and");
    for (const std::string& event : events) {
      add({"-e", with_timestamps(event)});
      if (trace_of({event}) != Trace::samples && plan_.perf.back().size() > PerfControl::kLongestEventName &&
          !mentions(event, "name=")) {
        note(
            "the event's name is too long for perf's control channel, so quiet CPUs deliver late; add "
            "name=trace to it");
      }
    }
    if (plan_.trace == Trace::spe && !mentions(listed(events), "period="))
      add({"-c", std::to_string(spe_period())});
    if (plan_.trace == Trace::spe && request_->call_chains)
      note("SPE has no call chains, so -g does nothing");
    if (plan_.trace == Trace::etm || plan_.trace == Trace::spe) return;

    if (plan_.trace == Trace::branches) add({"-j", with_kernel() ? "any" : "any,u"});
    if (request_->call_chains || (chosen && plan_.trace == Trace::samples)) {
      add({request_->call_chain_method.empty() ? "-g" : "--call-graph=" + request_->call_chain_method});
      // New kernels refuse the kernel's half of a chain even to an event of user code.
      if (!with_kernel() && perf_is({5, 3})) add({"--user-callchains"});
    }
    if (request_->period) {
      add({"-c", std::to_string(*request_->period)});
    } else if (chosen || request_->frequency) {
      add({"-F", std::to_string(frequency())});
    }
  }

  // Just short of round numbers, so as not to fall in step with timers.
  [[nodiscard]] std::uint32_t frequency() const {
    return request_->frequency.value_or(request_->goes_on_for_days ? 99 : (sparse() ? 999 : 3999));
  }
  [[nodiscard]] std::uint64_t spe_period() const {
    std::uint64_t period = request_->period.value_or(sparse() ? 1'048'576 : 65'536);
    for (const SpeDevice& device : machine_->spe) period = std::max(period, device.least_period);
    return period;
  }

  std::string own_event() {
    const std::string scope = with_kernel() ? "" : " of user code";
    if (plan_.trace == Trace::etm) return etm_event();
    if (plan_.trace == Trace::spe) {
      const std::string device = machine_->spe.size() == 1 ? machine_->spe.front().name : "arm_spe";
      plan_.description =
          fmt::format("SPE ({}): one operation in {}{}", device, format_count(spe_period()), scope);
      return fmt::format("{}/period={},jitter=1/{}", device, spe_period(), with_kernel() ? "" : "u");
    }
    const std::string event = machine_->counters.empty() ? "cpu-clock" : "cycles";
    plan_.description = fmt::format(
        "{} ({}){}: {}", plan_.trace == Trace::branches ? "branch stacks" : "samples and call chains", event,
        scope,
        request_->period ? "one in " + format_count(*request_->period)
                         : format_count(frequency()) + " a second");
    return event + (with_kernel() ? "" : ":u");
  }

  // The kernel prefers each CPU's own TRBE. Old ones choose no other sink by themselves.
  std::string etm_event() {
    const EtmDevices& etm = machine_->etm;
    const bool has_trbe = !etm.sinks_named("trbe").empty();
    const Words routers = etm.sinks_named("tmc_etr");
    const Words& shared = routers.empty() ? etm.sinks : routers;
    plan_.description = fmt::format(
        "ETM ({}): every branch of {}", has_trbe ? "TRBE" : listed(shared),
        request_->address_filters.empty() ? "user code" : listed(request_->address_filters, "and"));
    if (!has_trbe && !request_->snapshot)
      note(
          "this sink overwrites its buffer until the trace stops, so busy code leaves gaps; --filter traces "
          "less");
    return !has_trbe && shared.size() == 1 ? "cs_etm/@" + shared.front() + "/u" : "cs_etm//u";
  }

  // Left alone, the hardware sends a timestamp with nearly every packet.
  [[nodiscard]] std::string with_timestamps(std::string event) const {
    constexpr std::string_view kStart = "cs_etm/";
    const EtmDevices& etm = machine_->etm;
    if (!event.starts_with(kStart) || mentions(event, "timestamp")) return event;
    const bool usable =
        (etm.counts_system_timer || request_->trust_timestamps) && !request_->ignore_timestamps;
    if (!usable && request_->times_calls) {
      throw Error(ExitStatus::system_failed,
                  "a --trigger with a time limit needs timestamps, and nothing says that this machine's ETM "
                  "counts the system timer. If it does, add --itrace=T; or else trigger on every call");
    }
    if (usable && !etm.timestamp_levels) return event;
    // Level N is one timestamp in 2^(N-1) cycles.
    constexpr std::uint64_t kSparsestLevel = 14;
    constexpr std::uint64_t kCyclesPerNanosecond = 3;
    const std::uint64_t cycles =
        std::min(request_->time_resolution, Time(std::chrono::seconds(1))).count() * kCyclesPerNanosecond;
    const std::uint64_t level =
        usable
            ? std::clamp<std::uint64_t>(static_cast<std::uint64_t>(std::bit_width(cycles)), 1, kSparsestLevel)
            : 0;
    return event.insert(kStart.size(),
                        fmt::format("timestamp={}{}", level, event[kStart.size()] == '/' ? "" : ","));
  }

  void add_address_filters(const std::string& program) {
    Words filters;
    for (const std::string& text : request_->address_filters) {
      const bool as_perf_has_it =
          text.starts_with("filter ") || text.starts_with("start ") || text.starts_with("stop ");
      if (!as_perf_has_it && request_->cpu_wide()) {
        throw Error(ExitStatus::bad_usage,
                    "--filter FUNCTION needs a command or -p: the kernel cannot filter a "
                    "file's code for whole CPUs");
      }
      const std::size_t at = text.find('@');
      const std::string file = at == std::string::npos ? program : text.substr(at + 1);
      const Words more =
          as_perf_has_it ? Words{text} : address_filters_for(text.substr(0, at), file, !request_->on_device);
      filters.insert(filters.end(), more.begin(), more.end());
    }
    if (const std::uint64_t most = machine_->etm.address_filters; most != 0 && filters.size() > most)
      throw Error(ExitStatus::bad_usage, fmt::format("--filter: the driver takes {} filters at most", most));
    add({"--filter", fmt::format("{}", fmt::join(filters, ","))});
  }

  // Only ordinary samples name their cgroup. For trace it comes from /proc, or on a device from a few of
  // those.
  void add_cgroups() {
    if (!perf_is({5, 7})) return;
    add({"--all-cgroups"});
    if (request_->on_device && (plan_.trace == Trace::etm || plan_.trace == Trace::spe))
      add({"-e", fmt::format("cpu-clock/freq=19,name={}/", kCgroupEvent)});
  }

  void add_target() {
    if (!request_->pids.empty()) {
      std::string pids;
      for (const Pid pid : request_->pids)
        pids.append(pids.empty() ? "" : ",").append(std::to_string(raw(pid)));
      add({"-p", pids});
    }
    if (!request_->cpu_wide()) return;
    std::vector<Cpu> cpus = request_->cpus;
    // Before 6.7, perf reports mappings only from the CPUs that it records.
    const bool loses_mappings = !perf_is({6, 7});
    if (plan_.trace == Trace::etm && request_->cgroup.empty() && !request_->snapshot) {
      cpus = leaving_a_cpu(cpus);
      if (loses_mappings)
        note("with perf before 6.7, a program that starts on another CPU is known only while it runs");
    } else if (loses_mappings && !cpus.empty()) {
      note(
          "perf before 6.7 loses mappings with -C, so it records every CPU, and the others are left out "
          "afterwards");
      cpus.clear();
    }
    if (cpus.empty() || !request_->cgroup.empty()) add({"-a"});
    if (!cpus.empty()) add({"-C", format_cpus(cpus)});
    if (!request_->cgroup.empty()) add({"-G", request_->cgroup});
  }

  // Decoding a byte of ETM makes more than a byte of it, so the decoder must run where nothing is traced.
  std::vector<Cpu> leaving_a_cpu(std::vector<Cpu> traced) {
    if (traced.empty()) traced = machine_->etm.cpus.empty() ? machine_->cpus : machine_->etm.cpus;
    plan_.spare_cpus = machine_->cpus;
    std::erase_if(plan_.spare_cpus, [&](Cpu cpu) { return std::ranges::count(traced, cpu) != 0; });
    if (!plan_.spare_cpus.empty()) return traced;
    if (traced.size() < 2) {
      throw Error(ExitStatus::bad_usage,
                  "with one CPU, ETM would trace its own decoding. Give a command or -p, or use --snapshot");
    }
    const Cpu first = std::ranges::min(traced);
    std::erase(traced, first);
    plan_.spare_cpus = {first};
    note(fmt::format("CPU {} is not traced, as it does the recording", raw(first)));
    return traced;
  }

  // perf delivers of a CoreSight snapshot only the ring's head modulo its size: any length up to the ring's,
  // at random. All that helps is a ring that is much larger than what is needed.
  [[nodiscard]] std::uint64_t wanted_trace_ring() const {
    if (plan_.trace == Trace::etm) return request_->snapshot ? 64 * kMiB : 16 * kMiB;
    return sparse() && !request_->period && !request_->snapshot ? 128 * kKiB : 4 * kMiB;
  }

  void add_rings() {
    if (request_->snapshot) add({"-Se"});
    if (!request_->rings.empty()) return add({"-m", request_->rings});
    if (plan_.trace != Trace::etm && plan_.trace != Trace::spe) return;
    constexpr std::uint64_t kUsualDataRing = 512 * kKiB;
    constexpr std::uint64_t kShareOfMemory = 16;
    const std::uint64_t share = machine_->memory == 0 ? UINT64_MAX
                                                      : machine_->memory / kShareOfMemory /
                                                            std::max<std::size_t>(machine_->cpus.size(), 1);
    const std::uint64_t room = std::min(share, machine_->permissions.lockable_per_cpu.value_or(UINT64_MAX));
    const std::uint64_t page = machine_->page_size;
    std::uint64_t data = kUsualDataRing;
    std::uint64_t trace = wanted_trace_ring();
    while (page + data + trace > room && std::max(data, trace) > 2 * page) (trace > data ? trace : data) /= 2;
    add({"-m", (data == kUsualDataRing ? "" : perf_size(data)) + "," + perf_size(trace)});
    if (trace < wanted_trace_ring() / 4 && room < share) {
      note(
          fmt::format("this user may lock only {} of trace for each CPU, so some may be lost; raise `ulimit "
                      "-l`, or run as root",
                      format_size(trace)));
    }
    if (request_->snapshot && plan_.trace == Trace::etm) {
      note(fmt::format(
          "of each CPU's {} ring, perf delivers only what was written since the ring last wrapped",
          format_size(trace)));
    }
  }

  const RecordRequest* request_;
  const Machine* machine_;
  Plan plan_;
};

std::vector<Trace> automatic_choices(const RecordRequest& request, const Machine& machine) {
  std::vector<Trace> allowed{Trace::etm, Trace::spe, Trace::branches, Trace::samples};
  std::erase_if(allowed, [&](Trace trace) { return !objection_to(trace, request).empty(); });
  if (allowed.empty()) {
    throw Error(ExitStatus::bad_usage,
                objection_to(Trace::spe, request) + ", and " + objection_to(Trace::etm, request));
  }
  std::vector<Trace> present = allowed;
  std::erase_if(present, [&](Trace trace) { return !lack_of(trace, machine).empty(); });
  if (present.empty()) {
    throw Error(ExitStatus::system_failed,
                objection_to(Trace::samples, request) + ", but " + lack_of(allowed.front(), machine));
  }
  // Every branch of every CPU is more than a machine can decode, and SPE has no call chains.
  if (request.cpu_wide() && present.size() > 1) std::erase(present, Trace::etm);
  if (request.call_chains && present.size() > 1) std::erase(present, Trace::spe);
  return present;
}

}  // namespace

std::string name_of(Trace trace) {
  static constexpr auto kNames = std::to_array({"trace", "ETM", "SPE", "branch stacks", "samples"});
  return kNames.at(raw(trace));
}

bool takes_commands(const Machine& machine) { return machine.perf >= ReleaseNumber{5, 12}; }

std::vector<Plan> plans_for(const RecordRequest& request, const Machine& machine,
                            const std::string& program) {
  if (!machine.perf) throw Error(ExitStatus::system_failed, why_no_perf(machine));
  for (const Cpu cpu : request.cpus) {
    if (!machine.cpus.empty() && std::ranges::count(machine.cpus, cpu) == 0) {
      throw Error(ExitStatus::bad_usage, fmt::format("-C: {} has no CPU {}; it has {}", machine.name,
                                                     raw(cpu), format_cpus(machine.cpus)));
    }
  }
  const Trace named = request.events.empty() ? request.trace : trace_of(request.events);
  if (named != Trace::automatic) {
    if (const std::string objection = objection_to(named, request); !objection.empty())
      throw Error(ExitStatus::bad_usage, objection);
    // Whether perf's own event exists is for perf to say.
    if (const std::string lack = lack_of(named, machine); !lack.empty() && request.events.empty())
      throw Error(ExitStatus::system_failed, lack);
  }
  std::vector<Plan> plans;
  for (const Trace trace :
       named == Trace::automatic ? automatic_choices(request, machine) : std::vector{named})
    plans.push_back(Planner(trace, request, machine).make(program));
  return plans;
}

}  // namespace tracepipe
