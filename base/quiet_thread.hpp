#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace tracepipe {

// Starts a thread that takes none of the signals sent to the process, which are main's business.
template <class Work>
[[nodiscard]] std::thread start_quiet_thread(Work work) {
  sigset_t blocked;
  sigset_t before;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGWINCH}) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  std::thread thread(std::move(work));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace tracepipe
