// What profiles of the ground-truth program must say, worked out from qemu's log and binutils alone.
#pragma once

#include <map>

#include "tests/support/checked_run.hpp"
#include "tests/support/ground_truth.hpp"
#include "tests/support/process.hpp"
#include "tests/support/text.hpp"

namespace profile_test {

using Counts = std::map<std::string, std::uint64_t>;
using Pair = std::pair<std::uint64_t, std::uint64_t>;

struct Expected {
  const support::GroundTruth& truth;
  std::string program;                    // Its file.
  std::uint64_t bias = 0;                 // From the program's ELF addresses to those at run time.
  std::uint64_t base = 0;                 // The ELF address of its first byte.
  std::uint64_t taken = 0;                // Branches, in every binary.
  std::map<std::string, Pair> functions;  // Those written in tests/programs: start and end at run time.

  Counts instructions;  // These three are by function.
  Counts calls;
  Counts branches;
  Counts stacks;  // Instructions by "outer;inner", leaving out the frames of other functions.

  // In the program, by ELF address.
  std::map<std::uint64_t, std::uint64_t> executions;
  std::map<Pair, std::uint64_t> ranges;
  std::map<Pair, std::uint64_t> edges;  // An end outside it is 0.

  [[nodiscard]] std::string function_at(std::uint64_t address) const;  // Empty for any other.
  // The key in `stacks` for these frames; empty if the last is another function.
  [[nodiscard]] std::string stack_key(const support::Strings& frames) const;

  // Runs tracepipe on the program's trace, and gives what it prints. It must succeed.
  std::string run(support::Command arguments) const;
  // Branch stacks that hold each edge and range once: each starts with the target half of the last entry.
  [[nodiscard]] synth::Buffer branch_stacks() const;
  // An SPE record of every branch.
  [[nodiscard]] synth::Buffer spe_branches() const;
};

[[nodiscard]] const Expected& expected(support::Linking linking);

using support::output_of;

}  // namespace profile_test
