#include "sinks/stages/trigger/signal_watch.hpp"

#include <atomic>
#include <csignal>

namespace tracepipe {
namespace {

std::atomic<std::uint64_t> signals_caught{0};
std::atomic<void (*)(int)> other_handler{nullptr};

void on_signal(int number) {
  ++signals_caught;
  if (const auto other = other_handler.load()) other(number);
}

}  // namespace

SignalWatch::SignalWatch() : seen_(signals_caught) {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  struct sigaction before{};
  sigaction(SIGUSR2, &action, &before);
  if (before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN && before.sa_handler != on_signal)
    other_handler = before.sa_handler;
}

void SignalWatch::begin(const Recording& recording) {
  is_recording_here_ = !recording.boot_id.empty();
  anchor_.reset();
}

// The trace of this moment is still on its way: in perf's ring, in the pipe or in the reorder window.
std::optional<Time> SignalWatch::take(Time newest) {
  if (signals_caught.load(std::memory_order_relaxed) == seen_) return std::nullopt;
  seen_ = signals_caught;
  const auto now = std::chrono::system_clock::now();
  return is_recording_here_ && anchor_ && now >= anchor_->wall ? anchor_->time + Time(now - anchor_->wall)
                                                               : newest;
}

}  // namespace tracepipe
