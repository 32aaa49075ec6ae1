#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "pipeline/job.hpp"
#include "pipeline/memory_plan.hpp"
#include "pipeline/queue.hpp"

namespace tracepipe {

// Carries jobs from the reader, through the decode workers, to the writer, with no mutex on the way.
//
// A worker takes a ticket before it takes a job, and the writer hands it back with the result. As jobs
// are taken oldest first, the job that the writer waits for always has one, and a stalled writer
// leaves trace in its compact form.
class Conveyor {
 public:
  explicit Conveyor(const PipelineSettings& settings);
  Conveyor(const Conveyor&) = delete;
  Conveyor& operator=(const Conveyor&) = delete;
  ~Conveyor();

  // For the reader. Waits while too much is in flight.
  void post(std::unique_ptr<Job> job);

  // For the writer: the next job in order, or null if the time passes first.
  [[nodiscard]] std::unique_ptr<Job> take(std::optional<std::chrono::nanoseconds> timeout);

  // From now on, the workers turn jobs into gaps.
  void shed() { sheds_ = true; }

  [[nodiscard]] std::uint64_t bytes_in_flight() const { return in_flight_; }
  [[nodiscard]] std::uint64_t undecoded_jobs() const { return undecoded_; }

 private:
  bool wait_for_room(std::uint64_t limit, std::optional<std::chrono::milliseconds> patience);
  void work();

  PipelineSettings settings_;
  Queue<Job> to_decode_;
  Queue<Job> finished_;
  Semaphore tickets_;
  Semaphore room_{0};
  std::atomic<std::uint64_t> in_flight_{0};
  std::atomic<std::uint64_t> undecoded_{0};
  std::atomic<bool> reader_waits_{false};
  std::atomic<bool> sheds_{false};

  // The reader's:
  std::uint64_t posted_ = 0;
  std::optional<std::uint64_t> stalled_at_;  // What is in flight, if nothing has left since a stall.
  std::vector<std::thread> workers_;         // Started as jobs need them.

  // The writer's:
  std::uint64_t taken_ = 0;
  std::map<std::uint64_t, std::unique_ptr<Job>> early_;
};

}  // namespace tracepipe
