// tests/programs/unwinding.cc as it ran under qemu-user, and each call that it made.
//
// The calls come from the stack pointer, which no trace shows: a call ends at the first return or long jump
// that leaves it no lower than it was at the call's first instruction.
#pragma once

#include <map>

#include "tests/support/checked_run.hpp"
#include "tests/support/ground_truth.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"

namespace calls_test {

// Instructions [first, end) of those executed.
struct Call {
  std::string function;
  std::size_t first = 0;
  std::size_t end = 0;
  bool is_handler = false;
};

// How the program is recorded. An instruction takes a nanosecond, and the kernel kKernelTime.
struct Schedule {
  static constexpr std::uint64_t kKernelTime = 2000;
  static constexpr std::uint64_t kSleep = 300'000;

  synth::EtmUnit unit;
  std::size_t interrupt_every =
      0;                     // Branches. Every other one is a page fault; each third, a move to another CPU.
  std::size_t sleep_at = 0;  // The first system call from this instruction on sleeps, and moves.
  std::size_t lose_at = 0;   // Trace overflows at the first branch from this instruction on.
  std::size_t die_at = 0;    // This instruction faults, and the program ends.
};

struct Recorded {
  synth::Buffer stream;
  std::vector<std::uint64_t> time;     // At which each instruction started.
  std::vector<std::uint64_t> off_cpu;  // By then.

  // A call begins as the branch to it is taken, even if an interrupt comes before its first instruction.
  [[nodiscard]] std::uint64_t start_of(const Call& call) const {
    return call.is_handler ? time[call.first] : time[call.first - 1] + 1;
  }
  [[nodiscard]] std::uint64_t duration_of(const Call& call) const {
    return time[call.end - 1] + 1 - start_of(call);
  }
  [[nodiscard]] std::uint64_t on_cpu_in(const Call& call) const {
    return duration_of(call) - (off_cpu[call.end - 1] - off_cpu[call.first - (call.is_handler ? 0 : 1)]);
  }
};

struct TracedCalls {
  support::GroundTruth truth;
  std::vector<Call> calls;  // Of the functions in tests/programs, in the order in which they began.
  std::map<std::size_t, std::uint64_t> fault_addresses;  // By the first instruction of the signal handler.

  [[nodiscard]] std::vector<Call> of(std::string_view function) const;
  [[nodiscard]] Recorded record(const Schedule& schedule = {}) const;
  // With --symfs.
  [[nodiscard]] support::Command command(support::Command arguments) const;
};

inline constexpr const char* kTools = "aarch64-linux-gnu-g++ and qemu-aarch64 are needed";
[[nodiscard]] bool has_tools();
[[nodiscard]] const TracedCalls& traced_calls();

}  // namespace calls_test
