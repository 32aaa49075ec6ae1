// A made-up program and a CPU that runs it: ground truth of any length, with no emulator.
//
//   const Program program;  // Its ELF file is program.image.
//   Execution execution(program, /*bias=*/0, /*seed=*/1);
//   tracer.start(execution.address(), tid);
//   for (...) tracer.branch(execution.next().branch);
#pragma once

#include "tests/synth/elf_image.hpp"
#include "tests/synth/etm_tracer.hpp"
#include "tests/synth/random.hpp"

namespace synth {

// A key-value server in outline: layers of functions with loops, biased branches, jump tables,
// function pointers and some recursion. It never ends.
struct Program {
  static constexpr std::uint32_t kAlways = 1024;

  struct Block {
    std::uint32_t first = 0;  // In image.code.
    std::uint32_t instructions = 0;
    Transfer kind = Transfer::jump;
    bool ends_in_branch = true;          // If not, the next block is the target of one.
    std::uint32_t chance = 0;            // Of a conditional branch being taken, out of kAlways.
    std::uint32_t trips = 0;             // If not 0, it closes a loop that runs so many times instead.
    std::vector<std::uint32_t> targets;  // Blocks; the first are the likeliest.
  };

  explicit Program(std::uint64_t seed = 1, std::uint64_t base = 0x40'0000);

  ElfImage image;
  std::vector<Block> blocks;
};

// Straight-line code from `start` up to and including a branch.
struct Stretch {
  std::uint64_t start = 0;
  Branch branch;

  [[nodiscard]] std::uint32_t instructions() const {
    return static_cast<std::uint32_t>((branch.from - start) / 4) + 1;
  }
};

class Execution {
 public:
  // The program is loaded `bias` above the addresses in its file.
  Execution(const Program& program, std::uint64_t bias, std::uint64_t seed);

  Stretch next();
  [[nodiscard]] std::uint64_t address() const { return address_of(at_); }  // Of the next instruction.
  [[nodiscard]] std::uint32_t opcode_at(std::uint64_t address) const {
    return program_->image.code[(address - text_) / 4];
  }
  [[nodiscard]] std::vector<std::uint64_t> return_addresses() const;  // Innermost first.

  // Each phase favours other targets of function pointers, which shifts the profile.
  void set_phase(std::uint32_t phase) { phase_ = phase; }

 private:
  struct Frame {
    std::uint32_t resume = 0;
    std::uint32_t trips_done = 0;
  };

  [[nodiscard]] std::uint64_t address_of(std::uint32_t block) const {
    return text_ + (std::uint64_t{4} * program_->blocks[block].first);
  }
  bool is_taken(const Program::Block& block);
  std::uint32_t target_of(const Program::Block& block);

  const Program* program_;
  std::uint64_t text_;
  Random random_;
  std::uint32_t at_ = 0;
  std::uint32_t trips_done_ = 0;
  std::uint32_t phase_ = 0;
  std::vector<Frame> callers_;
};

}  // namespace synth
