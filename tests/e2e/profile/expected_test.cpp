#include "tests/e2e/profile/expected.hpp"

#include <set>

#include "tests/support/checked_run.hpp"
#include "tests/support/skip.hpp"
#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

using namespace support;
using synth::Transfer;

namespace profile_test {
namespace {

const std::set<std::string> kFunctions{"main",         "descend",     "fibonacci",
                                       "add",          "larger",      "compare",
                                       "tail_callee",  "tail_caller", "indirect_tail_caller",
                                       "collatz",      "thrower",     "catcher",
                                       "system_calls", "print_code",  "library_gcd",
                                       "library_fold"};

std::uint64_t base_of(const std::string& file) {
  for (const std::string& line : lines_of(output_of({"aarch64-linux-gnu-readelf", "-lW", file}))) {
    if (contains(line, " LOAD ")) return number_of(words_of(line).at(2));
  }
  return 0;
}

void read_functions(Expected& expected, const synth::Mmap& mapping) {
  const std::string file = expected.truth.symfs + mapping.path;
  const std::uint64_t bias = mapping.start - mapping.offset - base_of(file);
  for (const std::string& line :
       lines_of(output_of({"aarch64-linux-gnu-nm", "-S", "--defined-only", file}))) {
    const Strings words = words_of(line);
    if (words.size() != 4 || !kFunctions.contains(words[3])) continue;
    const std::uint64_t start = bias + number_of("0x" + words[0]);
    expected.functions[words[3]] = {start, start + number_of("0x" + words[1])};
  }
}

void walk(Expected& expected) {
  const std::vector<GroundTruth::Instruction>& executed = expected.truth.executed;
  const synth::Mmap& code = expected.truth.mappings.front();
  const auto in_program = [&](std::uint64_t address) {
    return address - code.start < code.length ? address - expected.bias : 0;
  };
  std::vector<std::uint64_t> call_sites;
  std::uint64_t range_start = executed.front().address;
  for (std::size_t index = 0; index + 1 < executed.size(); ++index) {
    const std::uint64_t address = executed[index].address;
    const std::uint64_t next = executed[index + 1].address;
    const std::string function = expected.function_at(address);
    if (in_program(address) != 0) ++expected.executions[in_program(address)];
    if (!function.empty()) {
      ++expected.instructions[function];
      Strings frames;
      for (const std::uint64_t site : call_sites) frames.push_back(expected.function_at(site));
      frames.push_back(function);
      ++expected.stacks[expected.stack_key(frames)];
    }

    const std::optional<Transfer> kind = executed[index].transfer();
    if (!kind || kind == Transfer::barrier || (kind == Transfer::conditional && next == address + 4))
      continue;
    ++expected.taken;
    if (!function.empty()) ++expected.branches[function];
    if (in_program(address) != 0) ++expected.ranges[{in_program(range_start), in_program(address)}];
    if (in_program(address) + in_program(next) != 0)
      ++expected.edges[{in_program(address), in_program(next)}];
    range_start = next;

    const std::string target = expected.function_at(next);
    const bool call = kind == Transfer::call || kind == Transfer::indirect_call;
    const bool at_start = !target.empty() && expected.functions[target].first == next;
    if (at_start && (call || target != function)) ++expected.calls[target];
    if (call) {
      call_sites.push_back(address);
    } else if (!call_sites.empty() && next == call_sites.back() + 4 && kind == Transfer::function_return) {
      call_sites.pop_back();
    } else if (target == "catcher" && function.empty() && !at_start) {  // The longjmp.
      while (expected.function_at(call_sites.back()) != "catcher") call_sites.pop_back();
      call_sites.pop_back();
    }
  }
}

Expected make(Linking linking) {
  Expected made{.truth = ground_truth(linking),
                .program = ground_truth(linking).symfs + GroundTruth::kProgram};
  made.base = base_of(made.program);
  made.bias = made.truth.mappings.front().start - made.truth.mappings.front().offset - made.base;
  for (const synth::Mmap& mapping : made.truth.mappings) {
    if (contains(mapping.path, "truth")) read_functions(made, mapping);
  }
  walk(made);
  return made;
}

void start_program(const GroundTruth& truth, synth::PerfStream& stream) {
  stream.exec({.pid = GroundTruth::kPid, .time = 1}, "truth");
  for (const synth::Mmap& mapping : truth.mappings)
    stream.mmap({.pid = GroundTruth::kPid, .time = 2}, mapping);
}

}  // namespace

std::string Expected::function_at(std::uint64_t address) const {
  for (const auto& [name, extent] : functions) {
    if (address >= extent.first && address < extent.second) return name;
  }
  return "";
}

std::string Expected::stack_key(const Strings& frames) const {
  std::string key;
  for (const std::string& frame : frames) {
    if (functions.contains(frame)) key += (key.empty() ? "" : ";") + frame;
  }
  return functions.contains(frames.back()) ? key : "";
}

std::string Expected::run(Command arguments) const {
  arguments.insert(arguments.end(), {"--symfs", truth.symfs});
  return output_of(support::tracepipe(arguments), truth.stream().pipe());
}

synth::Buffer Expected::branch_stacks() const {
  constexpr std::array<unsigned, 6> kTypes{2, 1, 4, 3, 5, 6};  // By Transfer.
  constexpr std::uint64_t kUserAndAny = 0b1001;
  synth::PerfStream stream =
      synth::sample_stream({{.sample_type = synth::field::kUsual | synth::field::kBranchStack,
                             .branch_sample_type = kUserAndAny}});
  start_program(truth, stream);
  std::vector<synth::BranchRecord> stack;
  std::uint64_t time = 10;
  for (const synth::Branch& branch : truth.branches()) {
    if (!branch.taken) continue;
    stack.insert(
        stack.begin(),
        {.from = branch.from, .to = branch.to, .type = kTypes.at(static_cast<std::size_t>(branch.kind))});
    if (stack.size() < 32) continue;
    stream.sample({.pid = GroundTruth::kPid, .time = ++time}, {.ip = branch.to, .branches = stack});
    stack.resize(1);
    stack[0].from = 0;
  }
  return stream.round().pipe();
}

synth::Buffer Expected::spe_branches() const {
  synth::PerfStream stream = synth::spe_stream();
  start_program(truth, stream);
  synth::Buffer records;
  std::uint64_t time = 10;
  for (const synth::Branch& branch : truth.branches()) {
    synth::append(records,
                  {.pc = branch.from,
                   .context = GroundTruth::kPid,
                   .operation = branch.kind == Transfer::conditional ? synth::spe_op::kConditional
                                                                     : synth::spe_op::kJump,
                   .events = synth::spe_event::kRetired | (branch.taken ? 0 : synth::spe_event::kNotTaken),
                   .total_latency = 3,
                   .target = branch.to,
                   .timestamp = ++time});
  }
  return stream.fragment({.pid = GroundTruth::kPid, .time = time + 1}, records).round().pipe();
}

const Expected& expected(Linking linking) {
  static std::map<Linking, Expected> made;
  if (!made.contains(linking)) made.emplace(linking, make(linking));
  return made.at(linking);
}

TEST_CASE("the expected counts agree with the program's source", "[profile]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Expected& ran = expected(GENERATE(Linking::pie, Linking::fixed_address));
  CHECK(ran.instructions.size() == kFunctions.size());
  CHECK(ran.calls.at("fibonacci") == 465);
  CHECK(ran.calls.at("tail_callee") == 2);
  CHECK(ran.calls.at("library_gcd") == 47);
  CHECK(ran.stacks.contains("main;library_fold;larger"));
  CHECK(ran.stacks.contains("main;system_calls"));
}

}  // namespace profile_test
