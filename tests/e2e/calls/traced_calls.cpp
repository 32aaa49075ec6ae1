#include "tests/e2e/calls/traced_calls.hpp"

#include <set>

#include "tests/synth/recordings.hpp"

namespace calls_test {
namespace {

using namespace support;
using namespace synth;

constexpr int kPid = GroundTruth::kPid;
constexpr std::uint64_t kStart = 1'000'000'000;

struct Function {
  std::uint64_t end = 0;
  std::string name;
};
using Functions = std::map<std::uint64_t, Function>;

void compile(const TempDir& dir, const std::string& program) {
  write_file(program, "");
  for (const std::string name : {"main", "library"}) {
    output_of({"aarch64-linux-gnu-gcc", "-O2", "-Dmain=plain_main", "-c",
               in_source("tests/programs/" + name + ".c"), "-o", dir / (name + ".o")});
  }
  output_of({"aarch64-linux-gnu-g++", "-O2", "-c", in_source("tests/programs/unwinding.cc"), "-o",
             dir / "unwinding.o"});
  output_of({"aarch64-linux-gnu-g++", "-no-pie", "-static-libstdc++", "-static-libgcc", "-Wl,--build-id=sha1",
             dir / "main.o", dir / "library.o", dir / "unwinding.o", "-o", program});
}

// Those with a size, named without their parameters.
Functions functions_in(const std::string& file) {
  Functions functions;
  for (const std::string& line :
       lines_of(output_of({"aarch64-linux-gnu-nm", "-CS", "--defined-only", file}))) {
    const Strings words = words_of(line);
    if (words.size() < 4 || words[2].size() != 1 || !contains("TtW", words[2])) continue;
    const std::uint64_t start = number_of("0x" + words[0]);
    functions[start] = {start + number_of("0x" + words[1]), words[3].substr(0, words[3].find('('))};
  }
  return functions;
}

// For each executed instruction of the program's own; 0 for a library's.
std::vector<std::uint64_t> stack_pointers(const TempDir& dir, const GroundTruth& truth) {
  const Mmap& code = truth.mappings[0];
  output_of(emulator_command(
      truth.symfs,
      {"-d", "cpu,nochain", "-dfilter", hex(code.start) + "+" + hex(code.length), "-D", dir / "registers"}));
  const std::string log = dir.read("registers");
  std::vector<std::uint64_t> pointers;
  std::size_t at = 0;
  for (const GroundTruth::Instruction& instruction : truth.executed) {
    pointers.push_back(0);
    if (instruction.address - code.start >= code.length) continue;
    at = log.find("PC=", at) + 3;
    if (std::strtoull(&log.at(at), nullptr, 16) != instruction.address) FAIL("the two runs differ");
    at = log.find("SP=", at) + 3;
    pointers.back() = std::strtoull(&log.at(at), nullptr, 16);
  }
  return pointers;
}

// qemu logs an instruction that faults as if it had run.
void take_out_faults(TracedCalls& traced, std::vector<std::uint64_t>& pointers) {
  auto& executed = traced.truth.executed;
  for (std::size_t index = 0; index + 1 < executed.size(); ++index) {
    const GroundTruth::Instruction& one = executed[index];
    if (executed[index + 1].address == one.address + 4 || one.transfer() || one.is_system_call()) continue;
    traced.fault_addresses[index] = one.address;
    executed.erase(executed.begin() + static_cast<std::ptrdiff_t>(index));
    pointers.erase(pointers.begin() + static_cast<std::ptrdiff_t>(index));
  }
}

void find_calls(TracedCalls& traced, const Functions& functions, const std::set<std::string>& own,
                const std::vector<std::uint64_t>& pointers) {
  const auto start_of = [&](std::uint64_t address) -> std::uint64_t {
    const auto after = functions.upper_bound(address);
    return after != functions.begin() && address < std::prev(after)->second.end ? std::prev(after)->first : 0;
  };
  const auto& executed = traced.truth.executed;
  std::vector<std::pair<std::size_t, std::uint64_t>> open;  // A call, and the stack pointer at its start.
  const auto begin = [&](std::uint64_t address, std::size_t index, std::uint64_t pointer, bool is_handler) {
    if (start_of(address) != address || !own.contains(functions.at(address).name)) return;
    open.emplace_back(traced.calls.size(), pointer);
    traced.calls.push_back({functions.at(address).name, index, 0, is_handler});
  };
  for (std::size_t index = 1; index < executed.size(); ++index) {
    const auto fault = traced.fault_addresses.find(index);
    const bool faults = fault != traced.fault_addresses.end();
    const std::uint64_t from = executed[index - 1].address;
    const std::uint64_t to = faults ? fault->second : executed[index].address;
    const std::optional<Transfer> how = executed[index - 1].transfer();
    const std::uint64_t pointer = pointers[index - 1] != 0 ? pointers[index - 1] : pointers[index];
    const bool jumps_far = how == Transfer::indirect_jump && start_of(to) != 0 && start_of(to) != to &&
                           start_of(to) != start_of(from);
    for (; (how == Transfer::function_return || jumps_far) && !open.empty() && pointer >= open.back().second;
         open.pop_back())
      traced.calls[open.back().first].end = index;
    if (how == Transfer::call || how == Transfer::indirect_call || (how && start_of(from) != start_of(to)))
      begin(to, index, pointer, false);
    // A signal handler. The stub that a handler returns to resumes what was interrupted.
    const bool resumes = executed[index - 1].is_system_call() && pointers[index - 1] != 0;
    if (faults || (executed[index - 1].is_system_call() && !resumes))
      begin(executed[index].address, index, pointers[index], true);
  }
}

TracedCalls make(const TempDir& dir) {
  const std::string program = dir / "symfs" + GroundTruth::kProgram;
  compile(dir, program);
  TracedCalls traced{.truth = run_for_ground_truth(dir)};
  std::vector<std::uint64_t> pointers = stack_pointers(dir, traced.truth);
  take_out_faults(traced, pointers);
  std::set<std::string> own;
  for (const char* object : {"main.o", "library.o", "unwinding.o"}) {
    for (const std::string& line :
         lines_of(output_of({"aarch64-linux-gnu-nm", "-C", "--defined-only", dir / object}))) {
      const std::string name = words_of(line).at(2);
      own.insert(name.substr(0, name.find('(')));
    }
  }
  find_calls(traced, functions_in(program), own, pointers);
  return traced;
}

class Recorder {
 public:
  Recorder(const TracedCalls& traced, const Schedule& schedule)
      : traced_(traced),
        schedule_(schedule),
        stream_(etm_stream({.unit = schedule.unit, .rings = {.cpus = {0, 1}}})),
        tracer_(schedule.unit) {}

  Recorded record() {
    const auto& executed = traced_.truth.executed;
    stream_.exec({.pid = kPid, .time = 1}, "truth");
    for (const Mmap& mapping : traced_.truth.mappings) stream_.mmap({.pid = kPid, .time = 2}, mapping);
    stream_.itrace_start(stamp());
    tracer_.start(executed[0].address, kPid).timestamp(now_);
    for (std::size_t index = 0; index < executed.size(); ++index) {
      const std::uint64_t address = executed[index].address;
      if (index != 0 && index == schedule_.die_at) {
        tracer_.exception(EtmException::data_fault, address).timestamp(now_);
        break;
      }
      if (const auto fault = traced_.fault_addresses.find(index); fault != traced_.fault_addresses.end()) {
        enter_kernel(EtmException::data_fault, fault->second, address, false);
      }
      recorded_.time.push_back(now_++);
      recorded_.off_cpu.push_back(off_cpu_);
      if (index + 1 == executed.size()) {
        tracer_.exception(EtmException::call, address + 4).timestamp(now_);
      } else {
        step(index);
      }
    }
    end_fragment();
    now_ += Schedule::kKernelTime;
    recorded_.stream = stream_.exit(stamp()).round().pipe();
    return std::move(recorded_);
  }

 private:
  [[nodiscard]] Stamp stamp() const { return {.cpu = cpu_, .pid = kPid, .time = now_}; }

  void step(std::size_t index) {
    const GroundTruth::Instruction& instruction = traced_.truth.executed[index];
    const auto fault = traced_.fault_addresses.find(index + 1);
    const bool faults = fault != traced_.fault_addresses.end();
    const std::uint64_t next = faults ? fault->second : traced_.truth.executed[index + 1].address;
    if (instruction.is_system_call()) {
      const bool sleeps = schedule_.sleep_at != 0 && index >= schedule_.sleep_at;
      if (sleeps) schedule_.sleep_at = 0;
      return enter_kernel(EtmException::call, instruction.address + 4, next, sleeps);
    }
    const std::optional<Transfer> kind = instruction.transfer();
    if (!kind) return;
    tracer_.branch({instruction.address, next, *kind,
                    *kind != Transfer::conditional || next != instruction.address + 4});
    if (now_ - stamped_ >= 50)
      tracer_.cycles(static_cast<std::uint32_t>(2 * (now_ - std::exchange(stamped_, now_)))).timestamp(now_);
    if (schedule_.lose_at != 0 && index >= schedule_.lose_at) {
      schedule_.lose_at = 0;
      tracer_.overflow().start(next, kPid);
    } else if (schedule_.interrupt_every != 0 && ++branches_ % schedule_.interrupt_every == 0 && !faults) {
      const std::size_t count = branches_ / schedule_.interrupt_every;
      enter_kernel(count % 2 == 0 ? EtmException::instruction_fault : EtmException::irq, next, next,
                   count % 3 == 0);
    }
  }

  void enter_kernel(EtmException type, std::uint64_t return_address, std::uint64_t next, bool sleeps) {
    tracer_.exception(type, return_address).timestamp(now_);
    now_ += Schedule::kKernelTime / 2;
    if (sleeps) {
      end_fragment();
      stream_.switch_out(stamp()).round();
      now_ += Schedule::kSleep;
      off_cpu_ += Schedule::kSleep;
      cpu_ = 1 - cpu_;
      stream_.switch_in(stamp()).itrace_start(stamp());
    }
    now_ += Schedule::kKernelTime / 2;
    stamped_ = now_;
    tracer_.start(next, kPid).timestamp(now_);
  }

  void end_fragment() { stream_.fragment(stamp(), tracer_.take(), aux_flag::kRaw); }

  const TracedCalls& traced_;
  Schedule schedule_;
  PerfStream stream_;
  EtmTracer tracer_;
  Recorded recorded_;
  int cpu_ = 0;
  std::uint64_t now_ = kStart;
  std::uint64_t stamped_ = kStart;
  std::uint64_t off_cpu_ = 0;
  std::size_t branches_ = 0;
};

}  // namespace

std::vector<Call> TracedCalls::of(std::string_view function) const {
  std::vector<Call> found;
  std::ranges::copy_if(calls, std::back_inserter(found),
                       [&](const Call& call) { return call.function == function; });
  return found;
}

Recorded TracedCalls::record(const Schedule& schedule) const { return Recorder(*this, schedule).record(); }

Command TracedCalls::command(Command arguments) const {
  arguments.insert(arguments.end(), {"--symfs", truth.symfs});
  return support::tracepipe(arguments);
}

bool has_tools() { return can_make_ground_truth() && has_tool("aarch64-linux-gnu-g++"); }

const TracedCalls& traced_calls() {
  static const TempDir dir;
  static const TracedCalls traced = make(dir);
  return traced;
}

}  // namespace calls_test
