// Runs the integer instructions of A64 that a compiler uses for plain C.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "tests/synth/etm_tracer.hpp"

namespace demo {

// All of it holds zeros at first. Only the first page is not mapped.
class Memory {
 public:
  static constexpr std::uint64_t kPageSize = 4096;

  // An access lies within one page.
  [[nodiscard]] std::uint64_t load(std::uint64_t address, unsigned size) const;
  void store(std::uint64_t address, std::uint64_t value, unsigned size);
  void copy_in(std::uint64_t address, synth::View bytes);

 private:
  std::unordered_map<std::uint64_t, std::array<std::uint8_t, kPageSize>> pages_;
};

struct Access {
  std::uint64_t address = 0;
  bool is_store = false;
};

// What one instruction did.
struct Step {
  std::uint64_t pc = 0;
  std::optional<synth::Branch> branch;
  std::optional<Access> access;
  bool is_system_call = false;
  bool faults = false;
};

class Cpu {
 public:
  // Throws at an instruction that it does not know.
  Step step(Memory& memory);

  std::array<std::uint64_t, 32> x{};  // The last is the stack pointer.
  std::uint64_t pc = 0;

 private:
  // Bits `high` down to `low` of the instruction.
  [[nodiscard]] unsigned bits(unsigned high, unsigned low) const {
    return (opcode_ >> low) & ((2U << (high - low)) - 1);
  }
  [[nodiscard]] bool bit(unsigned index) const { return bits(index, index) != 0; }
  [[nodiscard]] std::uint64_t signed_bits(unsigned high, unsigned low) const;
  [[nodiscard]] bool is(std::uint32_t mask, std::uint32_t value) const { return (opcode_ & mask) == value; }
  [[nodiscard]] unsigned width() const { return bit(31) ? 64 : 32; }
  // The register whose number starts at that bit, where 31 stands for zero.
  [[nodiscard]] std::uint64_t operand(unsigned low) const;
  [[nodiscard]] std::uint64_t shifted_operand() const;
  [[nodiscard]] bool holds(unsigned condition) const;

  void set(unsigned low, std::uint64_t value);
  void add_or_subtract(std::uint64_t left, std::uint64_t right, bool may_set_sp);
  void move_bit_field();
  void transfer(Memory& memory, Step& step, std::uint64_t address, unsigned size, bool is_load);

  // Each gives false for an instruction that is not of its group.
  bool compute();
  bool load_or_store(Memory& memory, Step& step);
  bool branch(Step& step);

  std::uint32_t opcode_ = 0;
  bool negative_ = false;
  bool zero_ = false;
  bool carry_ = false;
  bool overflow_ = false;
};

}  // namespace demo
