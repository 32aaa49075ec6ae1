#include "record/machine.hpp"

#include <linux/capability.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "base/error.hpp"
#include "base/names.hpp"

namespace tracepipe {
namespace {

// Prints a line of name, tab and value for each fact. A file gives its first line, and a folder none.
// The shell's `read` takes a byte at a time, which /proc/sys cannot bear.
constexpr std::string_view kSurvey = R"sh(
sys=${SYSFS_PATH:-/sys} proc=${PROCFS_PATH:-/proc}
fact() { printf '%s\t%s\n' "$1" "$2"; }
lines() { while read -r line; do fact "$1" "$line"; done; }
files() {
  for file; do
    value=; [ -f "$file" ] && read -r value <"$file"; [ -e "$file" ] && fact "$file" "$value"
  done
}
version=$("$perf" --version 2>&1) && fact perf_runs 1
printf '%s\n' "$version" | lines perf
exec 2>/dev/null
fact architecture "$(uname -m)"; fact kernel "$(uname -r)"; fact sysfs "$SYSFS_PATH"; fact tmp "${TMPDIR:-/tmp}"
fact memlock "$(ulimit -l)"; fact page "$(getconf PAGESIZE)"
fact paranoid "$(cat "$proc/sys/kernel/perf_event_paranoid")"
fact mlock "$(cat "$proc/sys/kernel/perf_event_mlock_kb")"
lines status <"$proc/self/status"; lines meminfo <"$proc/meminfo"
dmesg | grep -E 'arm_spe|SPE|trbe|coresight' | tail -n 200 | lines log
cd "$sys" || exit 0
files devices/system/cpu/online devices/system/cpu/vulnerabilities/meltdown hypervisor/type \
  class/dmi/id/sys_vendor class/dmi/id/product_name firmware/devicetree/base/compatible \
  module/arm_spe_pmu module/coresight_etm?x bus/platform/drivers/arm_spe_pmu bus/amba/drivers/coresight-etm?x \
  bus/platform/devices/*spe-* bus/platform/devices/*spe_*
cd bus/event_source/devices || exit 0
files * */cpus */caps/branches arm_spe*/cpumask arm_spe*/caps/min_interval \
  cs_etm/cpu* cs_etm/cpu*/ts_source cs_etm/sinks/* cs_etm/format/timestamp cs_etm/nr_addr_filters
exit 0
)sh";

constexpr std::uint64_t kKiB = 1024;
constexpr unsigned kCapPerfmon = 38;  // Linux 5.8's headers are the first to have it.

class Facts {
 public:
  explicit Facts(const std::string& text) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      if (const std::size_t tab = line.find('\t'); tab != std::string::npos)
        all_.emplace_back(line.substr(0, tab), line.substr(tab + 1));
    }
  }

  // In the order that people count in: trbe2 before trbe10. `*` does not cross a slash.
  [[nodiscard]] Words names(std::string_view pattern) const {
    Words found;
    for (const auto& [name, value] : all_) {
      if (matches_pattern(pattern, name) && std::ranges::count(name, '/') == std::ranges::count(pattern, '/'))
        found.push_back(name);
    }
    std::ranges::sort(found, [](const std::string& one, const std::string& other) {
      return strverscmp(one.c_str(), other.c_str()) < 0;
    });
    return found;
  }
  [[nodiscard]] bool has(std::string_view pattern) const { return !names(pattern).empty(); }

  // Several values of one name are joined.
  [[nodiscard]] std::string text(std::string_view wanted) const {
    std::string joined;
    for (const auto& [name, value] : all_) {
      if (name == wanted && !value.empty()) joined.append(joined.empty() ? "" : " ").append(value);
    }
    return joined;
  }
  // The one that follows `label`; 0 if there is none.
  [[nodiscard]] std::uint64_t number(std::string_view name, std::string_view label = "",
                                     int base = 10) const {
    const std::string value = text(name);
    const std::size_t at = value.find(label);
    return at == std::string::npos ? 0 : std::strtoull(value.c_str() + at + label.size(), nullptr, base);
  }
  [[nodiscard]] bool says(std::string_view name, std::string_view part) const {
    return mentions(text(name), part);
  }

 private:
  std::vector<std::pair<std::string, std::string>> all_;
};

ReleaseNumber release_in(const std::string& text) {
  ReleaseNumber release;
  const std::size_t digit = std::min(text.find_first_of("0123456789"), text.size());
  return std::sscanf(text.c_str() + digit, "%5u.%5u", &release.series, &release.number) == 2
             ? release
             : ReleaseNumber{};
}

std::vector<Cpu> cpus_in(const std::string& list) {
  std::vector<Cpu> cpus;
  for (const std::string& range : split_list(list)) {
    int first = 0;
    int last = -1;
    if (std::sscanf(range.c_str(), "%5d-%5d", &first, &last) == 1) last = first;
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(Cpu{cpu});
  }
  return cpus;
}

EtmDevices etm_in(const Facts& facts) {
  EtmDevices etm{.driver = facts.has("cs_etm"),
                 .counts_system_timer = true,
                 .timestamp_levels = facts.says("cs_etm/format/timestamp", "-"),
                 .address_filters = facts.number("cs_etm/nr_addr_filters")};
  for (const std::string& unit : facts.names("cs_etm/cpu*")) {
    if (int cpu = 0; std::sscanf(unit.c_str(), "cs_etm/cpu%5d", &cpu) == 1) {
      etm.cpus.push_back(Cpu{cpu});
      etm.counts_system_timer = etm.counts_system_timer && facts.text(unit + "/ts_source") == "1";
    }
  }
  etm.counts_system_timer = etm.counts_system_timer && !etm.cpus.empty();
  for (const std::string& sink : facts.names("cs_etm/sinks/*"))
    etm.sinks.push_back(sink.substr(sink.rfind('/') + 1));
  return etm;
}

Permissions permissions_in(const Facts& facts, std::size_t cpus) {
  const auto capable = [held = facts.number("status", "CapEff:", 16)](unsigned bit) {
    return ((held >> bit) & 1U) != 0;
  };
  Permissions permissions{.privileged = capable(CAP_SYS_ADMIN) || capable(kCapPerfmon)};
  if (int level = 0; std::sscanf(facts.text("paranoid").c_str(), "%5d", &level) == 1)
    permissions.paranoid = level;
  if (!capable(CAP_IPC_LOCK) && permissions.paranoid >= 0 && facts.text("memlock") != "unlimited") {
    permissions.lockable_per_cpu =
        (kKiB * facts.number("mlock")) + (kKiB * facts.number("memlock") / std::max<std::size_t>(cpus, 1));
  }
  return permissions;
}

Clues clues_in(const Facts& facts) {
  const std::string architecture = facts.text("architecture");
  const std::string maker = facts.text("class/dmi/id/sys_vendor") + " " +
                            facts.text("class/dmi/id/product_name") + " " +
                            facts.text("firmware/devicetree/base/compatible");
  const bool rented = std::ranges::any_of(
      Words{"QEMU", "KVM", "Virtual", "VMware", "Parallels", "Amazon EC2", "Google Compute", "dummy-virt"},
      [&](const std::string& name) { return mentions(maker, name); });
  return {// Another sysfs describes another machine than uname does.
          .other_architecture = facts.text("sysfs").empty() && !architecture.starts_with("aarch64") &&
                                !architecture.starts_with("arm"),
          .virtual_machine = facts.has("hypervisor/type") || (rented && !mentions(maker, ".metal")),
          .kpti = facts.says("devices/system/cpu/vulnerabilities/meltdown", "PTI"),
          .spe_module = facts.has("module/arm_spe_pmu") || facts.has("bus/platform/drivers/arm_spe_pmu"),
          .spe_described = facts.has("bus/platform/devices/*"),
          .etm_module = facts.has("module/coresight_etm*") || facts.has("bus/amba/drivers/*"),
          .log = facts.text("log")};
}

}  // namespace

Words EtmDevices::sinks_named(std::string_view prefix) const {
  Words found = sinks;
  std::erase_if(found, [prefix](const std::string& sink) { return !sink.starts_with(prefix); });
  return found;
}

bool Machine::has_branch_stacks() const {
  return std::ranges::any_of(counters, [](const CpuCounters& each) { return each.branch_records != 0; });
}

Machine survey(const Host& host, const std::string& perf) {
  const Host::Answer answer = host.ask("perf=" + shell_word(perf) + std::string(kSurvey));
  if (answer.status != 0)
    throw Error(ExitStatus::system_failed, "the look at " + host.name() + " was cut short. " + answer.errors);
  const Facts facts(answer.out);
  Machine machine{.name = host.name(),
                  .architecture = facts.text("architecture"),
                  .kernel_text = facts.text("kernel"),
                  .kernel = release_in(facts.text("kernel")),
                  .cpus = cpus_in(facts.text("devices/system/cpu/online")),
                  .memory = kKiB * facts.number("meminfo", "MemTotal:"),
                  .page_size = std::max(facts.number("page"), 4 * kKiB),
                  .temporary_folder = facts.text("tmp"),
                  .perf_text = facts.text("perf"),
                  .etm = etm_in(facts),
                  .clues = clues_in(facts)};
  if (facts.has("perf_runs")) machine.perf = release_in(machine.perf_text);
  if (machine.cpus.empty()) machine.cpus = machine.etm.cpus;
  for (const std::string& name : facts.names("*")) {
    if (name.starts_with("arm_spe")) {
      machine.spe.push_back({name, facts.text(name + "/cpumask"), facts.number(name + "/caps/min_interval")});
    } else if (name == "cpu" || name.starts_with("armv") || facts.has(name + "/cpus") ||
               facts.has(name + "/caps/branches")) {
      machine.counters.push_back({name, facts.number(name + "/caps/branches")});
    }
  }
  machine.permissions = permissions_in(facts, machine.cpus.size());
  return machine;
}

}  // namespace tracepipe
