#include "record/jvm_maps.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <condition_variable>
#include <csignal>
#include <filesystem>

#include "decode/binaries/containers/cgroup_tracker.hpp"
#include "decode/binaries/regular_file.hpp"
#include "decode/binaries/running_process.hpp"
#include "sinks/stages/filter.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using tpz::Descriptor;

std::string proc_file(Pid pid, std::string_view name) {
  return read_system_file(fmt::format("/proc/{}/{}", raw(pid), name));
}

// A pause that grows with the age of what is watched.
std::chrono::nanoseconds pause_after(std::chrono::nanoseconds age, std::chrono::nanoseconds longest) {
  return std::clamp<std::chrono::nanoseconds>(age / 4, 250ms, longest);
}

// OpenJ9, and a JVM that refuses to be attached to, would answer the signal with a dump.
bool is_attachable_jvm(Pid pid) {
  const auto maps = [all = executable_mappings_of(pid)](std::string_view name) {
    return std::ranges::any_of(
        all, [&](const MappingRequest& each) { return each.path.find(name) != std::string::npos; });
  };
  return maps("/libjvm.so") && !maps("/libj9vm") &&
         (proc_file(pid, "cmdline") + proc_file(pid, "environ")).find("+DisableAttachMechanism") ==
             std::string::npos;
}

// In its own PID namespace.
std::string inner_pid_of(Pid pid) {
  const std::string status = proc_file(pid, "status");
  const std::size_t end = status.find('\n', status.find("NSpid:"));
  if (end == std::string::npos) return std::to_string(raw(pid));
  const std::size_t start = status.rfind('\t', end) + 1;
  return status.substr(start, end - start);
}

// HotSpot opens a socket in its /tmp when it gets SIGQUIT and finds a marker there. The folder is the
// workload's, so no link in it is followed, and only the JVM itself is spoken to.
bool ask_for_map(Pid pid, const std::stop_token& ended) {
  const Descriptor folder(open(fmt::format("/proc/{}/root/tmp", raw(pid)).c_str(),
                               O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  const std::string inner_pid = inner_pid_of(pid);
  const auto find_socket = [&] {
    return Descriptor(
        openat(folder.get(), (".java_pid" + inner_pid).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  };
  if (!find_socket()) {
    const std::string marker = ".attach_pid" + inner_pid;
    if (mknodat(folder.get(), marker.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) != 0) return false;
    const auto end = std::chrono::steady_clock::now() + 5s;
    for (int signal = SIGQUIT;
         kill(raw(pid), signal) == 0 && !find_socket() && std::chrono::steady_clock::now() < end; signal = 0)
      std::this_thread::sleep_for(10ms);
    unlinkat(folder.get(), marker.c_str(), 0);
  }

  const Descriptor place = find_socket();
  struct stat about{};
  if (fstat(place.get(), &about) != 0 || !S_ISSOCK(about.st_mode)) return false;
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}", place.get()).copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Descriptor link(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (connect(link.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid != raw(pid)) {
    return false;
  }
  // The protocol's version, the operation and three arguments. The answer starts with a status.
  using namespace std::string_view_literals;
  constexpr std::string_view kRequest = "1\0jcmd\0Compiler.perfmap\0\0\0"sv;
  if (write(link.get(), kRequest.data(), kRequest.size()) < 0) return false;
  for (int waits = 0; waits < 100 && !ended.stop_requested(); ++waits) {
    if (char status = 0; wait_readable(link.get(), 50ms))
      return read(link.get(), &status, 1) == 1 && status == '0';
  }
  return true;
}

}  // namespace

JvmMaps::JvmMaps(const RecordRequest& request, Pid perf)
    : ancestors_(request.cpu_wide() || !request.pids.empty() ? request.pids : std::vector{perf}),
      cgroup_(request.cgroup),
      thread_([this](const std::stop_token& ended) { run(ended); }) {}

bool JvmMaps::is_recorded(Pid pid) const {
  if (ancestors_.empty())
    return cgroup_.empty() ||
           Filter{.cgroups = {cgroup_}}.keeps_cgroup(perf_cgroup_in(proc_file(pid, "cgroup")), "");
  while (raw(pid) > 0 && std::ranges::count(ancestors_, pid) == 0)
    pid = RunningProcess::of(pid).value_or(RunningProcess{}).parent;
  return raw(pid) > 0;
}

void JvmMaps::visit(Pid pid, std::map<Pid, Candidate>& earlier, const std::stop_token& ended) {
  // Until it catches SIGQUIT, that would kill it.
  constexpr std::uint64_t kLeastThreads = 5;
  const std::optional process = RunningProcess::of(pid);
  if (!process || process->threads < kLeastThreads || ((process->caught_signals >> (SIGQUIT - 1U)) & 1U) == 0)
    return;
  const Clock::time_point now = Clock::now();
  Candidate& candidate = candidates_[pid] = earlier[pid];
  if (candidate.started != process->started) {
    candidate = {process->started, now, now, is_recorded(pid) && is_attachable_jvm(pid)};
  }
  if (!candidate.is_jvm || now < candidate.next) return;
  candidate.is_jvm = ask_for_map(pid, ended);
  candidate.next = now + pause_after(now - candidate.first_seen, 1min);
}

void JvmMaps::run(const std::stop_token& ended) {
  pthread_setname_np(pthread_self(), "tp-jvm");
  const Clock::time_point start = Clock::now();
  std::mutex mutex;
  std::condition_variable_any never;
  for (std::unique_lock lock(mutex); !ended.stop_requested();) {
    std::map earlier = std::exchange(candidates_, {});
    std::error_code failure;
    for (std::filesystem::directory_iterator entry("/proc", failure), end;
         entry != end && !ended.stop_requested(); entry.increment(failure)) {
      if (const int pid = std::atoi(entry->path().filename().c_str()); pid > 0)
        visit(Pid{pid}, earlier, ended);
    }
    never.wait_for(lock, ended, pause_after(Clock::now() - start, 5s), [] { return false; });
  }
}

}  // namespace tracepipe
