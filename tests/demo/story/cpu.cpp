#include "tests/demo/story/cpu.hpp"

#include <fmt/core.h>

#include <cstring>
#include <stdexcept>

namespace demo {
namespace {

constexpr unsigned kLinkRegister = 30;
constexpr unsigned kZeroOrStack = 31;

std::uint64_t low_bits(std::uint64_t value, unsigned count) {
  return count == 64 ? value : value & ((std::uint64_t{1} << count) - 1);
}

std::uint64_t sign_extended(std::uint64_t value, unsigned count) {
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value << (64 - count)) >> (64 - count));
}

}  // namespace

std::uint64_t Memory::load(std::uint64_t address, unsigned size) const {
  std::uint64_t value = 0;
  if (const auto page = pages_.find(address / kPageSize); page != pages_.end())
    std::memcpy(&value, &page->second[address % kPageSize], size);
  return value;
}

void Memory::store(std::uint64_t address, std::uint64_t value, unsigned size) {
  std::memcpy(&pages_[address / kPageSize][address % kPageSize], &value, size);
}

void Memory::copy_in(std::uint64_t address, synth::View bytes) {
  for (const std::uint8_t byte : bytes) store(address++, byte, 1);
}

std::uint64_t Cpu::signed_bits(unsigned high, unsigned low) const {
  return sign_extended(bits(high, low), high - low + 1);
}

std::uint64_t Cpu::operand(unsigned low) const {
  const unsigned number = bits(low + 4, low);
  return number == kZeroOrStack ? 0 : x[number];
}

void Cpu::set(unsigned low, std::uint64_t value) {
  if (const unsigned number = bits(low + 4, low); number != kZeroOrStack) x[number] = value;
}

std::uint64_t Cpu::shifted_operand() const {
  const std::uint64_t value = low_bits(operand(16), width());
  const unsigned amount = bits(15, 10);
  if (bits(23, 22) == 0) return value << amount;
  return bit(23) ? sign_extended(value >> amount, width() - amount) : value >> amount;
}

bool Cpu::holds(unsigned condition) const {
  const bool not_less = negative_ == overflow_;
  const std::array by_pair{
      zero_, carry_, negative_, overflow_, carry_ && !zero_, not_less, not_less && !zero_};
  return by_pair.at(condition / 2) != (condition % 2 != 0);
}

void Cpu::add_or_subtract(std::uint64_t left, std::uint64_t right, bool may_set_sp) {
  const bool subtracts = bit(30);
  left = low_bits(left, width());
  right = low_bits(subtracts ? ~right : right, width());
  const std::uint64_t sum = low_bits(left + right + (subtracts ? 1 : 0), width());
  if (bit(29)) {
    negative_ = sum >> (width() - 1) != 0;
    zero_ = sum == 0;
    carry_ = subtracts ? sum <= left : sum < left;
    overflow_ = ((left ^ sum) & (right ^ sum)) >> (width() - 1) != 0;
  } else if (may_set_sp) {
    x[bits(4, 0)] = sum;
  }
  set(0, sum);
}

// SBFM, BFM and UBFM, which are also the shifts by a constant.
void Cpu::move_bit_field() {
  const unsigned rotation = bits(21, 16);
  const unsigned top = bits(15, 10);
  const bool extracts = top >= rotation;
  const unsigned count = extracts ? top - rotation + 1 : top + 1;
  const unsigned place = extracts ? 0 : width() - rotation;
  const std::uint64_t field = low_bits(extracts ? operand(5) >> rotation : operand(5), count);
  std::uint64_t value = (bits(30, 29) == 0 ? sign_extended(field, count) : field) << place;
  if (bits(30, 29) == 1) value |= operand(0) & ~(low_bits(~std::uint64_t{0}, count) << place);
  set(0, low_bits(value, width()));
}

bool Cpu::compute() {
  if (is(0x1F80'0000, 0x1100'0000)) {  // ADD and SUB with a constant.
    add_or_subtract(x[bits(9, 5)], bits(21, 10) << (bit(22) ? 12U : 0U), true);
  } else if (is(0x1F20'0000, 0x0B00'0000)) {  // The same with a register.
    add_or_subtract(operand(5), shifted_operand(), false);
  } else if (is(0x7F20'0000, 0x2A00'0000)) {  // ORR, and so MOV.
    set(0, low_bits(operand(5) | shifted_operand(), width()));
  } else if (is(0x5F80'0000, 0x5280'0000)) {  // MOVZ and MOVK.
    const unsigned place = 16 * bits(22, 21);
    const std::uint64_t kept = bit(29) ? operand(0) & ~(std::uint64_t{0xFFFF} << place) : 0;
    set(0, low_bits(kept | (std::uint64_t{bits(20, 5)} << place), width()));
  } else if (is(0x9F00'0000, 0x9000'0000)) {  // ADRP.
    set(0, ((pc >> 12U) + (signed_bits(23, 5) * 4) + bits(30, 29)) << 12U);
  } else if (is(0x1F80'0000, 0x1300'0000)) {
    move_bit_field();
  } else if (is(0x7F40'0000, 0x1B00'0000)) {  // MADD and MSUB, and their forms that widen.
    const auto factor = [&](unsigned low) {
      if (!bit(21)) return operand(low);
      return bit(23) ? low_bits(operand(low), 32) : sign_extended(operand(low), 32);
    };
    const std::uint64_t product = factor(5) * factor(16);
    set(0, low_bits(bit(15) ? operand(10) - product : operand(10) + product, width()));
  } else {
    return opcode_ == 0xD503'201F;  // NOP.
  }
  return true;
}

void Cpu::transfer(Memory& memory, Step& step, std::uint64_t address, unsigned size, bool is_load) {
  step.access = {.address = address, .is_store = !is_load};
  step.faults = address < Memory::kPageSize;
  if (is_load) {
    set(0, memory.load(address, size));
  } else {
    memory.store(address, operand(0), size);
  }
}

bool Cpu::load_or_store(Memory& memory, Step& step) {
  std::uint64_t& base = x[bits(9, 5)];
  if (is(0xFE00'0000, 0xA800'0000)) {  // LDP and STP.
    const std::uint64_t moved = base + (signed_bits(21, 15) * 8);
    const std::uint64_t address = bit(24) ? moved : base;
    if (bit(23)) base = moved;
    transfer(memory, step, address, 8, bit(22));
    if (bit(22)) {
      set(10, memory.load(address + 8, 8));
    } else {
      memory.store(address + 8, operand(10), 8);
    }
    return true;
  }

  const unsigned size = 1U << bits(31, 30);
  std::uint64_t address = base;
  if (is(0x3F00'0000, 0x3900'0000)) {
    address += std::uint64_t{bits(21, 10)} * size;
  } else if (is(0x3F20'EC00, 0x3820'6800)) {
    address += operand(16) * (bit(12) ? size : 1);
  } else if (is(0x3F20'0000, 0x3800'0000)) {  // It may move its base, before or after.
    if (bits(11, 10) != 1) address += signed_bits(20, 12);
    if (bit(10)) base += signed_bits(20, 12);
  } else {
    return false;
  }
  transfer(memory, step, address, size, bits(23, 22) != 0);
  if (bit(23)) set(0, low_bits(sign_extended(operand(0), 8 * size), bit(22) ? 32 : 64));
  return true;
}

bool Cpu::branch(Step& step) {
  using synth::Transfer;
  const auto take_if = [&](bool taken) {
    step.branch = {pc, pc + (taken ? signed_bits(23, 5) * 4 : 4), Transfer::conditional, taken};
  };
  if (is(0x7C00'0000, 0x1400'0000)) {
    step.branch = {pc, pc + (signed_bits(25, 0) * 4), bit(31) ? Transfer::call : Transfer::jump};
  } else if (is(0xFF00'0010, 0x5400'0000)) {
    take_if(holds(bits(3, 0)));
  } else if (is(0x7E00'0000, 0x3400'0000)) {  // CBZ and CBNZ.
    take_if((low_bits(operand(0), width()) != 0) == bit(24));
  } else if (is(0xFF9F'FC1F, 0xD61F'0000)) {
    constexpr std::array kKinds{Transfer::indirect_jump, Transfer::indirect_call, Transfer::function_return};
    step.branch = {pc, operand(5), kKinds.at(bits(22, 21))};
  } else {
    step.is_system_call = opcode_ == 0xD400'0001;
    return step.is_system_call;
  }
  if (step.branch->kind == Transfer::call || step.branch->kind == Transfer::indirect_call)
    x[kLinkRegister] = pc + 4;
  return true;
}

Step Cpu::step(Memory& memory) {
  Step step{.pc = pc};
  opcode_ = static_cast<std::uint32_t>(memory.load(pc, 4));
  if (!compute() && !load_or_store(memory, step) && !branch(step))
    throw std::runtime_error(
        fmt::format("the modelled CPU lacks the instruction {:#x} at {:#x}", opcode_, pc));
  pc = step.branch ? step.branch->to : pc + 4;
  return step;
}

}  // namespace demo
