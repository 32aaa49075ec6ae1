// The shop as it runs on a modelled machine, with one thread on each of two CPUs. The instructions and
// addresses are real. The caches, the kernel and all times are made up.
#pragma once

#include <deque>

#include "tests/demo/shop/shop.h"
#include "tests/demo/story/caches.hpp"
#include "tests/synth/perf_stream.hpp"
#include "tests/synth/random.hpp"

namespace demo {

struct ShopBinary {
  explicit ShopBinary(const std::string& path);

  Memory memory;  // As the kernel would load it.
  std::uint64_t entry = 0;
  synth::Mmap code;
};

// An instruction that ran.
struct Executed {
  Step step;
  synth::Stamp stamp;  // At its start.
  std::uint64_t end_time = 0;
  std::uint32_t cycles = 1;
  CacheOutcome cache;
  std::uint64_t sleep_time = 0;  // Of a system call that leaves the CPU.
  bool starts_thread = false;
  bool ends_thread = false;
};

class ShopProcess {
 public:
  static constexpr std::uint64_t kKernelTime = 2000;  // Of each system call.

  // It begins on CPU 0. Its second thread has the next CPU and the next thread id.
  ShopProcess(const ShopBinary& binary, const synth::Stamp& start);

  void submit(const Request& request) { input_.push_back(request); }
  void close_input() { input_closed_ = true; }

  // Runs the thread that is furthest behind. Nothing if that waits for input, or the process has ended.
  std::optional<Executed> next();

  // The return addresses of the thread on that CPU, outermost first.
  [[nodiscard]] const std::vector<std::uint64_t>& callers(int cpu) const;

 private:
  struct Thread {
    Cpu cpu;
    std::uint64_t cycles = 0;
    std::vector<std::uint64_t> callers;
    bool alive = false;
  };

  [[nodiscard]] std::uint32_t cycles_for(const CacheOutcome& outcome);
  bool call_kernel(Thread& thread, Executed& executed);  // False if it has to wait.

  Memory memory_;
  int pid_;
  std::array<Thread, 2> threads_;
  Caches caches_;
  synth::Random random_{1};
  std::deque<Request> input_;
  bool input_closed_ = false;
};

}  // namespace demo
