// What really ran: tests/programs, compiled for AArch64 and stepped through under qemu-user.
//
//   SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
//   const GroundTruth& truth = ground_truth(Linking::pie);
//   run_tracepipe({"--symfs", truth.symfs, ...}, truth.stream().pipe());
#pragma once

#include "tests/support/files.hpp"
#include "tests/support/process.hpp"
#include "tests/synth/etm_tracer.hpp"
#include "tests/synth/perf_stream.hpp"

namespace support {

enum class Linking : std::uint8_t { pie, fixed_address };

struct GroundTruth {
  static constexpr int kPid = 4242;  // On CPU 0, named "truth".
  static constexpr const char* kProgram = "/usr/bin/truth";
  static constexpr const char* kLibrary = "/usr/lib/libtruth.so";

  struct Instruction {
    std::uint64_t address = 0;
    std::uint32_t opcode = 0;

    [[nodiscard]] bool is_system_call() const;
    [[nodiscard]] std::optional<synth::Transfer> transfer() const;  // If it takes an atom.
  };

  std::string symfs;                  // Has the program and its library, with DWARF 4, libc and the loader.
  std::vector<synth::Mmap> mappings;  // The program's comes first.
  std::vector<Instruction> executed;  // From the loader's entry to the system call that exits.

  [[nodiscard]] std::vector<std::uint64_t> addresses() const;
  [[nodiscard]] std::vector<synth::Branch> branches() const;  // Taken or not; no system calls.

  // A recording of user code alone: ETE as from TRBE, or ETMv4 in frames. Instruction n runs at time 1000 +
  // n.
  [[nodiscard]] synth::PerfStream stream(const synth::EtmUnit& unit = {}) const;
};

inline constexpr const char* kGroundTruthTools = "aarch64-linux-gnu-gcc and qemu-aarch64 are needed";
[[nodiscard]] bool can_make_ground_truth();

// Made on first use, which takes a second or two.
[[nodiscard]] const GroundTruth& ground_truth(Linking linking = Linking::pie);

// For a test's own program, which lies at kProgram under dir/symfs and prints its mappings as main.c does.
[[nodiscard]] GroundTruth run_for_ground_truth(const TempDir& dir);
// Runs it one instruction at a time.
[[nodiscard]] Command emulator_command(const std::string& symfs, const Command& log_options);

}  // namespace support
