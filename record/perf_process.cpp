#include "record/perf_process.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <random>

#include "base/names.hpp"
#include "base/stop_requests.hpp"
#include "base/units.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr int kCommandOut = 8;
constexpr int kCommandErrors = 9;
constexpr auto kTimeToEnd = 3s;

// dash drops variables with names such as `a.b`, and exported functions. But bash adds more to the trace.
const char* shell_for_our_environment() {
  constexpr std::string_view kPlain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.find_first_not_of(kPlain) < variable.find('=') && access("/bin/bash", X_OK) == 0)
      return "/bin/bash";
  }
  return "sh";
}

// perf gives the command its own stderr for both outputs, and a longer PATH. A shell between them undoes
// that.
Words with_command(Words perf, const Words& command, const std::string& redirections,
                   const char* shell = "sh") {
  if (command.empty()) return perf;
  perf.insert(perf.end(),
              {"--", shell, "-c",
               fmt::format("PATH=$OWN_PATH; unset OWN_PATH PERF_BUILDID_DIR; exec \"$@\" {} {}<&-",
                           redirections, kControlDescriptor),
               "sh"});
  perf.insert(perf.end(), command.begin(), command.end());
  return perf;
}

// perf's commands come through a relay, which adds `stop` when the connection ends. One ssh session has
// too few streams for both perf and the command, so the command's go through FIFOs to a second one.
std::string device_script(const Plan& plan, const Words& command, const std::string& fifos) {
  std::string before;
  std::string after;
  if (!command.empty()) {
    before = fmt::format("mkdir -m 700 {0} && mkfifo {0}/in {0}/out {0}/err || exit; ", fifos);
    // They are held open until their names are gone, so that the second session never waits to open one.
    after = fmt::format("rm -r {0} 3<>{0}/in 4<>{0}/out 5<>{0}/err; ", fifos);
  }
  // There, it is sshd whose work grows with the trace.
  if (!plan.spare_cpus.empty())
    before += fmt::format("taskset -p -c {} $PPID >/dev/null; ", format_cpus(plan.spare_cpus));
  const Words perf = with_command(plan.perf, command, fmt::format("<{0}/in >{0}/out 2>{0}/err", fifos));
  return fmt::format(
      "{}sh -c 'echo $$; while read -r line; do echo \"$line\"; done; echo stop' | "
      "{{ read -r relay; OWN_PATH=$PATH {} {}<&0 </dev/null; status=$?; kill -PIPE $relay 2>/dev/null; "
      "{}exit $status; }}",
      before, shell_line(perf), kControlDescriptor, after);
}

std::string carrier_script(const std::string& fifos) {
  return fmt::format(
      "exec 3<&0 4>&2 2>/dev/null; cat <&3 >{0}/in & feeder=$!; cat {0}/err >&4 & cat {0}/out; wait $!; kill "
      "$feeder",
      fifos);
}

// What perf says when all is well.
bool is_chatter(std::string_view line) {
  return std::ranges::any_of(
      std::array{"[ perf record:*", "Event* enabled", "Event* disabled", "Error:", "Warning:", "Terminated",
                 "cs_etm_get_ro: *trcdevarch", "Couldn't synthesize bpf events."},
      [line](std::string_view pattern) { return matches_pattern(pattern, line); });
}

}  // namespace

PerfProcess::PerfProcess(const Host& host, const Machine& machine, const Plan& plan, const Words& command,
                         CommandStreams streams, int control)
    : host_(&host), streams_(streams) {
  Pipe recording;
  Pipe said;
  Launch launch{.descriptors = {{STDOUT_FILENO, recording.writer.get()}, {STDERR_FILENO, said.writer.get()}}};
  Words words;
  if (host.is_remote()) {
    if (!command.empty())
      fifos_ =
          shell_word(fmt::format("{}/tracepipe-{:08x}", machine.temporary_folder, std::random_device()()));
    words = host.command_for(device_script(plan, command, fifos_));
    launch.descriptors[STDIN_FILENO] = control;
    launch.interrupts = Launch::Interrupts::blocked;
  } else {
    words = with_command(
        plan.perf, command,
        fmt::format(">&{0} 2>&{1} {0}>&- {1}>&- {2}<&-", kCommandOut, kCommandErrors, Child::kLifeline),
        shell_for_our_environment());
    launch.descriptors.insert({{STDIN_FILENO, command.empty() ? Launch::kNothing : streams.in},
                               {kControlDescriptor, control},
                               {kCommandOut, streams.out},
                               {kCommandErrors, streams.errors}});
    const char* path = std::getenv("PATH");
    launch.environment = {fmt::format("OWN_PATH={}", path != nullptr ? path : "/usr/bin:/bin")};
    // A command has to stay where the terminal's input and Ctrl-C reach it.
    if (command.empty()) launch.interrupts = Launch::Interrupts::own_group;
  }
  child_ = std::make_unique<Child>(words, std::move(launch));
  recording_ = std::move(recording.reader);
  said_ = std::move(said.reader);
}

bool PerfProcess::has_begun() {
  while (!wait_readable(recording_.get(), 50ms) && stop_requested() != Stop::now) listen(0ms);
  int bytes = 0;
  if (ioctl(recording_.get(), FIONREAD, &bytes) != 0 || bytes == 0) return false;
  if (!fifos_.empty()) {
    stream_carrier_ = std::make_unique<Child>(host_->command_for(carrier_script(fifos_)),
                                              Launch{.descriptors = {{STDIN_FILENO, streams_.in},
                                                                     {STDOUT_FILENO, streams_.out},
                                                                     {STDERR_FILENO, streams_.errors}},
                                                     .interrupts = Launch::Interrupts::blocked});
  }
  return true;
}

void PerfProcess::interrupt() const { child_->signal(SIGTERM); }

void PerfProcess::take_line(std::string line) {
  constexpr std::size_t kMostMessages = 40;
  constexpr std::string_view kBlank = " \t\r";
  line.erase(line.find_last_not_of(kBlank) + 1);
  line.erase(0, line.find_first_not_of(kBlank));
  if (line.empty() || is_chatter(line) || std::ranges::count(messages_, line) != 0) return;
  // The last words tell why perf ended.
  if (messages_.size() == kMostMessages) messages_.erase(messages_.begin() + (kMostMessages / 2));
  messages_.push_back(std::move(line));
}

void PerfProcess::listen(std::chrono::milliseconds limit) {
  std::array<char, 4096> text{};
  if (!said_) limit = std::min(limit, 20ms);  // Whoever waits for the end need not wait long.
  for (; wait_readable(said_.get(), limit); limit = 0ms) {
    const ssize_t count = read(said_.get(), text.data(), text.size());
    if (count <= 0) {
      take_line(std::exchange(unfinished_line_, {}));
      said_ = tpz::Descriptor();
    }
    for (const char letter : std::span(text).first(static_cast<std::size_t>(std::max<ssize_t>(count, 0)))) {
      if (letter == '\n') take_line(std::exchange(unfinished_line_, {}));
      if (letter != '\n' && unfinished_line_.size() < text.size()) unfinished_line_ += letter;
    }
  }
}

std::optional<int> PerfProcess::wait() {
  const auto end = std::chrono::steady_clock::now() + kTimeToEnd;
  std::vector<char> unwanted(std::size_t{1} << 16U);
  while (std::chrono::steady_clock::now() < end) {
    if (wait_readable(recording_.get(), 50ms) &&
        read(recording_.get(), unwanted.data(), unwanted.size()) == 0)
      break;
  }
  // Freeing large rings takes the kernel a while.
  const std::optional status =
      child_->wait_for(std::chrono::steady_clock::now() < end ? 10 * kTimeToEnd : 0s);
  child_->signal(SIGKILL);
  listen(0ms);
  // The command's output can still be on its way to a slow reader.
  while (stream_carrier_ && !stream_carrier_->wait_for(1s) && status && stop_requested() == Stop::no) {
  }
  return status;
}

}  // namespace tracepipe
