#include "tests/support/ground_truth.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "tests/support/process.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/frames.hpp"
#include "tests/synth/recordings.hpp"

namespace support {

using namespace synth;

namespace {

constexpr const char* kCompiler = "aarch64-linux-gnu-gcc";
constexpr const char* kSysroot = "/usr/aarch64-linux-gnu";
constexpr std::uint64_t kStartTime = 1000;

std::string must_run(const Command& command) {
  const Result result = run(command);
  if (result.status != 0) throw std::runtime_error(shell_words(command) + " failed: " + result.err);
  return result.out;
}

void compile(const std::string& symfs, Linking linking) {
  const std::string sources = in_source("tests/programs/");
  const bool pie = linking == Linking::pie;
  write_file(symfs + GroundTruth::kProgram, "");
  write_file(symfs + GroundTruth::kLibrary, "");
  // The library signs its return addresses, so that its functions end in RETAA.
  must_run({kCompiler, "-O2", "-gdwarf-4", "-Wl,--build-id=sha1", "-shared", "-fPIC", "-march=armv8.3-a",
            "-mbranch-protection=pac-ret", sources + "library.c", "-o", symfs + GroundTruth::kLibrary});
  must_run({kCompiler, "-O2", "-gdwarf-4", "-Wl,--build-id=sha1", "-Wl,--emit-relocs",
            pie ? "-fPIE" : "-fno-PIE", pie ? "-pie" : "-no-pie", sources + "main.c",
            "-L" + symfs + "/usr/lib", "-ltruth", "-o", symfs + GroundTruth::kProgram});
}

std::string build_id_in(std::string_view file) {
  using namespace std::string_view_literals;
  constexpr std::string_view kNoteHeader = "\4\0\0\0\24\0\0\0\3\0\0\0GNU\0"sv;
  const std::size_t at = file.find(kNoteHeader);
  std::string id;
  if (at == std::string_view::npos) return id;
  for (const std::uint8_t byte : view_of(file.substr(at + kNoteHeader.size(), 20)))
    id += hex(0x100U + byte).substr(3);
  return id;
}

// From a line that the program printed: address, size, file offset and, but for its own code, a path.
Mmap mapping_from(const std::string& line, const std::string& symfs) {
  const Strings words = words_of(line);
  std::string path = words.size() > 3 ? words[3] : GroundTruth::kProgram;
  if (path.starts_with(symfs)) path.erase(0, symfs.size());
  if (!exists(symfs + path))
    write_file(symfs + path, read_file(exists(kSysroot + path) ? kSysroot + path : path));
  const std::uint64_t in_page = number_of(words.at(0)) & 0xFFFU;
  return {.start = number_of(words[0]) - in_page,
          .length = (number_of(words.at(1)) + in_page + 0xFFF) & ~std::uint64_t{0xFFF},
          .offset = number_of(words.at(2)) - in_page,
          .path = path,
          .build_id = build_id_in(read_file(symfs + path))};
}

// Each line of the log is like "Trace 0: 0x7f5c [00000000/0000005502823f00/00000001/00000201] name".
void read_log(GroundTruth& truth, const std::string& log) {
  Strings files;
  for (const Mmap& mapping : truth.mappings) files.push_back(read_file(truth.symfs + mapping.path));
  for (std::size_t at = log.find('['); at != std::string::npos; at = log.find('[', at)) {
    at = log.find('/', at) + 1;
    GroundTruth::Instruction instruction{.address = std::strtoull(&log[at], nullptr, 16)};
    std::size_t index = 0;
    while (instruction.address - truth.mappings.at(index).start >= truth.mappings[index].length) ++index;
    const Mmap& mapping = truth.mappings[index];
    std::memcpy(&instruction.opcode, &files[index].at(instruction.address - mapping.start + mapping.offset),
                4);
    truth.executed.push_back(instruction);
  }
}

std::optional<Branch> branch_at(const std::vector<GroundTruth::Instruction>& executed, std::size_t index) {
  const std::optional<Transfer> kind = executed[index].transfer();
  if (!kind) return std::nullopt;
  const std::uint64_t from = executed[index].address;
  const std::uint64_t to = executed.at(index + 1).address;
  return Branch{
      .from = from, .to = to, .kind = *kind, .taken = *kind != Transfer::conditional || to != from + 4};
}

}  // namespace

bool GroundTruth::Instruction::is_system_call() const { return (opcode & 0xFFE0'001FU) == 0xD400'0001; }

std::optional<Transfer> GroundTruth::Instruction::transfer() const {
  struct Pattern {
    std::uint32_t mask, value;
    Transfer kind;
  };
  static constexpr std::array<Pattern, 8> kPatterns{{
      {0xFC00'0000, 0x1400'0000, Transfer::jump},
      {0xFC00'0000, 0x9400'0000, Transfer::call},
      {0xFF00'0000, 0x5400'0000, Transfer::conditional},    // B.cond
      {0x7C00'0000, 0x3400'0000, Transfer::conditional},    // CBZ, CBNZ, TBZ, TBNZ
      {0xFEFF'0000, 0xD61F'0000, Transfer::indirect_jump},  // These three also with pointer authentication.
      {0xFEFF'0000, 0xD63F'0000, Transfer::indirect_call},
      {0xFFFF'0000, 0xD65F'0000, Transfer::function_return},
      {0xFFFF'F0FF, 0xD503'30DF, Transfer::barrier},
  }};
  for (const Pattern& pattern : kPatterns) {
    if ((opcode & pattern.mask) == pattern.value) return pattern.kind;
  }
  return std::nullopt;
}

std::vector<std::uint64_t> GroundTruth::addresses() const {
  std::vector<std::uint64_t> all;
  all.reserve(executed.size());
  for (const Instruction& instruction : executed) all.push_back(instruction.address);
  return all;
}

std::vector<Branch> GroundTruth::branches() const {
  std::vector<Branch> all;
  for (std::size_t index = 0; index < executed.size(); ++index) {
    const std::optional<Branch> branch = branch_at(executed, index);
    if (branch && branch->kind != Transfer::barrier) all.push_back(*branch);
  }
  return all;
}

PerfStream GroundTruth::stream(const EtmUnit& unit) const {
  EtmTracer tracer(unit);
  tracer.start(executed.at(0).address, kPid).timestamp(kStartTime);
  std::uint32_t atoms = 0;
  for (std::size_t index = 0; index < executed.size(); ++index) {
    if (executed[index].is_system_call()) {
      tracer.exception(EtmException::call, executed[index].address + 4).timestamp(kStartTime + index);
      if (index + 1 < executed.size()) tracer.start(executed[index + 1].address, kPid);
    } else if (const std::optional<Branch> branch = branch_at(executed, index)) {
      tracer.branch(*branch);
      if (++atoms % 23 == 0) tracer.cycles(EtmUnit::kCycleThreshold + (atoms % 200));
      if (atoms % 97 == 0) tracer.timestamp(kStartTime + index);
    }
  }

  // perf 6.12 refuses unframed trace if another CPU has none.
  PerfStream stream = etm_stream({.unit = unit, .rings = {.cpus = {0}}});
  stream.exec({.pid = kPid, .time = 1}, "truth");
  for (const Mmap& mapping : mappings) stream.mmap({.pid = kPid, .time = 2}, mapping);
  stream.itrace_start({.pid = kPid, .time = kStartTime - 1});
  const Buffer trace = tracer.take();
  const Stamp end{.pid = kPid, .time = kStartTime + executed.size()};
  stream.fragment(end, unit.ete ? trace : framed(trace_id_of(0), trace), unit.ete ? aux_flag::kRaw : 0);
  stream.exit({.pid = kPid, .time = end.time + 1}).round();
  return stream;
}

bool can_make_ground_truth() { return has_tool(kCompiler) && has_tool("qemu-aarch64"); }

Command emulator_command(const std::string& symfs, const Command& log_options) {
  const bool renamed = contains(run({"qemu-aarch64", "-h"}).out, "-one-insn-per-tb");
  Command command{"env",
                  "-i",
                  "PATH=" + std::string(std::getenv("PATH")),
                  "qemu-aarch64",
                  "-L",
                  kSysroot,
                  "-U",  // Or the program would run differently for each user.
                  "PATH",
                  "-E",
                  "LD_LIBRARY_PATH=" + symfs + "/usr/lib:/lib",
                  renamed ? "-one-insn-per-tb" : "-singlestep"};
  command.insert(command.end(), log_options.begin(), log_options.end());
  command.push_back(symfs + GroundTruth::kProgram);
  return command;
}

GroundTruth run_for_ground_truth(const TempDir& dir) {
  GroundTruth truth{.symfs = dir / "symfs"};
  for (const std::string& line :
       lines_of(must_run(emulator_command(truth.symfs, {"-d", "exec,nochain", "-D", dir / "log"})))) {
    if (!contains(line, "vdso")) truth.mappings.push_back(mapping_from(line, truth.symfs));
  }
  read_log(truth, dir.read("log"));
  return truth;
}

const GroundTruth& ground_truth(Linking linking) {
  static const std::array<TempDir, 2> dirs;
  static std::array<std::optional<GroundTruth>, 2> truths;
  const auto index = static_cast<std::size_t>(linking);
  if (!truths.at(index)) {
    compile(dirs[index] / "symfs", linking);
    truths[index] = run_for_ground_truth(dirs[index]);
  }
  return *truths[index];
}

}  // namespace support
