// annotate, insn and lcov against what ran under qemu-user, and against binutils.
#include <map>
#include <set>

#include "tests/support/checked_run.hpp"
#include "tests/support/ground_truth.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

using namespace support;

namespace {

// The program as binutils sees it, by the linker's addresses, with what qemu-user ran.
struct Reference {
  struct Instruction {
    std::string function;
    std::string mnemonic;
    std::string line;  // Empty if it has none.
    std::uint64_t count = 0;
    std::uint64_t taken = 0;

    [[nodiscard]] bool conditional() const {
      return mnemonic.starts_with("b.") || mnemonic.starts_with("cb") || mnemonic.starts_with("tb");
    }
  };

  const GroundTruth& truth;
  std::uint64_t bias;
  std::map<std::uint64_t, Instruction> code;

  explicit Reference(Linking linking)
      : truth(ground_truth(linking)), bias(linking == Linking::pie ? truth.mappings[0].start : 0) {
    const std::string program = truth.symfs + GroundTruth::kProgram;
    std::string function;
    for (const std::string& line :
         lines_of(output_of({"aarch64-linux-gnu-objdump", "-dz", "--no-show-raw-insn", program}))) {
      const Strings words = words_of(line);
      if (line.ends_with(">:")) {
        function = words[1].substr(1, words[1].size() - 3);
      } else if (line.starts_with(' ') && words.size() > 1) {
        code[std::stoull(words[0], nullptr, 16)] = {.function = function, .mnemonic = words[1]};
      }
    }
    Command addr2line{"aarch64-linux-gnu-addr2line", "-e", program};
    for (const auto& entry : code) addr2line.push_back(hex(entry.first));
    auto instruction = code.begin();
    for (const std::string& line : lines_of(output_of(addr2line)))
      (instruction++)->second.line = line.starts_with('/') && !line.ends_with('?') ? words_of(line)[0] : "";
    for (const std::uint64_t address : truth.addresses()) {
      if (code.contains(address - bias)) ++code[address - bias].count;
    }
    for (const synth::Branch& branch : truth.branches()) {
      if (branch.taken && code.contains(branch.from - bias)) ++code[branch.from - bias].taken;
    }
  }

  [[nodiscard]] Result run(Command arguments, synth::View input) const {
    arguments.insert(arguments.end(), {"-q", "--symfs", truth.symfs});
    return run_tracepipe(arguments, input);
  }
  [[nodiscard]] std::string output(const Command& arguments) const {
    const Result result = run(arguments, truth.stream().pipe());
    INFO(result.err);
    REQUIRE(result.status == 0);
    return result.out;
  }
};

// The fields of each record of one kind, after the file that it is about.
std::vector<Strings> records_of(const std::string& tracefile, const std::string& kind) {
  std::vector<Strings> records;
  std::string file;
  for (const std::string& line : lines_of(tracefile)) {
    if (line.starts_with("SF:")) file = line.substr(3);
    if (line.starts_with(kind + ":"))
      records.push_back(split(file + "," + line.substr(kind.size() + 1), ','));
  }
  return records;
}

}  // namespace

TEST_CASE("annotate gives each instruction its count, its line and how often it was taken", "[annotate]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Reference reference(GENERATE(Linking::pie, Linking::fixed_address));
  const Csv table(reference.output({"annotate", "*", "--dso", "truth", "--format", "csv"}));
  const auto addresses = table.numbers("address");
  const auto ips = table.numbers("ip");
  const auto counts = table.numbers("count");
  const auto taken = table.numbers("taken");
  const Strings lines = table.column("srcline");
  std::size_t never_ran = 0;
  std::set<std::uint64_t> listed;
  for (std::size_t row = 0; row < addresses.size(); ++row) {
    CAPTURE(table.rows[row]);
    const Reference::Instruction& expected = reference.code.at(addresses[row]);
    CHECK(ips[row] == addresses[row] + reference.bias);
    CHECK(counts[row] == expected.count);
    CHECK(taken[row] == expected.taken);
    CHECK(lines[row] == expected.line.substr(expected.line.rfind('/') + 1));
    never_ran += expected.count == 0 ? 1 : 0;
    listed.insert(addresses[row]);
  }
  CHECK(never_ran != 0);
  for (const auto& [address, instruction] : reference.code) {
    if (instruction.count != 0 && !instruction.line.empty()) CHECK(listed.contains(address));
  }
}

TEST_CASE("annotate and lcov say the same of a pipe, a file and a ring", "[annotate]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Reference reference(Linking::pie);
  const TempDir dir;
  std::ignore = reference.output({"-o", dir / "run.tpz", "-o", "ring:" + dir / "ring"});
  for (Command command : {Command{"annotate", "main", "--format", "csv"}, Command{"-o", "lcov:-"}}) {
    const std::string direct = reference.output(command);
    command.insert(command.end(), {"-i", ""});
    for (const char* name : {"run.tpz", "ring"}) {
      command.back() = dir / name;
      CHECK(reference.run(command, {}).out == direct);
    }
  }

  const Result blind = run_tracepipe({"annotate", "main", dir / "run.tpz", "--format", "csv"});
  CHECK(contains(blind.err, "only counts"));
  auto counts = Csv(reference.output({"annotate", "main", "--format", "csv"})).numbers("count");
  std::erase(counts, 0);
  CHECK(Csv(blind.out).numbers("count") == counts);
}

TEST_CASE("annotate shows source, names near misses, and has no colour in a pipe", "[annotate]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Reference reference(Linking::pie);
  const std::string text = reference.output({"annotate", "main"});
  CHECK(contains(text, "int main("));
  CHECK(!contains(text, "\x1b"));

  const TempDir dir;
  std::string source;
  for (int line = 0; line < 400; ++line) source += "\tmoved\x1b[2J\r\n";
  dir.write("programs/main.c", source);
  CHECK(contains(reference.output({"annotate", "main", "--source-dir", dir.path()}), "  moved\\x1b[2J\n"));

  const Result slip = reference.run({"annotate", "maim"}, reference.truth.stream().pipe());
  CHECK(slip.status == 2);
  CHECK(contains(slip.err, "did you mean main"));
}

TEST_CASE("annotate puts SPE's misses and latency on their instruction", "[annotate]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Reference reference(Linking::fixed_address);
  const auto main =
      std::ranges::find(reference.code, "main", [](const auto& at) { return at.second.function; });
  using namespace synth;
  const auto load = [&](std::uint16_t latency, std::uint64_t events) {
    return SpeRecord{.pc = main->first + 8,
                     .context = 100,
                     .operation = spe_op::kLoad,
                     .events = spe_event::kL1dAccess | events,
                     .total_latency = latency,
                     .timestamp = 50};
  };
  PerfStream stream = spe_stream();
  stream.exec({.time = 1}, "truth").mmap({.time = 2}, reference.truth.mappings[0]);
  stream.fragment({.time = 99}, spe_bytes({load(10, 0), load(20, 0), load(90, spe_event::kL1dMiss)}));
  const Csv table(reference.run({"annotate", "main", "--format", "csv"}, stream.pipe()).out);
  REQUIRE(table.rows.size() > 3);
  CHECK(table.numbers("count")[1] == 0);
  CHECK(table.numbers("count")[2] == 3);
  CHECK(table.numbers("l1d_misses")[2] == 1);
  CHECK(std::stod(table.column("mean_latency")[2]) == 40);

  const Result coverage = reference.run({"-o", "lcov:-"}, stream.pipe());
  CHECK(coverage.status != 0);
  CHECK(contains(coverage.err, "only ETM gives"));
}

TEST_CASE("insn is the instruction that objdump sees", "[annotate]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Reference reference(Linking::fixed_address);
  const Csv rows(reference.output({"--itrace=i1i", "--dso", "truth", "-o", "csv:-", "-F", "ip,insn"}));
  // The two spell aliases in their own ways.
  const std::set<std::string> plain{"ldr", "str", "ldp",  "stp", "bl", "blr",
                                    "b",   "ret", "adrp", "cbz", "cmp"};
  std::set<std::string> compared;
  for (const Strings& row : rows.rows) {
    const std::string& mnemonic = reference.code.at(number_of(row[0])).mnemonic;
    if (plain.contains(mnemonic) && compared.insert(row[0]).second) CHECK(words_of(row[1]).at(0) == mnemonic);
  }
  CHECK(compared.size() > 50);
  CHECK(contains(reference.output({"script", "--dso", "truth", "-F", "+insn"}), " insn=ret\n"));
}

TEST_CASE("lcov has every line, function and branch, whether it ran or not", "[lcov]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Reference reference(GENERATE(Linking::pie, Linking::fixed_address));
  const std::string tracefile = reference.output({"-o", "lcov:-", "--binary", "truth"});

  std::map<std::pair<std::string, std::string>, std::uint64_t> most;  // By line and function.
  std::multiset<std::pair<std::string, std::string>> outcomes;
  for (const auto& [address, at] : reference.code) {
    if (at.line.empty()) continue;
    most[{at.line, at.function}] = std::max(most[{at.line, at.function}], at.count);
    if (!at.conditional()) continue;
    for (const std::uint64_t count : {at.taken, at.count - at.taken})
      outcomes.emplace(at.line, at.count == 0 ? "-" : std::to_string(count));
  }
  std::map<std::string, std::uint64_t> lines;
  for (const auto& [key, count] : most) lines[key.first] += count;

  std::map<std::string, std::uint64_t> got_lines;
  for (const Strings& record : records_of(tracefile, "DA"))
    got_lines[record[0] + ":" + record[1]] = number_of(record[2]);
  CHECK(got_lines == lines);
  std::multiset<std::pair<std::string, std::string>> got_outcomes;
  for (const Strings& record : records_of(tracefile, "BRDA"))
    got_outcomes.emplace(record[0] + ":" + record[1], record[4]);
  CHECK(got_outcomes == outcomes);

  // A function is entered by a call, or by a jump from another.
  std::map<std::string, std::uint64_t> entries;
  for (const synth::Branch& branch : reference.truth.branches()) {
    const auto to = reference.code.find(branch.to - reference.bias);
    const auto from = reference.code.find(branch.from - reference.bias);
    if (to == reference.code.end() || to == reference.code.begin() ||
        std::prev(to)->second.function == to->second.function) {
      continue;
    }
    if (from == reference.code.end() || from->second.function != to->second.function ||
        from->second.mnemonic.starts_with("bl")) {
      ++entries[to->second.function];
    }
  }
  const std::vector<Strings> functions = records_of(tracefile, "FNDA");
  CHECK(functions.size() > 5);
  for (const Strings& record : functions) {
    CAPTURE(record);
    CHECK(number_of(record[1]) == entries[record[2]]);
  }
}

TEST_CASE("lcov adds up its inputs, doubts a trace with gaps, and suits genhtml", "[lcov]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const Reference reference(Linking::pie);
  const TempDir dir;
  const std::string whole = dir.write("whole.perf", reference.truth.stream().pipe());
  const std::string lossy =
      dir.write("lossy.perf", reference.truth.stream().lost({.time = 1U << 30U}, 5).round().pipe());
  const Result once = reference.run({"-i", whole, "-o", "lcov:-"}, {});
  const Result twice = reference.run({"-i", whole, "-i", lossy, "-o", "lcov:" + dir / "all.info"}, {});
  CHECK(!contains(once.err, "not certain"));
  CHECK(contains(once.err, "no line table was found for"));
  CHECK(contains(twice.err, "\"never ran\" is not certain"));
  const std::string windows = dir / "windows.tpz";
  REQUIRE(reference.run({"-i", whole, "--trigger", "main", "-o", windows}, {}).status == 0);
  CHECK(contains(reference.run({"-i", windows, "-o", "lcov:-"}, {}).err, "around triggers was kept"));
  std::vector<Strings> doubled = records_of(once.out, "DA");
  for (Strings& record : doubled) record[2] = std::to_string(2 * number_of(record[2]));
  CHECK(records_of(dir.read("all.info"), "DA") == doubled);

  SKIP_WITHOUT_TOOL("genhtml");
  const bool checks_consistency = !contains(output_of({"genhtml", "--version"}), "version 1.");
  Command genhtml{"genhtml", "--branch-coverage", "-o", dir / "html", dir / "all.info"};
  if (checks_consistency) genhtml.insert(genhtml.end(), {"--ignore-errors", "inconsistent"});
  CHECK(contains(output_of(genhtml), "of " + std::to_string(doubled.size()) + " lines"));
}

TEST_CASE("annotate matches the corpus's counts", "[annotate][corpus]") {
  SKIP_WITHOUT_CORPUS();
  const std::string corpus = *corpus_path();
  const auto counts_in = [](const Csv& table) {
    std::set<std::tuple<std::string, std::string, std::string>> counts;
    const Strings ips = table.column("ip");
    const Strings lines = table.column("srcline");
    const Strings numbers = table.column("count");
    for (std::size_t row = 0; row < ips.size(); ++row) {
      if (numbers[row] != "0") counts.emplace(ips[row], lines[row], numbers[row]);
    }
    return counts;
  };
  CHECK(counts_in(Csv(output_of(tracepipe({"annotate", "*", corpus + "/ete-service/input.perf", "--symfs",
                                           corpus + "/root", "--format", "csv"})))) ==
        counts_in(Csv(read_file(corpus + "/ete-service/counts.csv"))));
}
