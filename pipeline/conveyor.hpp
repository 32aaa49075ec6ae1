#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "pipeline/job.hpp"
#include "pipeline/memory_plan.hpp"
#include "pipeline/queue.hpp"

namespace tracepipe {

// Carries jobs from the reader, through the workers, to the writer, with no mutex on the way.
//
// The jobs of one stripe all go to one worker, whose shards hold them until the stripe ends. A flush is a
// barrier: a job for each worker, which takes its turn among the others.
class Conveyor {
 public:
  using Clock = std::chrono::steady_clock;
  using WorkerId = unsigned;

  explicit Conveyor(const PipelineSettings& settings);
  Conveyor(const Conveyor&) = delete;
  Conveyor& operator=(const Conveyor&) = delete;
  ~Conveyor();

  // For the reader:

  // Ends the stream before, and waits until the outputs have heard of this one.
  void begin(Recording recording);
  // How much input should make a stripe, if the shards care.
  [[nodiscard]] std::optional<std::uint64_t> stripe_bytes() const;
  // One that has little to do. More are started once there is none.
  [[nodiscard]] WorkerId choose_worker();
  // Waits while too much is in flight. With no worker given, the job goes to that of the stripe.
  void post(std::unique_ptr<Job> job, std::optional<WorkerId> worker = std::nullopt);
  // Posts the barriers that are due. Returns when another will be, if nothing more is posted.
  std::optional<Clock::time_point> keep_time();
  void post_last(std::unique_ptr<Job> job);

  // For the writer:

  // The next job in order, or null if the time passes first.
  [[nodiscard]] std::unique_ptr<Job> take(std::optional<std::chrono::nanoseconds> timeout);
  // The answer to a job that begins a stream.
  void use_plan(ShardPlan plan);
  // From now on, the workers turn jobs into gaps.
  void shed() { sheds_ = true; }

  [[nodiscard]] std::uint64_t bytes_in_flight() const { return in_flight_; }
  [[nodiscard]] std::uint64_t undecoded_jobs() const { return undecoded_; }

 private:
  struct Worker {
    Queue<Job> jobs;
    std::atomic<std::uint32_t> backlog{0};
    Gate gate;
    std::thread thread;
    std::uint64_t turns = 0;  // How often it has been chosen.
  };

  void wait_for_room();
  void send(std::unique_ptr<Job> job, std::optional<WorkerId> worker);
  void post_barrier(Pause pause);
  void work(Worker& worker);

  PipelineSettings settings_;
  MemoryPlan memory_;
  std::vector<Worker> workers_;
  Queue<Job> finished_;
  Gate room_;
  Semaphore planned_{0};
  std::shared_ptr<const ShardPlan> plan_ = std::make_shared<ShardPlan>();
  std::atomic<std::uint64_t> in_flight_{0};
  std::atomic<std::uint64_t> decoded_bytes_{0};  // The part of that which waits for the writer.
  std::atomic<std::uint64_t> undecoded_{0};
  std::atomic<std::uint64_t> taken_{0};
  std::atomic<bool> sheds_{false};

  // The reader's:
  std::uint64_t posted_ = 0;
  std::optional<std::uint64_t> stalled_at_;  // How many jobs had been taken, if none has been since a stall.
  WorkerId started_ = 0;
  WorkerId wanted_ = 0;
  WorkerId chosen_ = 0;
  bool in_stripe_ = false;  // It is the chosen worker's.
  std::uint64_t stripe_ = 0;
  Watermark watermark_;
  bool unflushed_ = false;
  Clock::time_point flushed_at_;
  Clock::time_point ticked_at_;

  // The writer's:
  std::map<std::uint64_t, std::unique_ptr<Job>> early_;
};

}  // namespace tracepipe
