#pragma once

#include "tests/demo/options.hpp"
#include "tests/synth/program.hpp"

namespace demo {

inline constexpr const char* kProgramPath = "/usr/bin/kvserver";

// CPUs that share processes out in time slices, with perf recording them.
class Machine {
 public:
  Machine(const Options& options, const synth::Program& program, std::uint64_t start_time);

  // Records the next CPU's slice. After the last CPU's comes the end of perf's round.
  void run_slice();

  [[nodiscard]] std::uint64_t time() const { return time_; }  // The end of the last whole round.
  [[nodiscard]] synth::PerfStream& stream() { return stream_; }

 private:
  struct Thread {
    int pid;
    int tid;
    std::uint64_t bias;
    synth::Execution execution;
  };

  Thread start_process(const synth::Stamp& stamp);
  void record(const synth::Stamp& start, Thread& thread);

  const Options& options_;
  const synth::Program& program_;
  synth::Random random_;
  synth::PerfStream stream_;
  std::vector<Thread> threads_;
  std::uint64_t time_;
  std::uint64_t slice_time_;
  int cpu_ = 0;
  std::size_t first_thread_ = 0;  // That of CPU 0 in this round.
};

}  // namespace demo
