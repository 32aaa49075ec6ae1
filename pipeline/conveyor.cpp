#include "pipeline/conveyor.hpp"

#include <pthread.h>

#include "pipeline/job_decoder.hpp"

namespace tracepipe {

Conveyor::Conveyor(const PipelineSettings& settings)
    : settings_(settings), tickets_((2 * settings.workers) + 2) {}

Conveyor::~Conveyor() {
  for (std::size_t count = workers_.size(); count > 0; --count) {
    to_decode_.push(nullptr);
    tickets_.release();
  }
  for (std::thread& worker : workers_) worker.join();
}

// Returns false if no room came for as long as `patience`.
bool Conveyor::wait_for_room(std::uint64_t limit, std::optional<std::chrono::milliseconds> patience) {
  while (in_flight_ > limit) {
    reader_waits_ = true;
    const bool must_wait = in_flight_ > limit;
    if (must_wait && patience && room_.acquire_within(*patience)) continue;
    // Whoever clears the flag owes one wake-up, so none is lost and none is left over.
    if ((must_wait && !patience) || !reader_waits_.exchange(false)) {
      room_.acquire();
    } else if (must_wait) {
      return false;
    }
  }
  return true;
}

void Conveyor::post(std::unique_ptr<Job> job) {
  const std::uint64_t share = MemoryPlan(settings_).queued;
  // While jobs keep moving, reading far ahead gains nothing, and trace would leave the cache before its turn.
  // The rest of the share is for stalls, such as a sync to slow flash.
  constexpr std::chrono::milliseconds kStall{20};
  const std::uint64_t enough = std::min(share, std::uint64_t{settings_.workers + 1} << 20U);
  if (settings_.overload == OverloadPolicy::block && in_flight_ != stalled_at_) {
    stalled_at_.reset();
    if (!wait_for_room(enough, kStall)) stalled_at_ = in_flight_;
  }
  // Dropping must not wait, so its gaps and the side-band records get room beyond the share.
  wait_for_room(settings_.overload == OverloadPolicy::drop ? 2 * share : share, std::nullopt);
  if (stalled_at_) *stalled_at_ += job->cost;
  in_flight_ += job->cost;
  if (job->tasks.empty()) {
    job->number = posted_++;
    finished_.push(std::move(job));
    return;
  }
  if (undecoded_++ >= workers_.size() && workers_.size() < settings_.workers)
    workers_.emplace_back([this] { work(); });
  job->number = posted_++;
  to_decode_.push(std::move(job));
}

void Conveyor::work() {
  pthread_setname_np(pthread_self(), "tp-decode");
  JobDecoder decoder({.engine = settings_.engine,
                      .keep_missing = settings_.keep_missing,
                      .cache_bytes = MemoryPlan(settings_).cache_per_worker});
  for (bool failed = false;;) {
    tickets_.acquire();
    std::unique_ptr job = to_decode_.pop();
    if (!job) return;
    try {
      if (!failed) decoder.decode(*job, sheds_);
    } catch (...) {
      job->failure = std::current_exception();
      failed = true;
    }
    job->decoded = true;
    --undecoded_;
    finished_.push(std::move(job));
  }
}

std::unique_ptr<Job> Conveyor::take(std::optional<std::chrono::nanoseconds> timeout) {
  while (!early_.contains(taken_)) {
    std::unique_ptr job = finished_.pop(timeout);
    if (!job) return nullptr;
    const std::uint64_t number = job->number;
    early_.emplace(number, std::move(job));
    if (timeout && number != taken_) return nullptr;
  }
  std::unique_ptr job = std::move(early_.extract(taken_++).mapped());
  if (job->decoded) tickets_.release();
  in_flight_ -= job->cost;
  if (reader_waits_.exchange(false)) room_.release();
  return job;
}

}  // namespace tracepipe
