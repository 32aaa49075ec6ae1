// When each of a thread's instructions ran.
//
// A run carries the time of the timestamp that follows it. Its instructions are spread evenly back to the
// timestamp before. Where tracing had been off there is none, and the CPU's recent pace stands in for it.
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
  Time start_of(const Run& run, bool joins) {
    const Time last = std::min(std::exchange(time_, run.time), run.time);
    if (run.begins || last == kNoTime) {
      const double pace =
          static_cast<double>(recent_time_.count()) / static_cast<double>(recent_instructions_);
      const Time length{
          static_cast<std::uint64_t>(static_cast<double>(run.instructions) * std::min(pace, kSlowestPace))};
      return std::max(last, minus(run.time, length));
    }
    if (!joins) return last;
    ticks_ = ticks_ || run.time > last;
    recent_time_ += run.time - last;
    recent_instructions_ += run.instructions;
    if (recent_instructions_ > kRecentInstructions) {
      recent_time_ /= 2;
      recent_instructions_ /= 2;
    }
    return last;
  }

  // Whether time has been seen to pass within unbroken trace. Without timestamps, a whole fragment has one
  // time.
  [[nodiscard]] bool ticks() const { return ticks_; }

 private:
  static constexpr std::uint64_t kRecentInstructions = 1U << 16U;
  static constexpr double kSlowestPace = 16;  // Nanoseconds an instruction.

  Time time_ = kNoTime;
  Time recent_time_{1};
  std::uint64_t recent_instructions_ = 1;
  bool ticks_ = false;
};

class ThreadClock {
 public:
  // `displaced`: the thread has changed CPUs, or another has run on its own. That tells that it was off the
  // CPU where no switch records do.
  void start_run(const Run& run, Time start, bool displaced) {
    const Time last = end_.time;
    start_ = end_;
    start_.time = std::max({start, last, std::min(switched_in_, run.time)});
    if (run.begins || displaced) {
      if (switched_out_ != kNoTime) {
        start_.off_cpu += minus(start_.time, std::max(std::exchange(switched_out_, kNoTime), last));
      } else if (displaced && away_ == Time{} && last != kNoTime) {
        start_.off_cpu += start_.time - last;
      }
    }
    start_.off_cpu += std::min(std::exchange(away_, {}), start_.time - last);
    end_ = {std::max(start_.time, run.time), start_.off_cpu, start_.instructions + run.instructions,
            start_.cycles + run.cycles};
  }

  void switch_out(Time time) { switched_out_ = time; }
  void switch_in(Time time) {
    switched_in_ = time;
    if (switched_out_ != kNoTime)
      away_ += minus(time, std::max(std::exchange(switched_out_, kNoTime), end_.time));
  }

  // When so many of the run's instructions had run.
  [[nodiscard]] Moment after(std::uint64_t instructions) const {
    const std::uint64_t all = end_.instructions - start_.instructions;
    if (instructions == 0) return start_;
    if (instructions >= all) return end_;
    const double share = static_cast<double>(instructions) / static_cast<double>(all);
    const auto part = [share](std::uint64_t whole) {
      return static_cast<std::uint64_t>(static_cast<double>(whole) * share);
    };
    return {start_.time + Time{part((end_.time - start_.time).count())}, start_.off_cpu,
            start_.instructions + instructions, start_.cycles + part(end_.cycles - start_.cycles)};
  }
  [[nodiscard]] const Moment& end() const { return end_; }

 private:
  Moment start_;  // Of the latest run.
  Moment end_;
  Time switched_out_ = kNoTime;  // While it is out.
  Time switched_in_ = kNoTime;
  Time away_{};  // Since the latest run, by the switch records.
};

}  // namespace tracepipe
