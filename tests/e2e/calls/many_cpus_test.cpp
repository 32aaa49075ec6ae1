// Calls and triggers on several CPUs at once, and beside other outputs. From a pipe, runs come whole and
// overlap in time. From a stored file they come in strict order, which the rest has to agree with.
#include "tests/e2e/live/captures.hpp"
#include "tests/support/checked_run.hpp"

using namespace support;
using live_test::operator+;

namespace {

struct Demo {
  TempDir dir;
  std::string stream = dir / "stream";
  std::string stored = dir / "all.tpz";
  Command symfs{"--symfs", dir / "symfs"};

  explicit Demo(const std::string& kind = "--dense") {
    output_of(tracepipe_demo(
        Command{kind, "--size", "0.3", "--processes", "7", "--fragment", "12000", "-o", stream} + symfs));
    output_of(tracepipe(Command{stream, "-o", stored} + symfs));
  }

  [[nodiscard]] std::string ask(const Command& arguments) const {
    return output_of(tracepipe(arguments + symfs));
  }
};

Strings sorted_lines(const std::string& text) {
  Strings lines = lines_of(text);
  std::ranges::sort(lines);
  return lines;
}

const Command kFewWindows{"--holdoff", "100us", "--before", "7us", "--after", "2us"};

}  // namespace

TEST_CASE("calls are the same whether or not runs are cut at their marks") {
  const Demo demo(GENERATE("--dense", "--sparse", "--cycle-counts"));
  const Command all{"calls", "*", "--format", "csv"};
  const Strings expected = lines_of(demo.ask(all + Command{demo.stored}));
  REQUIRE(expected.size() > 10'000);
  CHECK(first_difference(lines_of(demo.ask(all + Command{demo.stream})), expected) == "");
}

TEST_CASE("windows are the same whether or not runs are cut, and their samples are in order") {
  const Demo demo(GENERATE("--dense", "--cycle-counts"));
  const Command rows =
      Command{"--trigger", GENERATE("bloom_sift", "bloom_sift>1us"), "--itrace=bg", "-o", "csv:-",
              "-F",        "time,cpu,tid,ip,addr,callchain"} +
      kFewWindows;
  const std::string got = demo.ask(rows + Command{demo.stream});
  const Csv table(got);
  REQUIRE(table.rows.size() > 1000);
  CHECK(std::ranges::is_sorted(table.numbers("time")));
  CHECK(first_difference(sorted_lines(got), sorted_lines(demo.ask(rows + Command{demo.stored}))) == "");
}

TEST_CASE("a history has all the trace, whatever the triggers keep") {
  const Demo demo;
  const std::string ring = demo.dir / "ring";
  std::ignore = demo.ask(
      Command{demo.stream, "--trigger", "bloom_sift", "-o", "ring:" + ring, "--history", "8M"} + kFewWindows);
  const Command table{"report", "--sort", "symbol", "--format", "csv"};
  const std::string all = demo.ask(table + Command{demo.stored});
  CHECK(demo.ask(table + Command{ring + "/history"}) == all);

  const std::string windows = demo.ask({"calls", ring});
  CHECK(contains(windows, "only the trace around triggers"));
  CHECK(!contains(demo.ask({"calls", demo.stored}), "triggers"));
}

TEST_CASE("the live views see all the trace, and the metrics count the triggers") {
  SKIP_WITHOUT_TOOL("curl");
  const TempDir dir;
  const synth::Buffer recording = live_test::demo_recording(dir, "etm");
  const std::string all = live_test::samples_in(dir, recording);
  live_test::Listener listener(
      dir, Command{"--trigger", "bloom_sift", "--max-triggers", "3", "--window", "0"} + kFewWindows);
  listener.child.feed(recording);
  CHECK(eventually([&] { return listener.metric("triggers_total{cause=\"call\"}") == "3"; }));
  CHECK(listener.metric("triggers_total{cause=\"fault\"}") == "0");
  CHECK(listener.child.finish().status == 0);

  const Command top{"top", "--symfs", dir / "symfs"};
  const auto rows_of = [&](const Command& command) {
    Strings lines = lines_of(output_of(tracepipe(command), recording));
    std::erase_if(lines, [](const std::string& line) { return !contains(line, "kvserver"); });
    // The last table is that of the whole capture.
    REQUIRE(lines.size() >= 10);
    return Strings(lines.end() - 10, lines.end());
  };
  const Strings expected = rows_of(top);
  CHECK(rows_of(top + Command{"--trigger", "bloom_sift", "-o", dir / "top.tpz"} + kFewWindows) == expected);
  CHECK(lines_of(output_of(tracepipe({"script", dir / "top.tpz", "-F", "ip"}))).size() < number_of(all) / 2);
}

// Written by: tracepipe-demo --size 0.05 --cpus 2 --symfs demo |
//             tracepipe --symfs demo --trigger 'batch_watch>90us' --before 10us --after 0 -o triggered.tpz
// The expected values are those of the same recording without a trigger.
TEST_CASE("a file that a release wrote keeps its triggers and the stacks of its windows") {
  const std::string file = in_source("tests/e2e/calls/triggered.tpz");
  CHECK(contains(output_of(tracepipe({"info", file})),
                 "1000.000239442 slow call of batch_watch, 98.6 us (kvserver 1000/1000); kept "
                 "1000.000229442,1000.000338002"));
  CHECK(lines_of(output_of(tracepipe({file, "--itrace=bg", "-o", "csv:-", "-F", "callchain"}))).at(2) ==
        "0xaaaa91013af8 0xaaaa9100af44 0xaaaa91004f14 0xaaaa91003e1c 0xaaaa91001b58 0xaaaa91001018");
  CHECK(
      Csv(output_of(tracepipe({"calls", "batch_watch", file, "--format", "csv"}))).numbers("instructions") ==
      std::vector<std::uint64_t>{57'185});
}
