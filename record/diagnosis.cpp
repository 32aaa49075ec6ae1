#include "record/diagnosis.hpp"

#include <fmt/core.h>

#include "base/names.hpp"

namespace tracepipe {
namespace {

constexpr std::string_view kExtraModules = " Ubuntu has the drivers in linux-modules-extra.";

// What rules out trace hardware of any kind.
std::string why_no_hardware(const Machine& machine) {
  if (machine.clues.other_architecture)
    return "The processor is " + machine.architecture + ". Record on an Arm machine, as with --host.";
  if (machine.clues.virtual_machine) {
    return "This is a virtual machine, and hypervisors seldom pass trace hardware on. Use bare metal, such "
           "as a "
           ".metal instance on AWS.";
  }
  return {};
}

std::string cure_for(const std::string& said, const Machine& machine, bool all_cpus) {
  const auto says = [text = lower_case(said)](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return mentions(text, part); });
  };
  if (says({"error mapping pages"})) {
    return "The rings need more locked memory than this user may have, perhaps because another perf has it. "
           "Give "
           "smaller ones with -m, raise `ulimit -l`, or run as root.";
  }
  if (says({"no such process", "thread/cpu maps"}))
    return "Check that the processes given with -p are running.";
  if (says({"access to cgroup"}))
    return "-G takes a path below the cgroup mount, such as system.slice/app.service.";
  if (says({"address filter", "set filter", "symbol '", "symbols with name"})) {
    return "--filter takes a function in the program's symbol table, or FUNCTION@FILE for one in a library. "
           "The "
           "hardware has only a few filters.";
  }
  if (says({"operations is limited", "paranoid", "permission", "not permitted"})) {
    if (machine.permissions.privileged) {
      return "This user has the capabilities, so a container's seccomp profile or a security module refuses. "
             "Record from outside the container.";
    }
    const int needed = all_cpus ? 0 : (machine.permissions.own_code() ? 1 : 2);
    return fmt::format("perf_event_paranoid is {}. {}", machine.permissions.paranoid.value_or(2),
                       how_to_get_permission(needed));
  }
  if (says({"busy"}))
    return "A CPU runs one trace session at a time. Stop the other perf, or the tracepipe service.";
  if (says({"cannot allocate memory"})) {
    return "The kernel could not set up the rings. Give smaller ones with -m; with ETM, each CPU also needs "
           "a path "
           "to the sink.";
  }
  if (says({"too many", "open files"})) return "Raise `ulimit -n`.";
  if (says({"unknown option", "unknown switch"})) return "Install a newer perf, or name one with --perf.";
  return "`tracepipe doctor` says what can be traced, and --dry-run prints the perf command.";
}

}  // namespace

std::string why_no_perf(const Machine& machine) {
  return fmt::format(
      "perf does not run on {} ({}). Install linux-perf on Debian, linux-tools-{} on Ubuntu, or perf "
      "elsewhere; or "
      "name the program with --perf.",
      machine.name, machine.perf_text.substr(0, 120), machine.kernel_text);
}

std::string why_no_spe(const Machine& machine) {
  const Clues& clues = machine.clues;
  if (mentions(clues.log, "buffer inaccessible") ||
      (clues.kpti && !clues.other_architecture && !clues.virtual_machine)) {
    return "Page table isolation (KPTI) keeps SPE from its buffer. Boot with kpti=off, which removes a "
           "defence "
           "against Meltdown.";
  }
  if (std::string cause = why_no_hardware(machine); !cause.empty()) return cause;
  if (mentions(clues.log, "higher exception level"))
    return "The firmware keeps SPE's buffer for itself. Look for a firmware setting or update that enables "
           "SPE.";
  if (mentions(clues.log, "must be homogeneous"))
    return "ACPI refuses SPE where the cores differ. Boot with a device tree, or update the firmware.";
  if (!clues.spe_module) {
    return fmt::format(
        "The driver is not loaded. Run `modprobe arm_spe_pmu`.{}{}", kExtraModules,
        clues.spe_described ? "" : " If SPE is still missing, the cores or the firmware lack it.");
  }
  if (clues.spe_described)
    return "The driver refused the device. Run `dmesg | grep arm_spe` as root to see why.";
  return "The driver is loaded, but the firmware (ACPI or the device tree) describes no SPE. Either the "
         "cores have "
         "none, or it takes a firmware setting or update.";
}

std::string why_no_etm(const Machine& machine) {
  if (!machine.etm.cpus.empty()) {
    return fmt::format(
        "The trace units have no sink to write to. Run `modprobe coresight_trbe` or `modprobe "
        "coresight_tmc`. {}",
        machine.clues.kpti ? "TRBE also needs kpti=off on the kernel's command line."
                           : "Debian 12's 6.1 kernel lacks the second driver, and its 6.12 has it.");
  }
  if (std::string cause = why_no_hardware(machine); !cause.empty()) return cause;
  if (!machine.clues.etm_module) {
    return fmt::format("{} Run `modprobe -a coresight_etm4x coresight_trbe coresight_tmc`.{}",
                       machine.etm.driver ? "cs_etm lists no CPU, as the trace units' driver is not loaded."
                                          : "The drivers are not loaded.",
                       kExtraModules);
  }
  return "The driver is loaded, but the firmware (ACPI or the device tree) describes no trace unit. Look for "
         "a "
         "firmware setting or a device tree that enables CoreSight.";
}

std::string why_no_branch_stacks(const Machine& machine) {
  if (std::string cause = why_no_hardware(machine); !cause.empty()) return cause;
  if (machine.kernel < ReleaseNumber{6, 17})
    return "The driver came with Linux 6.17, and this is " + machine.kernel_text +
           ". It also takes cores with BRBE (Armv9.2).";
  return "The CPU's counters offer no branch records. It takes cores with BRBE (Armv9.2), firmware that "
         "allows it, and "
         "a kernel with CONFIG_ARM64_BRBE.";
}

std::string how_to_get_permission(int level) {
  return fmt::format("Run tracepipe as root, or run `sudo sysctl kernel.perf_event_paranoid={}`.", level);
}

std::string explain_failure(const Words& messages, const Machine& machine, bool all_cpus) {
  constexpr std::size_t kMostLines = 3;
  std::string all;
  std::string quoted;
  for (std::size_t index = 0; index < messages.size() && !messages[index].starts_with("Usage:"); ++index) {
    all += messages[index] + " ";
    // What follows is advice in perf's own terms.
    if (index < kMostLines && !mentions(all, "Consider "))
      quoted.append(index == 0 ? "" : " ").append(messages[index]);
  }
  return (quoted.empty() ? "It gave no reason. " : "It says \"" + quoted + "\". ") +
         cure_for(all, machine, all_cpus);
}

}  // namespace tracepipe
