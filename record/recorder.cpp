#include "record/recorder.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sched.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/stop_requests.hpp"
#include "record/diagnosis.hpp"

namespace tracepipe {
namespace {

constexpr int kPerfFailed = 255;

std::atomic<int> snapshot_channel{-1};

void send(int channel, std::string_view command) {
  [[maybe_unused]] const auto written = write(channel, command.data(), command.size());
}

void on_snapshot_signal(int /*number*/) {
  const int saved = errno;
  send(snapshot_channel, "snapshot\n");
  errno = saved;
}

// Finding out now that there is no such program spares the user's last recording.
std::string find_program(const Host& host, const RecordRequest& request) {
  std::string program;
  if (!request.command.empty()) {
    const Host::Answer found = host.ask("name=" + shell_word(request.command.front()) + R"sh(
try() { [ -f "$1" ] && [ -x "$1" ] && { readlink -f -- "$1" || printf %s "$1"; exit 0; }; }
case $name in */*) try "$name" ;; *) set -f; IFS=:; for folder in $PATH; do try "${folder:-.}/$name"; done ;; esac
exit 1)sh");
    constexpr ExitStatus kNoSuchCommand{127};
    if (found.status != 0)
      throw Error(kNoSuchCommand,
                  fmt::format("{} is no program that {} can run", request.command.front(), host.name()));
    program = found.out;
  }
  if (request.pids.empty() || request.address_filters.empty()) return program;
  const Host::Answer running = host.ask(fmt::format("readlink /proc/{}/exe", raw(request.pids.front())));
  if (running.status != 0) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("process {} is not running, or is another user's", raw(request.pids.front())));
  }
  return running.out;
}

// Threads that start later inherit it.
void keep_this_process_to(const std::vector<Cpu>& cpus) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (const Cpu cpu : cpus) CPU_SET(static_cast<std::size_t>(raw(cpu)), &allowed);
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task"))
    sched_setaffinity(std::stoi(thread.path().filename()), sizeof(allowed), &allowed);
}

// An option that only adds to a recording, and that perf says this kernel lacks.
bool drop_refused_option(Plan& plan, const Words& messages) {
  for (const auto& [complaint, option] :
       {std::pair("record build id", "--buildid-mmap"), std::pair("cgroup sampling", "--all-cgroups"),
        std::pair("cgroup tracking", "--all-cgroups")}) {
    for (const std::string& message : messages) {
      if (mentions(message, complaint) && std::erase(plan.perf, option) != 0) return true;
    }
  }
  return false;
}

}  // namespace

Recorder::Recorder(const Host& host, const Machine& machine, RecordRequest request)
    : host_(&host),
      machine_(&machine),
      request_(std::move(request)),
      plans_(plans_for(request_, machine, find_program(host, request_))) {
  if (host.is_remote() && !takes_commands(machine)) {
    throw Error(ExitStatus::system_failed,
                fmt::format("--host needs perf 5.12 or later to control, and {} has {}", host.name(),
                            machine.perf_text));
  }
  fcntl(control_.writer.get(), F_SETFL, O_NONBLOCK);
}

Recorder::~Recorder() { snapshot_channel = -1; }

std::string Recorder::control_path() const {
  return takes_commands(*machine_) ? fmt::format("/proc/self/fd/{}", control_.writer.get()) : "";
}

void Recorder::pass_on_snapshot_signal() const {
  snapshot_channel = control_.writer.get();
  std::signal(SIGUSR2, on_snapshot_signal);
}

// perf writes nothing until its events are open, and starts the command later still, so each plan can
// simply be tried.
Words Recorder::start(CommandStreams streams, const Words& outputs) {
  Words failures;
  for (;;) {
    perf_ = std::make_unique<PerfProcess>(*host_, *machine_, plan(), request_.command, streams,
                                          control_.reader.get());
    if (perf_->has_begun()) break;
    perf_->wait();
    if (stop_requested() != Stop::no)
      throw Error(ExitStatus::system_failed, "interrupted before perf had started");
    if (drop_refused_option(plans_.front(), perf_->messages())) continue;
    failures.push_back(fmt::format("perf could not record {}. {}",
                                   request_.events.empty() ? name_of(plan().trace) : plan().description,
                                   explain_failure(perf_->messages(), *machine_, request_.cpu_wide())));
    if (plans_.size() == 1) throw Error(ExitStatus::system_failed, failures.front());
    plans_.erase(plans_.begin());
  }
  if (!plan().spare_cpus.empty() && !host_->is_remote()) keep_this_process_to(plan().spare_cpus);
  disks_.emplace(outputs);
  watcher_ = std::jthread([this](const std::stop_token& ended) { watch(ended); });
  return failures;
}

void Recorder::ask_to_stop() const {
  if (takes_commands(*machine_)) return send(control_.writer.get(), "stop\n");
  perf_->interrupt();
}

void Recorder::watch(const std::stop_token& ended) {
  pthread_setname_np(pthread_self(), "tp-perf");
  for (bool stopping = false; !ended.stop_requested(); perf_->listen(disks_->safe_time())) {
    const DiskGuard::Room room = disks_->check();
    if (room == DiskGuard::Room::none) request_stop_now();
    const bool stops = room != DiskGuard::Room::enough || stop_requested() != Stop::no;
    if (stops && !std::exchange(stopping, true)) ask_to_stop();
  }
}

Recorder::Ending Recorder::finish() {
  watcher_ = {};
  pollfd recording{perf_->recording(), POLLIN, 0};
  const bool still_writing = poll(&recording, 1, 0) <= 0 || (recording.revents & POLLHUP) == 0;
  const bool stopped = still_writing || stop_requested() != Stop::no || !disks_->complaint().empty();
  if (still_writing) ask_to_stop();
  int status = perf_->wait().value_or(Child::kSignalled + SIGTERM);

  const bool has_command = !request_.command.empty();
  // That is how perf ends a command when it is stopped.
  if (stopped && (status == Child::kSignalled + SIGTERM || status == Child::kSignalled + stop_signal()))
    status = has_command && stop_signal() != 0 ? Child::kSignalled + stop_signal() : 0;
  Ending ending{.command_status = has_command ? status : 0};
  const bool signalled = status > Child::kSignalled && status < Child::kSignalled + NSIG;
  const std::string signal_name = signalled ? strsignal(status - Child::kSignalled) : "";
  const Words& messages = perf_->messages();
  if (!disks_->complaint().empty()) {
    ending.fault.emplace(ExitStatus::system_failed, disks_->complaint());
  } else if (has_command ? status == kPerfFailed && !messages.empty() : status != 0) {
    ending.fault.emplace(
        ExitStatus::system_failed,
        signalled
            ? "perf was ended by a signal (" + signal_name + "), and what it held is lost"
            : "perf failed while it recorded. " + explain_failure(messages, *machine_, request_.cpu_wide()));
    return ending;
  }
  std::string said;
  for (const std::string& line : messages) said += " " + line;
  if (!said.empty()) ending.warnings.push_back("perf says:" + said);
  if (signalled && !stopped)
    ending.warnings.push_back(request_.command.front() + " was ended by a signal (" + signal_name + ")");
  return ending;
}

}  // namespace tracepipe
