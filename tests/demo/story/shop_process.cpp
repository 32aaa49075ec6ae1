#include "tests/demo/story/shop_process.hpp"

#include <elf.h>
#include <fmt/core.h>

#include <cstring>
#include <fstream>
#include <iterator>

namespace demo {
namespace {

constexpr std::uint64_t kCyclesPerNanosecond = 2;
constexpr std::uint64_t kStackTop = 0xFFFF'F7A0'0000;

// By their numbers on AArch64.
enum class SystemCall : std::uint8_t { read = 63, write = 64, fsync = 82, exit = 93, clone = 220 };

template <class Header>
Header header_at(const synth::Buffer& file, std::uint64_t offset) {
  if (offset + sizeof(Header) > file.size()) throw std::runtime_error("the shop's binary is cut short");
  Header header;
  std::memcpy(&header, &file[offset], sizeof header);
  return header;
}

}  // namespace

ShopBinary::ShopBinary(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  const synth::Buffer file(std::istreambuf_iterator<char>(in), {});
  const auto elf = header_at<Elf64_Ehdr>(file, 0);
  entry = elf.e_entry;
  code.path = path;
  for (std::size_t index = 0; index < elf.e_phnum; ++index) {
    const auto segment = header_at<Elf64_Phdr>(file, elf.e_phoff + (index * sizeof(Elf64_Phdr)));
    const synth::View bytes = synth::View(file).subspan(segment.p_offset, segment.p_filesz);
    if (segment.p_type == PT_LOAD) memory.copy_in(segment.p_vaddr, bytes);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
      code.start = segment.p_vaddr;
      code.length = ((segment.p_memsz / Memory::kPageSize) + 1) * Memory::kPageSize;
    }
    if (segment.p_type == PT_NOTE) {
      for (const std::uint8_t byte : bytes.subspan(sizeof(Elf64_Nhdr) + sizeof("GNU")))
        code.build_id += fmt::format("{:02x}", byte);
    }
  }
}

ShopProcess::ShopProcess(const ShopBinary& binary, const synth::Stamp& start)
    : memory_(binary.memory), pid_(start.pid) {
  Thread& first = threads_[0];
  first.cpu.pc = binary.entry;
  first.cpu.x.back() = kStackTop;
  first.cycles = start.time * kCyclesPerNanosecond;
  first.alive = true;
}

const std::vector<std::uint64_t>& ShopProcess::callers(int cpu) const {
  return threads_.at(static_cast<std::size_t>(cpu)).callers;
}

std::uint32_t ShopProcess::cycles_for(const CacheOutcome& outcome) {
  const std::uint32_t translation = outcome.missed_tlb ? 30 : 0;
  if (outcome.source == DataSource::level1) return translation + 1;
  if (outcome.source == DataSource::memory) return translation + random_.between(240, 400);
  return translation +
         (outcome.source == DataSource::peer ? random_.between(90, 150) : random_.between(40, 70));
}

bool ShopProcess::call_kernel(Thread& thread, Executed& executed) {
  auto& x = thread.cpu.x;
  switch (static_cast<SystemCall>(x[8])) {
    case SystemCall::read:
      if (input_.empty() && !input_closed_) return false;
      x[0] = input_.empty() ? 0 : sizeof(Request);
      if (input_.empty()) break;
      memory_.copy_in(x[1], {reinterpret_cast<const std::uint8_t*>(&input_.front()), sizeof(Request)});
      input_.pop_front();
      break;
    case SystemCall::write:
      x[0] = x[2];
      break;
    case SystemCall::fsync:
      executed.sleep_time = random_.between(2'100'000, 3'400'000);
      break;
    case SystemCall::exit:
      thread.alive = false;
      executed.ends_thread = true;
      break;
    case SystemCall::clone:
      threads_[1] = {.cpu = thread.cpu, .cycles = thread.cycles + (4 * kKernelTime), .alive = true};
      threads_[1].cpu.x[0] = 0;
      threads_[1].cpu.x.back() = x[1];
      x[0] = static_cast<std::uint64_t>(pid_) + 1;
      executed.starts_thread = true;
      break;
  }
  thread.cycles += (kKernelTime + executed.sleep_time) * kCyclesPerNanosecond;
  return true;
}

std::optional<Executed> ShopProcess::next() {
  const bool second = threads_[1].alive && (!threads_[0].alive || threads_[1].cycles < threads_[0].cycles);
  Thread& thread = threads_[second ? 1 : 0];
  if (!thread.alive) return std::nullopt;

  const int cpu = second ? 1 : 0;
  Executed executed{
      .step = thread.cpu.step(memory_),
      .stamp = {.cpu = cpu, .pid = pid_, .tid = pid_ + cpu, .time = thread.cycles / kCyclesPerNanosecond}};
  const Step& step = executed.step;
  if (step.access) {
    executed.cache = caches_.access(cpu, *step.access);
    executed.cycles = cycles_for(executed.cache);
  }
  thread.cycles += executed.cycles;
  executed.end_time = thread.cycles / kCyclesPerNanosecond;

  if (step.faults) {
    for (Thread& each : threads_) each.alive = false;
  } else if (step.is_system_call && !call_kernel(thread, executed)) {
    thread.cpu.pc = step.pc;
    return std::nullopt;
  } else if (step.branch) {
    const synth::Transfer kind = step.branch->kind;
    if (kind == synth::Transfer::call || kind == synth::Transfer::indirect_call)
      thread.callers.push_back(step.pc + 4);
    if (kind == synth::Transfer::function_return) thread.callers.pop_back();
  }
  return executed;
}

}  // namespace demo
