// `calls` and `script --call-trace` against what ran under qemu-user.
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "tests/e2e/calls/traced_calls.hpp"
#include "tests/synth/recordings.hpp"

using namespace support;
using namespace calls_test;

namespace {

// Timestamps are some 100 ns apart.
constexpr std::uint64_t kTolerance = 200;

bool is_near(std::uint64_t one, std::uint64_t other) {
  return std::max(one, other) - std::min(one, other) <= kTolerance;
}

Csv table_of(Command arguments, const Recorded& recorded) {
  arguments.insert(arguments.begin(), {"calls", "--format", "csv"});
  return Csv(output_of(traced_calls().command(arguments), recorded.stream));
}

std::string described(const std::string& function, std::uint64_t instructions) {
  return function + ' ' + std::to_string(instructions);
}

// The rows of the functions whose calls are known.
void check_every_call(const Csv& rows, const Recorded& recorded) {
  const TracedCalls& traced = traced_calls();
  std::set<std::string> known;
  Strings expected;
  for (const Call& call : traced.calls) {
    known.insert(call.function);
    expected.push_back(described(call.function, call.end - call.first));
  }
  const Strings functions = rows.column("symbol");
  const auto instructions = rows.numbers("instructions");
  std::vector<std::size_t> places;
  Strings got;
  for (std::size_t row = 0; row < functions.size(); ++row) {
    if (!known.contains(functions[row])) continue;
    places.push_back(row);
    got.push_back(described(functions[row], instructions[row]));
  }
  const std::string difference = first_difference(got, expected);
  INFO(difference);
  REQUIRE(difference.empty());

  const auto times = rows.numbers("time");
  const auto durations = rows.numbers("duration");
  const auto on_cpu = rows.numbers("on_cpu");
  CHECK(std::ranges::is_sorted(times));
  for (std::size_t index = 0; index < places.size(); ++index) {
    const Call& call = traced.calls[index];
    const std::size_t row = places[index];
    if (is_near(times[row], recorded.start_of(call)) && is_near(durations[row], recorded.duration_of(call)) &&
        is_near(on_cpu[row], recorded.on_cpu_in(call)))
      continue;
    FAIL(call.function << " at " << recorded.start_of(call) << " took " << recorded.duration_of(call) << ", "
                       << recorded.on_cpu_in(call) << "; the row has " << times[row] << ", " << durations[row]
                       << ", " << on_cpu[row]);
  }
}

}  // namespace

TEST_CASE("every call has its instructions and its time, however it ends and wherever it is interrupted") {
  SKIP_UNLESS(has_tools(), kTools);
  const TracedCalls& traced = traced_calls();
  REQUIRE(traced.of("shop::fail").size() == 6);
  REQUIRE(traced.of("descend").size() == 1501 + 41);
  REQUIRE(traced.of("on_signal").size() == 2);
  REQUIRE(traced.of("pong").size() == 4);
  const std::size_t every = GENERATE(0U, 13U);
  const std::string decoder = GENERATE("native", "opencsd");
  // OpenCSD pops its return stack wrongly when an exception comes at an indirect branch's target.
  const bool return_stack = decoder == "native" && every != 0;
  const Recorded recorded = traced.record({.unit = {.return_stack = return_stack}, .interrupt_every = every});
  check_every_call(table_of({"*", "--decoder", decoder}, recorded), recorded);
}

TEST_CASE("calls are the same from a .tpz and a ring, without the binaries") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record({.interrupt_every = 101});
  const TempDir dir;
  output_of(traced_calls().command({"-o", dir / "all.tpz", "-o", "ring:" + (dir / "ring")}), recorded.stream);
  for (const char* input : {"all.tpz", "ring"})
    check_every_call(Csv(output_of(support::tracepipe({"calls", "*", dir / input, "--format", "csv"}))),
                     recorded);
}

TEST_CASE("one function's calls are found when no others are followed") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record({.interrupt_every = 101});
  for (const std::string function :
       {"shop::guarded", "pong", "tail_callee", "on_signal", "thrower", "compare", "crash"}) {
    CAPTURE(function);
    std::vector<std::uint64_t> expected;
    for (const Call& call : traced_calls().of(function)) expected.push_back(call.end - call.first);
    CHECK(table_of({function}, recorded).numbers("instructions") == expected);
  }
  // Through the PLT: once by a tail call, and three times in system_calls.
  CHECK(table_of({"getppid"}, recorded).rows.size() == 4);
  CHECK(table_of({"shop::fail(int)"}, recorded).column("end") == Strings(6, "unwound"));
  CHECK(table_of({"_ZN4shop7attemptEv"}, recorded).column("end") == Strings(2, "returned"));
}

TEST_CASE("the table of functions has each one's count, median, 99th percentile and longest") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record({.unit = {.timestamps = false}});
  const Result result =
      run(traced_calls().command({"calls", "--format", "csv", "--dso", "truth"}), recorded.stream);
  CHECK(contains(result.err, "no timestamps, so calls go by instructions"));
  const Csv rows(result.out);
  const Strings functions = rows.column("symbol");
  CHECK(std::ranges::count(functions, "getppid") == 0);
  for (const std::string function : {"descend", "fibonacci", "collatz", "main"}) {
    CAPTURE(function);
    std::vector<std::uint64_t> costs;
    for (const Call& call : traced_calls().of(function)) costs.push_back(call.end - call.first);
    std::ranges::sort(costs);
    const auto row = static_cast<std::size_t>(std::ranges::find(functions, function) - functions.begin());
    const auto is_percentile = [&](const char* column, std::size_t percent) {
      const auto exact = static_cast<double>(costs[(((costs.size() * percent) + 99) / 100) - 1]);
      return std::abs(static_cast<double>(rows.numbers(column).at(row)) - exact) <= 0.008 * exact;
    };
    CHECK(rows.numbers("calls").at(row) == costs.size());
    CHECK(rows.numbers("longest").at(row) == costs.back());
    CHECK(is_percentile("median", 50));
    CHECK(is_percentile("p99", 99));
  }
}

TEST_CASE("without timestamps, calls go by cycles if there are any") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record({.unit = {.timestamps = false, .cycle_counts = true}});
  CHECK(contains(output_of(traced_calls().command({"calls", "fibonacci"}), recorded.stream),
                 "calls go by cycles"));
  const Csv slowest = table_of({"fibonacci", "--slowest", "1"}, recorded);
  const Call outermost = traced_calls().of("fibonacci").front();
  CHECK(slowest.column("duration") == Strings{""});
  CHECK(is_near(slowest.numbers("cycles").at(0), 2 * (outermost.end - outermost.first)));
}

TEST_CASE("a call with a gap in it is counted apart, and has no duration") {
  SKIP_UNLESS(has_tools(), kTools);
  const std::vector<Call> calls = traced_calls().of("collatz");
  const Recorded recorded = traced_calls().record({.lose_at = calls.at(7).first + 20});
  const Csv rows = table_of({"collatz"}, recorded);
  Strings ends(calls.size(), "returned");
  ends[7] = "gap";
  CHECK(rows.column("end") == ends);
  CHECK(rows.column("duration").at(7).empty());
  const auto answer = nlohmann::json::parse(
      output_of(traced_calls().command({"calls", "collatz", "--format", "json"}), recorded.stream));
  CHECK(answer["calls"].size() == calls.size());
  CHECK(answer["functions"][0]["with_gap"] == 1);
  std::size_t timed = 0;
  for (const auto& bar : answer["histogram"]) timed += bar["calls"].get<std::size_t>();
  CHECK(timed == calls.size() - 1);
}

TEST_CASE("the tree of a slow call shows where it slept, and what recursed") {
  SKIP_UNLESS(has_tools(), kTools);
  const TracedCalls& traced = traced_calls();
  const Call sleeper = traced.of("signalled").at(1);
  const Recorded recorded = traced.record({.sleep_at = sleeper.first});
  const Csv tree = table_of({"signalled", "--slowest", "1", "--tree"}, recorded);
  CHECK(is_near(tree.numbers("time").at(0), recorded.start_of(sleeper)));
  CHECK(Strings(tree.column("symbol")).at(3) == "[system call]");
  CHECK(is_near(tree.numbers("duration").at(3), Schedule::kSleep + Schedule::kKernelTime));
  CHECK(is_near(tree.numbers("on_cpu").at(3), Schedule::kKernelTime));
  CHECK(std::ranges::count(tree.column("symbol"), "on_signal") == 1);

  const Csv recursion = table_of({"fibonacci", "--tree"}, recorded);
  const std::vector<Call> calls = traced.of("fibonacci");
  CHECK(recursion.numbers("calls") == std::vector<std::uint64_t>{calls.size()});
  CHECK(recursion.numbers("instructions") == std::vector<std::uint64_t>{calls[0].end - calls[0].first});
}

TEST_CASE("a timeline has the chosen calls and their callees, and no others") {
  SKIP_UNLESS(has_tools(), kTools);
  const TempDir dir;
  table_of({"signalled", "--slowest", "1", "-o", "perfetto:" + (dir / "slow")}, traced_calls().record());
  const std::string timeline = dir.read("slow");
  CHECK(contains(timeline, "signalled"));
  CHECK(contains(timeline, "on_signal"));
  CHECK(!contains(timeline, "fibonacci"));
}

TEST_CASE("the C library's functions go by the names that programs call") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record();
  CHECK(table_of({"sigaction"}, recorded).column("symbol") ==
        Strings(traced_calls().of("handle").size(), "__sigaction"));
  CHECK(contains(run(traced_calls().command({"calls", "strlen"}), recorded.stream).err, "give '__strlen_*'"));
}

TEST_CASE("calls says why it has nothing to show") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record();
  const Result typo = run(traced_calls().command({"calls", "fibonaci"}), recorded.stream);
  CHECK(typo.status == 2);
  CHECK(contains(typo.err, "did you mean fibonacci"));
  const Result idle = run(traced_calls().command({"calls", "strfry"}), recorded.stream);
  CHECK(idle.status == 0);
  CHECK(contains(idle.err, "was not called"));
  CHECK(contains(run_tracepipe({"calls"}, synth::sample_stream().sample({.time = 5}, {}).pipe()).err, "ETM"));
  CHECK(run_tracepipe({"calls", "--slowest", "3"}, recorded.stream).status == 2);
}

TEST_CASE("a call trace indents calls and returns, up to the fault") {
  SKIP_UNLESS(has_tools(), kTools);
  const TracedCalls& traced = traced_calls();
  const Recorded recorded = traced.record({.die_at = traced.of("tail_callee").at(1).first + 1});
  Strings lines;
  for (const std::string& line :
       lines_of(output_of(traced.command({"script", "--call-trace", "--last", "8"}), recorded.stream)))
    lines.push_back(line.substr(line.find(":  ") + 3, line.find(" (") - line.find(":  ") - 3));
  const std::size_t margin = lines.at(0).find('-');
  for (std::string& line : lines) line.erase(0, margin);
  CHECK(lines == Strings{"-> tail_caller", "  -> tail_callee", "  <- tail_callee", "<- tail_caller",
                         "-> indirect_tail_caller", "  -> tail_caller", "    -> tail_callee",
                         "      -> [fault] at tail_callee+0x4"});
}

TEST_CASE("--symbols chooses the lines of a call trace, and leaves each call whole") {
  SKIP_UNLESS(has_tools(), kTools);
  const TracedCalls& traced = traced_calls();
  const Recorded recorded = traced.record();
  Strings expected;
  for (const Call& call : traced.of("tail_caller"))
    expected.insert(expected.end(), {"->", std::to_string(call.end - call.first)});
  REQUIRE_FALSE(expected.empty());
  Strings printed;
  for (const std::string& line : lines_of(output_of(
           traced.command({"script", "--call-trace", "--symbols", "tail_caller"}), recorded.stream))) {
    const Strings words = words_of(line);
    printed.push_back(contains(line, "-> tail_caller") ? "->" : words.at(words.size() - 2));
  }
  CHECK(printed == expected);
  CHECK(contains(run(traced.command({"script", "--call-trace", "--symbols", "nothing"}), recorded.stream).err,
                 "no function"));
}

TEST_CASE("diff counts the calls of the functions that --symbols names") {
  SKIP_UNLESS(has_tools(), kTools);
  const TracedCalls& traced = traced_calls();
  const TempDir dir;
  const std::string path = dir.write("run.perf", traced.record().stream);
  const Csv table(output_of(traced.command(
      {"diff", path, path, "--symbols", "tail_callee", "--sort", "symbol,calls", "--format", "csv"})));
  const Csv by_samples(
      output_of(traced.command({"diff", path, path, "--symbols", "tail_callee", "--format", "csv"})));
  REQUIRE(table.column("symbol") == Strings{"tail_callee"});
  const auto rate_in = [](const Csv& rows) { return std::stod(rows.column("rate").at(0)); };
  const double seconds = static_cast<double>(table.numbers("samples").at(0)) / rate_in(by_samples);
  CHECK(std::lround(rate_in(table) * seconds) == std::ssize(traced.of("tail_callee")));

  // Its callers stay on its stack.
  CHECK(contains(output_of(traced.command({"diff", path, path, "--symbols", "tail_callee", "-o", "svg:-"})),
                 ">main</text>"));
}
