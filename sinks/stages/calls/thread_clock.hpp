// When each of a thread's instructions ran.
//
// Marks divide a run into *pieces*. A piece carries the time of the timestamp that follows it, and its
// instructions are spread evenly back to the timestamp before. Where tracing had been off there is none, and
// the CPU's recent pace stands in for it. The result is the same whether or not runs are cut at their marks.
#pragma once

#include <utility>

#include "decode/model/batch.hpp"

namespace tracepipe {

// A point in a thread's life. All but the time count from where the thread was first seen.
struct Moment {
  Time time{};
  Time off_cpu{};
  std::uint64_t instructions = 0;
  std::uint64_t cycles = 0;
};

// What lies between two moments.
struct Cost {
  Time duration{};
  Time on_cpu{};
  std::uint64_t instructions = 0;
  std::uint64_t cycles = 0;

  Cost() = default;
  Cost(const Moment& start, const Moment& end)
      : duration(end.time - start.time),
        on_cpu(minus(duration, end.off_cpu - start.off_cpu)),
        instructions(end.instructions - start.instructions),
        cycles(end.cycles - start.cycles) {}

  Cost& operator+=(const Cost& other) {
    duration += other.duration;
    on_cpu += other.on_cpu;
    instructions += other.instructions;
    cycles += other.cycles;
    return *this;
  }
};

class CpuClock {
 public:
  // When the run started. `joins` says that the same thread ran just before, with no break.
  Time start_of(const Batch& batch, const Run& run, bool joins);

  // Whether time has been seen to pass within unbroken trace. Without timestamps, a whole fragment has one
  // time.
  [[nodiscard]] bool ticks() const { return ticks_; }

 private:
  void note_pace(Time time, std::uint64_t instructions);

  Time time_ = kNoTime;
  Time recent_time_{1};
  std::uint64_t recent_instructions_ = 1;
  bool ticks_ = false;
};

class ThreadClock {
 public:
  // `displaced`: the thread has changed CPUs, or another has run on its own. That tells that it was off the
  // CPU where no switch records do.
  void start_run(const Batch& batch, const Run& run, Time start, bool displaced);

  void switch_out(Time time) { switched_out_ = time; }
  void switch_in(Time time) {
    switched_in_ = time;
    if (switched_out_ != kNoTime)
      away_ += minus(time, std::max(std::exchange(switched_out_, kNoTime), end_.time));
  }

  // When so many of the run's instructions had run. The run must still be there, and the count never falls.
  [[nodiscard]] Moment after(std::uint64_t instructions);
  // The time of the piece in which the latest of those moments lies.
  [[nodiscard]] Time piece_time() const { return piece_end_.time; }
  [[nodiscard]] const Moment& end() const { return end_; }

 private:
  void find_piece(std::uint64_t instructions);

  const Batch* batch_ = nullptr;
  const Run* run_ = nullptr;  // The latest.
  Moment start_;
  Moment end_;

  // Pieces are looked for only when a call begins or ends in one.
  Moment piece_start_;
  Moment piece_end_;
  std::uint32_t next_piece_ = 0;
  std::uint32_t next_step_ = 0;

  Time switched_out_ = kNoTime;  // While it is out.
  Time switched_in_ = kNoTime;
  Time away_{};  // Since the latest run, by the switch records.
};

}  // namespace tracepipe
