#include "record/child.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/error.hpp"

namespace tracepipe {
namespace {

using tpz::Descriptor;

// Above every number that a child is given, so that handing one over never overwrites another.
constexpr int kFirstSpareDescriptor = 10;

sigset_t set_of(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  return set;
}

std::vector<char*> pointers_to(const Words& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(const Words& command, Launch launch) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  std::vector<Descriptor> copies;
  for (const auto& [theirs, ours] : launch.descriptors) {
    if (const Descriptor& copy = copies.emplace_back(fcntl(ours, F_DUPFD_CLOEXEC, kFirstSpareDescriptor))) {
      posix_spawn_file_actions_adddup2(&actions, copy.get(), theirs);
    } else {
      posix_spawn_file_actions_addopen(&actions, theirs, "/dev/null", O_RDWR, 0);
    }
  }

  using enum Launch::Interrupts;
  const sigset_t ignored_by_us = set_of({SIGPIPE, SIGXFSZ});
  const sigset_t mask = launch.interrupts == blocked ? set_of({SIGINT, SIGTERM, SIGHUP}) : set_of({});
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &ignored_by_us);
  posix_spawnattr_setsigmask(&attributes, &mask);
  constexpr short kFlags = POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
  constexpr short kGroupFlags = kFlags | POSIX_SPAWN_SETPGROUP;
  posix_spawnattr_setflags(&attributes, launch.interrupts == own_group ? kGroupFlags : kFlags);

  for (char** entry = environ; *entry != nullptr; ++entry) launch.environment.emplace_back(*entry);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command.front().c_str(), &actions, &attributes,
                                 pointers_to(command).data(), pointers_to(launch.environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw os_error("cannot start " + command.front(), error);
  return pid;
}

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw os_error("cannot make a pipe", errno);
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
}

bool wait_readable(int descriptor, std::chrono::milliseconds limit) {
  pollfd ready{descriptor, POLLIN, 0};
  return poll(&ready, 1, static_cast<int>(limit.count())) > 0;
}

Child::Child(const Words& command, Launch launch) {
  std::signal(SIGCHLD, SIG_DFL);  // Whoever started us may have had statuses thrown away.
  Pipe lifeline;
  launch.descriptors[kLifeline] = lifeline.reader.get();
  pid_ = spawn(command, launch);
  owner_ = launch.interrupts == Launch::Interrupts::own_group ? -pid_ : pid_;
  // The kernel signals a pipe's owner when its last writer goes. Unlike PR_SET_PDEATHSIG, that also
  // holds for a program with capabilities, as perf often is.
  fcntl(lifeline.reader.get(), F_SETOWN, owner_);
  fcntl(lifeline.reader.get(), F_SETSIG, SIGKILL);
  fcntl(lifeline.reader.get(), F_SETFL, O_ASYNC);
  lifeline_ = std::move(lifeline.writer);
}

Child::~Child() {
  signal(SIGKILL);
  wait();
}

void Child::signal(int number) const {
  if (!status_) kill(owner_, number);
}

void Child::reap(int flags) {
  int status = 0;
  if (status_ || waitpid(pid_, &status, flags) == 0) return;
  status_ = WIFSIGNALED(status) ? kSignalled + WTERMSIG(status) : WEXITSTATUS(status);
}

int Child::wait() {
  reap(0);
  return *status_;
}

std::optional<int> Child::wait_for(std::chrono::milliseconds limit) {
  const auto end = std::chrono::steady_clock::now() + limit;
  for (reap(WNOHANG); !status_ && std::chrono::steady_clock::now() < end; reap(WNOHANG))
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  return status_;
}

}  // namespace tracepipe
