// Runs the commands of the guides as they stand in the Markdown. docs/testing.md gives the rules.
#include <filesystem>
#include <map>

#include "tests/e2e/fleet/servers.hpp"
#include "tests/e2e/record/fake_machine.hpp"
#include "tests/support/checked_run.hpp"

namespace {

using namespace support;
namespace fs = std::filesystem;

struct Example {
  std::string script;
  Strings shown;
  bool on_demo = false;  // Else it is for the reader's own machine.
};

std::vector<Example> examples_in(const std::string& markdown) {
  std::vector<Example> examples;
  std::string fence;
  for (const std::string& line : lines_of(markdown)) {
    if (line.starts_with("```")) {
      fence = line;
      if (fence == "```sh") examples.emplace_back();
    } else if (fence == "```console" && line.starts_with("$ ")) {
      examples.push_back({.script = line.substr(2) + "\n", .on_demo = true});
    } else if (fence == "```sh" ||
               (fence == "```console" && examples.at(examples.size() - 1).script.ends_with("\\\n"))) {
      examples.back().script += line + "\n";
    } else if (fence == "```console") {
      examples.back().shown.push_back(line);
    }
  }
  return examples;
}

// Word for word, where `...` stands for any one word.
bool shows(const Strings& shown, std::string line) {
  // Capstone 4 has another name for one instruction.
  if (const std::size_t at = line.find("movz "); at != std::string::npos) line.erase(at + 3, 1);
  return std::ranges::equal(shown, words_of(line), [](const std::string& want, const std::string& got) {
    return want == "..." || want == got;
  });
}

// The shown lines follow each other in the output, but for blank lines and where a line of `...` stands.
// Gives the first one that does not.
std::string first_line_missing(const Strings& shown, const std::string& output) {
  Strings lines = lines_of(output);
  std::erase_if(lines, [](const std::string& line) { return words_of(line).empty(); });
  auto at = lines.begin();
  bool may_skip = true;
  for (const std::string& line : shown) {
    const Strings words = words_of(line);
    if (words.empty()) continue;
    if (words == Strings{"..."}) {
      may_skip = true;
      continue;
    }
    while (may_skip && at != lines.end() && !shows(words, *at)) ++at;
    if (at == lines.end() || !shows(words, *at++)) return line;
    may_skip = false;
  }
  return {};
}

// The demo's folder, and an Arm machine of which only the recordings are real.
class Stage {
 public:
  Stage() {
    machine_.add_etm();
    machine_.add_spe();
    machine_.add_brbe();
    machine_.device("cs_etm/events/autofdo", "configid=0x1");
    add_program("tracepipe", shell_words(support::tracepipe()) + " \"$@\"");
    add_program("tracepipe-demo", shell_words(tracepipe_demo()) + " \"$@\"");
    add_program("perf", shell_words({in_source("tests/e2e/guides/stand-in-perf.sh")}) + " \"$@\"");
    output_of({in_source("scripts/demo.sh"), demo()}, {}, launch_in(machine_.dir.path()));
  }

  [[nodiscard]] std::string demo() const { return machine_.dir / "demo"; }

  [[nodiscard]] Launch launch_in(const std::string& folder) const {
    Launch launch{.folder = folder, .environment = machine_.environment()};
    launch.environment.insert(launch.environment.end(), {"PATH=" + machine_.dir / "bin" +
                                                             ":/usr/lib/llvm-19/bin:" + std::getenv("PATH"),
                                                         "DEMO=" + demo(), "TZ=UTC"});
    return launch;
  }

 private:
  void add_program(const std::string& name, const std::string& command) const {
    fs::permissions(machine_.dir.write("bin/" + name, "#!/bin/sh\nexec " + command + "\n"),
                    fs::perms::owner_all);
  }

  FakeMachine machine_;
};

const Stage& stage() {
  static const Stage instance;
  return instance;
}

void follow(const std::vector<Example>& examples, const std::string& first_line = "") {
  constexpr int kNoSuchCommand = 127;
  const TempDir own_machine;
  fs::copy(stage().demo(), own_machine.path(), fs::copy_options::recursive);
  for (const Example& example : examples) {
    const Result result = run_shell("set -e\n" + first_line + example.script, {},
                                    stage().launch_in(example.on_demo ? stage().demo() : own_machine.path()));
    SKIP_UNLESS(result.status != kNoSuchCommand || !contains(result.err, "command not found"), result.err);
    INFO("$ " << example.script << result.out << result.err);
    CHECK(result.status == 0);
    CHECK(first_line_missing(example.shown, result.out + result.err) == "");
    if (example.on_demo) CHECK_FALSE(contains(result.err, "tracepipe: warning"));
  }
}

std::string in_demo(const Command& arguments) {
  return output_of(support::tracepipe(arguments), {}, stage().launch_in(stage().demo()));
}

Csv table_of(Command arguments) {
  arguments.insert(arguments.end(), {"--format", "csv"});
  return Csv(in_demo(arguments));
}

// As tracepipe names that line of the shop's source.
std::string line_with(const std::string& code) {
  const Strings lines = lines_of(read_file(in_source("tests/demo/shop/shop.c")));
  const auto found =
      std::ranges::find_if(lines, [&](const std::string& line) { return contains(line, code); });
  return "./shop.c:" + std::to_string(found - lines.begin() + 1);
}

TEST_CASE("output that a page shows wrongly is found") {
  const std::string output = "head\n\n  1  one\n  2  two\n  3  three\n";
  CHECK(first_line_missing({"1 one", "", "2 ...", "3 three"}, output) == "");
  CHECK(first_line_missing({"head", "...", "3 three"}, output) == "");
  CHECK(first_line_missing({"1 one", "3 three"}, output) == "3 three");
  CHECK(first_line_missing({"2 two", "...", "1 one"}, output) == "1 one");
  CHECK(first_line_missing({"1 on"}, output) == "1 on");
}

TEST_CASE("each guide's commands work, and print what it shows") {
  for (const std::string& name : list_folder(in_source("docs/guides"))) {
    if (name == "fleet.md") continue;
    DYNAMIC_SECTION(name) {
      const std::vector<Example> examples = examples_in(read_file(in_source("docs/guides/" + name)));
      REQUIRE(std::ranges::any_of(examples, [](const Example& one) { return !one.shown.empty(); }));
      follow(examples);
    }
  }
}

TEST_CASE("the fleet guide's commands work, and print what it shows") {
  SKIP_WITHOUT_CLICKHOUSE();
  follow(examples_in(read_file(in_source("docs/guides/fleet.md"))),
         "DB=" + fleet_test::debian_server().url("profiles") + "\n");
}

TEST_CASE("the output on the other pages is the demo's") {
  Strings pages{"README.md"};
  for (const std::string& name : list_folder(in_source("docs"))) {
    if (name.ends_with(".md")) pages.push_back("docs/" + name);
  }
  for (const std::string& page : pages) {
    INFO(page);
    std::vector<Example> examples = examples_in(read_file(in_source(page)));
    std::erase_if(examples, [](const Example& one) { return !one.on_demo; });
    if (!examples.empty()) follow(examples);
  }
}

// The pages' numbers are our own output. These cases take theirs from shop.c and story.cpp.
TEST_CASE("the slow calls are those that fill a thread's log") {
  constexpr std::uint64_t kLogEntries = 1500;
  const Csv calls = table_of({"calls", "handle_request", "etm.tpz"});
  const Strings threads = calls.column("tid");
  const std::vector<std::uint64_t> durations = calls.numbers("duration");
  std::map<std::string, std::uint64_t> requests;
  std::vector<std::size_t> slow;
  std::vector<std::size_t> filling;
  for (std::size_t row = 0; row < threads.size(); ++row) {
    if (++requests[threads[row]] % kLogEntries == 0) filling.push_back(row);
    if (durations[row] > 1'000'000) slow.push_back(row);
  }
  CHECK(filling.size() == 10'000 / kLogEntries);
  CHECK(slow == filling);
}

TEST_CASE("the misses, the shared line and the crash are found where they were planted") {
  const Csv misses = table_of({"report", "spe.tpz", "--sort", "llc_misses,srcline,data_sym"});
  CHECK(misses.column("srcline").at(0) == line_with("customers[slot].points"));
  CHECK(misses.column("data_sym").at(0) == "customers");

  const Csv shared = table_of({"c2c", "spe.tpz"});
  CHECK(shared.column("sharing") == Strings{"false_sharing"});
  CHECK(shared.column("members") == Strings{"stats[0].requests stats[1].requests"});

  CHECK(in_demo({"-i", "etm.tpz", "--trigger", "fault", "--before", "0", "--after", "0", "-F", "srcline",
                 "-o", "csv:-"})
            .ends_with(line_with("coupon->percent") + "\n"));
}

TEST_CASE("the incident is found in the minutes and the container that were flooded") {
  const Csv minutes = table_of({"report", "night/history", "--sort", "time", "--time-quantum", "1m"});
  const std::vector<std::uint64_t> samples = minutes.numbers("samples");
  REQUIRE(samples.size() == 90);
  for (std::size_t minute = 0; minute < samples.size(); ++minute) {
    CAPTURE(minute);
    CHECK((samples[minute] > 3 * samples[0]) == (minute >= 72 && minute < 77));
  }
  const Csv changes =
      table_of({"diff", "night/history", "--time", "2026-03-02T03:12+5m", "--sort", "container,symbol"});
  CHECK(changes.column("container").at(0) == "storefront");
  CHECK(changes.column("symbol").at(0) == "search_catalog");
}

TEST_CASE("the demo's modelled CPU runs what qemu runs") {
  SKIP_WITHOUT_TOOL("qemu-aarch64");
  const TempDir dir;
  const bool renamed = contains(run({"qemu-aarch64", "-h"}).out, "-one-insn-per-tb");
  const Csv traced = table_of({"report", "tests.tpz", "--sort", "symbol"});
  Launch launch = stage().launch_in(stage().demo());
  launch.stdin_path = stage().demo() + "/tests.in";
  output_of({"qemu-aarch64", renamed ? "-one-insn-per-tb" : "-singlestep", "-d", "exec,nochain", "-D",
             dir / "log", "shop"},
            {}, launch);

  // The log has a line for each instruction, which ends with its function.
  std::map<std::string, std::uint64_t> expected;
  for (const std::string& line : lines_of(dir.read("log"))) {
    if (line.starts_with("Trace")) ++expected[words_of(line).back()];
    if (line.starts_with("Stopped")) --expected[words_of(line).back()];
  }
  std::map<std::string, std::uint64_t> found;
  for (std::size_t row = 0; row < traced.rows.size(); ++row)
    found[traced.column("symbol")[row]] = traced.numbers("instructions")[row];
  CHECK(expected.size() == 10);
  for (const char* untested : {"refund_order", "save_log", "checksum_log"})
    CHECK_FALSE(expected.contains(untested));
  CHECK(found == expected);
}

}  // namespace
