// Stacks against what ran under qemu-user, and rows against what perf makes of the same samples.
#include <map>

#include "tests/support/checked_run.hpp"
#include "tests/support/ground_truth.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/a64.hpp"
#include "tests/synth/elf_image.hpp"
#include "tests/synth/recordings.hpp"

using namespace support;

namespace {

void check_same(const Strings& got, const Strings& expected) {
  REQUIRE_FALSE(expected.empty());
  CHECK(first_difference(got, expected) == "");
}

Strings with_single_spaces(const std::string& text) {
  Strings lines;
  for (const std::string& line : lines_of(text)) {
    std::string& joined = lines.emplace_back();
    for (const std::string& word : words_of(line)) joined += word + " ";
  }
  return lines;
}

// The call chain of every Nth instruction, by the opcodes that ran. Only longjmp has BR X30.
Strings true_chains(const GroundTruth& truth, std::size_t period) {
  constexpr std::uint32_t kBranchToLinkRegister = 0xD61F'03C0;
  Strings chains;
  std::vector<std::uint64_t> stack;
  std::map<std::uint64_t, std::size_t> depth_at_call;
  for (std::size_t index = 0; index < truth.executed.size(); ++index) {
    const GroundTruth::Instruction& instruction = truth.executed[index];
    if ((index + 1) % period == 0) {
      std::string& chain = chains.emplace_back(hex(instruction.address));
      for (std::size_t depth = stack.size(); depth-- > 0;) chain += " " + hex(stack[depth]);
    }
    const auto kind = instruction.transfer();
    if (kind == synth::Transfer::call || kind == synth::Transfer::indirect_call) {
      depth_at_call[instruction.address + 4] = stack.size();
      stack.push_back(instruction.address + 4);
    } else if (kind == synth::Transfer::function_return) {
      if (stack.back() != truth.executed[index + 1].address) FAIL("a return goes astray");
      stack.pop_back();
    } else if (instruction.opcode == kBranchToLinkRegister) {
      stack.resize(depth_at_call.at(truth.executed[index + 1].address));
    }
  }
  return chains;
}

struct Demo {
  explicit Demo(const std::string& kind) {
    output_of(tracepipe_demo({"--kind", kind, "--size", kind == "etm" ? "0.004" : "0.1", "--fragment", "1024",
                              "--symfs", dir.path(), "-o", dir / "input"}));
  }

  [[nodiscard]] std::string ours(Command arguments) const {
    arguments.insert(arguments.end(), {"-i", dir / "input", "--symfs", dir.path()});
    return output_of(tracepipe(arguments));
  }

  // Runs perf on an export in file or pipe form.
  [[nodiscard]] std::string perfs(const std::string& itrace, bool piped, Command arguments) const {
    const std::string stream =
        ours({"--itrace=" + itrace, "-o", piped ? "perf:-" : "perf:" + (dir / "export")});
    arguments.insert(arguments.begin(), "perf");
    arguments.insert(arguments.end(), {"-i", piped ? "-" : dir / "export", "--symfs", dir.path()});
    return output_of(arguments, synth::view_of(stream));
  }

  TempDir dir;
};

// The lines of `perf report -n`, as a name and its count.
std::map<std::string, std::uint64_t> counts_in(const std::string& report) {
  std::map<std::string, std::uint64_t> counts;
  for (const std::string& line : lines_of(report)) {
    const Strings words = words_of(line);
    if (words.size() >= 4 && words[0] != "#") counts[words[3]] += number_of(words[1]);
  }
  return counts;
}

std::map<std::string, std::uint64_t> tally(const Strings& names) {
  std::map<std::string, std::uint64_t> counts;
  for (const std::string& name : names) ++counts[name];
  return counts;
}

}  // namespace

TEST_CASE("call stacks are what ran, through tail calls, system calls and longjmp") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const GroundTruth& truth = ground_truth();
  const TempDir dir;
  const synth::Buffer input = truth.stream().pipe();
  const Command view{"--itrace=i5g1024", "--symfs", truth.symfs};
  const auto chains = [&](Command arguments, synth::View bytes) {
    arguments.insert(arguments.end(), {"-o", "csv:-", "-F", "callchain"});
    return Csv(output_of(tracepipe(arguments), bytes)).column("callchain");
  };
  const Strings expected = true_chains(truth, 5);
  check_same(chains(view, input), expected);

  output_of(tracepipe({view[0], view[1], view[2], "-o", dir / "samples.tpz"}), input);
  check_same(chains({"-i", dir / "samples.tpz"}, {}), expected);
  output_of(tracepipe({view[1], view[2], "-o", dir / "flow.tpz"}), input);
  check_same(chains({view[0], "-i", dir / "flow.tpz"}, {}), expected);

  output_of({"cp", "-r", truth.symfs, dir / "stripped"});
  output_of({"aarch64-linux-gnu-strip", dir / "stripped" + GroundTruth::kProgram});
  check_same(chains({view[0], view[1], dir / "stripped"}, input), expected);
}

TEST_CASE("branch stacks are the branches that ran since the last system call") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const GroundTruth& truth = ground_truth();
  Strings expected;
  Strings history;
  for (std::size_t index = 0; index < truth.executed.size(); ++index) {
    if ((index + 1) % 97 == 0) {
      std::string& stack = expected.emplace_back();
      for (std::size_t age = 1; age <= 16 && age <= history.size(); ++age)
        stack += history[history.size() - age];
    }
    const GroundTruth::Instruction& instruction = truth.executed[index];
    const auto kind = instruction.transfer();
    if (instruction.is_system_call()) history.clear();
    if (!kind || kind == synth::Transfer::barrier) continue;
    const std::uint64_t next = truth.executed.at(index + 1).address;
    if (kind != synth::Transfer::conditional || next != instruction.address + 4) {
      history.push_back(hex(instruction.address) + ">" + hex(next) + " ");
    }
  }

  const std::string view = GENERATE("--itrace=i97il16", "--itrace=i97il16g");
  const Command command = tracepipe({view, "--symfs", truth.symfs, "-o", "csv:-", "-F", "brstack"});
  Strings got;
  for (const std::string& stack : Csv(output_of(command, truth.stream().pipe())).column("brstack")) {
    got.emplace_back();
    for (const std::string& entry : words_of(stack))
      got.back() += split(entry, '/')[0] + ">" + split(entry, '/')[1] + " ";
  }
  check_same(got, expected);
}

TEST_CASE("--last gives the final branches that ran, up to the system call that exits") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const GroundTruth& truth = ground_truth();
  Strings expected;
  for (const synth::Branch& branch : truth.branches()) {
    if (branch.taken)
      expected.push_back(hex(branch.from).substr(2) + " => " + hex(branch.to).substr(2) + " ");
  }
  expected.push_back(hex(truth.executed.back().address).substr(2) + " => 0 ");
  expected.erase(expected.begin(), expected.end() - 10);
  const Command command = tracepipe({"script", "--last", "10", "-F", "ip,addr", "--symfs", truth.symfs});
  CHECK(with_single_spaces(output_of(command, truth.stream().pipe())) == expected);
}

TEST_CASE("--last shows who called through a bad pointer") {
  const std::uint64_t pointer = GENERATE(0U, 0x4141'4140U);
  synth::ElfImage image;
  const std::uint64_t start = image.function("careless", {synth::a64::kNop, synth::a64::kBlr});
  const TempDir dir;
  dir.write("app", image.bytes());
  synth::EtmTracer tracer;
  tracer.start(start, 100).timestamp(100);
  tracer.branch({.from = start + 4, .to = pointer, .kind = synth::Transfer::indirect_call});
  tracer.exception(synth::EtmException::instruction_fault, pointer).timestamp(200);
  synth::PerfStream stream = synth::etm_stream();
  stream.mmap({.time = 1}, image.mapping("/app"))
      .fragment({.time = 300}, tracer.take(), synth::aux_flag::kRaw);

  const Command command =
      tracepipe({"--last", "2", "--symfs", dir.path(), "-o", "csv:-", "-F", "flag_names,sym,ip,addr"});
  CHECK(Csv(output_of(command, stream.round().pipe())).rows ==
        std::vector<Strings>{{"call", "careless", hex(start + 4), hex(pointer)},
                             {"tr end  int", "", hex(pointer), "0x0"}});
}

TEST_CASE("perf script prints an export as tracepipe script prints the recording") {
  SKIP_WITHOUT_TOOL("perf");
  const auto [kind, itrace, fields] = GENERATE(table<std::string, std::string, std::string>({
      {"etm", "b", "comm,pid,tid,cpu,time,period,event,ip,sym,symoff,dso,addr"},
      {"etm", "i100i", "comm,tid,ip,sym"},
      {"spe", "M", "tid,cpu,time,event,ip,addr,weight,phys_addr"},
      {"brbe", "b", "comm,time,period,event,ip,sym,dso"},
  }));
  const bool piped = GENERATE(false, true);
  CAPTURE(kind, itrace, piped);
  const Demo demo(kind);
  check_same(with_single_spaces(demo.ours({"script", "--itrace=" + itrace, "-F", fields})),
             with_single_spaces(demo.perfs(itrace, piped, {"script", "-G", "-F", fields})));
}

TEST_CASE("perf reads the branch stacks and call chains of an export") {
  SKIP_WITHOUT_TOOL("perf");
  const std::string kind = GENERATE("etm", "brbe");
  const bool piped = GENERATE(false, true);
  CAPTURE(kind, piped);
  const Demo demo(kind);
  const std::string view = "i500l8g";
  // Releases of perf differ in how an entry ends.
  const auto edges = [](const std::string& text) {
    Strings found;
    for (const std::string& word : words_of(text)) {
      const Strings parts = split(word, '/');
      if (parts.size() >= 6) found.push_back(parts[0] + " " + parts[1] + " " + parts[2] + " " + parts[5]);
    }
    return found;
  };
  check_same(edges(demo.ours({"script", "--itrace=" + view, "-F", "brstacksym"})),
             edges(demo.perfs(view, piped, {"script", "-G", "-F", "brstacksym"})));

  const auto names = [](const std::string& text) {
    Strings found;
    for (const std::string& line : lines_of(text)) {
      if (words_of(line).size() == 2) found.push_back(words_of(line)[1]);
    }
    return found;
  };
  check_same(names(demo.ours({"script", "--itrace=" + view, "-F", "ip,sym,callchain"})),
             names(demo.perfs(view, piped, {"script", "--no-inline", "-F", "ip,sym"})));
}

TEST_CASE("perf report counts an export's samples by symbol, and by memory level") {
  SKIP_WITHOUT_TOOL("perf");
  const bool piped = GENERATE(false, true);
  CAPTURE(piped);
  const Demo demo("spe");
  const Csv rows(demo.ours({"--itrace=M", "-o", "csv:-", "-F", "sym,spe_source_name"}));
  CHECK(counts_in(demo.perfs("M", piped, {"report", "--stdio", "-n", "--sort", "sym"})) ==
        tally(rows.column("sym")));

  std::uint64_t from_memory = 0;
  for (const std::string& line :
       lines_of(demo.perfs("M", piped, {"report", "--stdio", "--mem-mode", "-n", "--sort", "mem"}))) {
    if (contains(line, "RAM hit")) from_memory += number_of(words_of(line).at(1));
  }
  CHECK(from_memory == tally(rows.column("spe_source_name")).at("dram"));
}

TEST_CASE("a period keeps every Nth SPE record once, also through a .tpz") {
  const Demo demo("spe");
  const Csv all(demo.ours({"-o", "csv:-", "-F", "cpu,time,ip"}));
  const auto every = [&](std::uint64_t period) {
    std::map<std::string, std::uint64_t> seen;
    Strings lines{"cpu,time,ip,period"};
    for (const Strings& row : all.rows) {
      if (++seen[row[0]] % period == 0)
        lines.push_back(row[0] + "," + row[1] + "," + row[2] + "," + std::to_string(period));
    }
    return lines;
  };
  const auto rows = [&](const std::string& input, Command arguments) {
    arguments.insert(arguments.end(), {"-i", demo.dir / input, "-o", "csv:-", "-F", "cpu,time,ip,period"});
    return lines_of(output_of(tracepipe(arguments)));
  };
  check_same(rows("input", {"--itrace=i5i", "-o", demo.dir / "thin.tpz"}), every(5));
  check_same(rows("thin.tpz", {}), every(5));
  check_same(rows("thin.tpz", {"--itrace=i2i"}), every(5));
  check_same(rows("thin.tpz", {"--itrace=o"}), every(5));
  check_same(rows("thin.tpz", {"--itrace=i10i"}), every(10));
}

TEST_CASE("an export that a filter empties says so and fails") {
  const Demo demo("spe");
  const std::string format = GENERATE("perf:", "perfetto:");
  const Result result =
      run_tracepipe({"-i", demo.dir / "input", "--comm", "nobody", "-o", format + (demo.dir / "out")});
  CHECK(result.status == 1);
  CHECK(contains(result.err, "0 samples after the filters"));
}
