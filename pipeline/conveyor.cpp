#include "pipeline/conveyor.hpp"

#include <pthread.h>

#include "pipeline/job_runner.hpp"

namespace tracepipe {

Conveyor::Conveyor(const PipelineSettings& settings)
    : settings_(settings), memory_(settings), workers_(settings.workers) {}

Conveyor::~Conveyor() {
  for (Worker& worker : std::span(workers_).first(started_)) worker.jobs.push(nullptr);
  for (Worker& worker : std::span(workers_).first(started_)) worker.thread.join();
}

void Conveyor::begin(Recording recording) {
  post_barrier(Pause::end);
  // ETM gains nothing from a long stripe, as each frame of it starts afresh. With short ones, the workers'
  // shares are more even, and less has to be read ahead.
  stripe_ = memory_.stripe / (recording.trace == TraceKind::etm ? 2 : 1);
  auto job = std::make_unique<Job>();
  job->begins = std::move(recording);
  send(std::move(job), std::nullopt);
  planned_.acquire();
  watermark_ = {};
  flushed_at_ = ticked_at_ = Clock::now();
  unflushed_ = true;
}

void Conveyor::use_plan(ShardPlan plan) {
  plan_ = std::make_shared<const ShardPlan>(std::move(plan));
  planned_.release();
}

std::optional<std::uint64_t> Conveyor::stripe_bytes() const {
  return plan_->needs_stripes ? std::optional(stripe_) : std::nullopt;
}

// Of those that have little to do, the one whose turn has come least often, so that all get the same share.
Conveyor::WorkerId Conveyor::choose_worker() {
  const std::uint32_t little = plan_->needs_stripes ? 2 : 0;
  const auto rank = [little](const Worker& worker) {
    return std::pair(std::max(worker.backlog.load(), little), worker.turns);
  };
  const auto best = [&] { return std::ranges::min_element(std::span(workers_).first(started_), {}, rank); };
  // Their number doubles, since a reader that has to share its core can make too few look like enough.
  if (started_ == wanted_ && (started_ == 0 || best()->backlog > little))
    wanted_ = std::clamp(2 * started_, 1U, settings_.workers);
  if (started_ < wanted_) {
    Worker& fresh = workers_[started_];
    fresh.thread = std::thread([this, &fresh] { work(fresh); });
    ++started_;
  }
  Worker& worker = *best();
  ++worker.turns;
  return chosen_ = static_cast<WorkerId>(&worker - workers_.data());
}

void Conveyor::wait_for_room() {
  const auto within = [this](std::uint64_t limit) { return [this, limit] { return in_flight_ <= limit; }; };
  // While jobs keep moving, reading far ahead gains nothing, and trace would leave the cache before its turn.
  // The rest of the share is for stalls, such as a sync to slow flash.
  constexpr std::chrono::milliseconds kStall{20};
  constexpr std::uint64_t kAhead = std::uint64_t{1} << 20U;
  const std::uint64_t enough =
      std::min(memory_.queued, (2 * kAhead) + ((workers_.size() - 1) * stripe_bytes().value_or(kAhead)));
  if (settings_.overload == OverloadPolicy::block && taken_ != stalled_at_) {
    stalled_at_.reset();
    if (!room_.wait_until(within(enough), kStall)) stalled_at_ = taken_;
  }
  // Dropping must not wait, so its gaps and the side-band records get room beyond the share.
  room_.wait_until(within(settings_.overload == OverloadPolicy::drop ? 2 * memory_.queued : memory_.queued));
}

void Conveyor::post(std::unique_ptr<Job> job, std::optional<WorkerId> worker) {
  wait_for_room();
  if (!worker && job->has_work()) {
    worker = in_stripe_ ? chosen_ : choose_worker();
    in_stripe_ = plan_->needs_stripes && job->pause == Pause::job;
  }
  // The anchor that opens a stream tells all shards where steps of time begin, so none may run ahead of it.
  const bool goes_alone =
      job->anchor && job->watermark.newest == kNoTime && plan_->needs_stripes && plan_->needs_ticks;
  job->late_before = watermark_.until;
  const Watermark& passed = job->watermark;
  const Time until = std::max(watermark_.until, passed.until == kEndOfTime ? passed.newest : passed.until);
  unflushed_ = unflushed_ || worker || until != watermark_.until;
  watermark_ = {until, std::max(watermark_.newest, passed.newest)};
  send(std::move(job), worker);
  if (goes_alone) room_.wait_until([this] { return in_flight_ == 0; });
  keep_time();
}

void Conveyor::send(std::unique_ptr<Job> job, std::optional<WorkerId> worker) {
  job->number = posted_++;
  in_flight_ += job->cost += sizeof(Job);
  if (!worker) return finished_.push(std::move(job));
  job->plan = plan_;
  ++undecoded_;
  ++workers_[*worker].backlog;
  workers_[*worker].jobs.push(std::move(job));
}

// The worker of the open stripe goes first, as no watermark holds until its frames are out.
void Conveyor::post_barrier(Pause pause) {
  for (WorkerId step = 0; step < started_; ++step) {
    auto job = std::make_unique<Job>();
    job->pause = pause;
    job->watermark = watermark_;
    job->flushes = pause == Pause::flush && step + 1 == started_;
    send(std::move(job), (chosen_ + step) % started_);
  }
  in_stripe_ = in_stripe_ && pause != Pause::end;
}

std::optional<Conveyor::Clock::time_point> Conveyor::keep_time() {
  if (plan_->parts.empty()) return std::nullopt;
  const Clock::time_point now = Clock::now();
  // A writer that is stuck must not find barriers piling up.
  const bool has_room = in_flight_ <= 2 * memory_.queued;
  if (unflushed_ && now >= flushed_at_ + settings_.flush) {
    post_barrier(Pause::flush);
    unflushed_ = false;
    flushed_at_ = ticked_at_ = now;
  } else if (plan_->needs_ticks && now >= ticked_at_ + kLiveInterval) {
    if (has_room) post_barrier(Pause::tick);
    ticked_at_ = now;
  }
  std::optional<Clock::time_point> next;
  if (unflushed_) next = flushed_at_ + settings_.flush;
  if (plan_->needs_ticks)
    next = std::min(next.value_or(Clock::time_point::max()), ticked_at_ + kLiveInterval);
  return next;
}

void Conveyor::post_last(std::unique_ptr<Job> job) {
  watermark_.until = kEndOfTime;
  post_barrier(Pause::end);
  job->watermark = watermark_;
  job->last = true;
  send(std::move(job), std::nullopt);
}

void Conveyor::work(Worker& worker) {
  pthread_setname_np(pthread_self(), "tp-decode");
  JobRunner runner(settings_);
  for (bool failed = false;;) {
    std::unique_ptr job = worker.jobs.pop();
    if (!job) return;
    // Behind a stalled writer, trace waits in its compact form. The job that the writer wants never waits.
    worker.gate.wait_until([&] { return decoded_bytes_ <= memory_.decoded || job->number == taken_; });
    const std::uint64_t cost = job->cost;
    try {
      if (!failed) runner.run(*job, sheds_);
    } catch (...) {
      job->failure = std::current_exception();
      failed = true;
    }
    job->worked = true;
    decoded_bytes_ += job->cost;
    in_flight_ += job->cost - cost;
    --undecoded_;
    --worker.backlog;
    finished_.push(std::move(job));
    room_.wake();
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
  if (job->worked) decoded_bytes_ -= job->cost;
  in_flight_ -= job->cost;
  room_.wake();
  for (Worker& worker : workers_) worker.gate.wake();
  return job;
}

}  // namespace tracepipe
