// Commands as people type them: perf's habits, slips, and requests that would otherwise mislead.
#include <map>

#include "tests/support/checked_run.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/recordings.hpp"

namespace {

using namespace support;
using Counts = std::map<std::string, std::uint64_t>;

struct Recordings {
  Recordings() {
    for (const std::string kind : {"etm", "spe"})
      output_of(tracepipe_demo(
          {"--kind", kind, "--size", "0.02", "--symfs", dir / "s", "-o", dir / kind + ".data"}));
    out("etm.data --symfs s -o thin.tpz --itrace=i100");
    out("etm.data --symfs s -o cut.tpz --symbols 'tuple*'");
    out("spe.data --symfs s -o spe.tpz");
  }

  [[nodiscard]] Result typed(const std::string& words) const {
    return run(shell_command(shell_words(support::tracepipe()) + " -q " + words), {}, {.folder = dir.path()});
  }

  std::string out(const std::string& words) const {
    const Result result = typed(words);
    INFO(words << "\n" << result.err);
    REQUIRE(result.status == 0);
    return result.out;
  }

  TempDir dir;
};

const Recordings& demo() {
  static const Recordings recordings;
  return recordings;
}

Counts sums_of(const Csv& table, const std::string& key, const std::string& measure) {
  Counts sums;
  const Strings keys = table.column(key);
  const std::vector numbers = table.numbers(measure);
  for (std::size_t row = 0; row < keys.size(); ++row) {
    if (numbers[row] != 0) sums[keys[row]] += numbers[row];
  }
  return sums;
}

TEST_CASE("what would mislead draws a warning that -q does not hide") {
  const auto [words, warning] = GENERATE(table<std::string, std::string>({
      {"report spe.tpz --time 1000", "1000+1s"},
      {"report spe.tpz -o rep.txt", "> rep.txt"},
      {"spe.tpz -o out.json", "jsonl"},
      {"spe.tpz -o out.sqlite", "writes the format tpz"},
      {"spe.tpz -o out.json.zst", "jsonl"},
      {"spe.tpz -o csv", "csv:FILE"},
      {"report spe.tpz -o parquet:rep/", "raw rows"},
      {"calls cut.tpz", "cut all other code out"},
      {"calls etm.data --symfs s --dso nothing", "keep none of the functions"},
      {"report spe.data", "kvserver cost"},
      {"spe.data -o tpz:/dev/null", "kvserver cost"},
      {"spe.data -o folded:-", "kvserver cost"},
      {"report etm.data --symfs s --itrace=i10us", "every 10 instructions"},
      {"report spe.tpz --itrace=f", "f does nothing"},
      {"script thin.tpz --itrace=b", "stored with --itrace=i100"},
      {"script spe.tpz --limit 3", "--limit does nothing"},
      {"script spe.tpz -F +srcline", "no source lines"},
      {"report thin.tpz -g", "--itrace=i100g"},
      {"thin.tpz -o folded:-", "stored without them"},
      {"report spe.tpz --comm kvsrever", "did you mean kvserver"},
      {"spe.data --symfs s -o tpz:/dev/null --dso kvservr", "did you mean kvserver"},
      {"report spe.tpz --symbols tuple_compar", "did you mean tuple_compare"},
      {"script spe.tpz --symbols tuple_compar", "did you mean tuple_compare"},
      {"report spe.tpz --pid 5", "the recording has 1000"},
      {"report spe.tpz --time 5,6", "covers 1000.0"},
      {"report spe.data --time 5+1s", "covers 1000.0"},
  }));
  const Result result = demo().typed(words);
  INFO(words << "\n" << result.err);
  CHECK(result.status == 0);
  CHECK(contains(result.err, warning));
}

TEST_CASE("a range that is read otherwise than it looks draws a warning") {
  CHECK(contains(demo().typed("report spe.tpz --time 03:00-04:00").err, "give 03:00,04:00"));
  CHECK(contains(demo().typed("report spe.tpz --time 2020-03-02T03:12,03:15").err, "its end has no date"));
}

TEST_CASE("an input that is cut before its first sample is not blamed on how it was recorded") {
  const std::string command =
      GENERATE("calls", "c2c", "annotate main", "script --call-trace", "-o lcov:none.info");
  demo().dir.write("short.data", demo().dir.read("etm.data").substr(0, 1001));
  const Result result = demo().typed(command + " short.data");
  INFO(command << "\n" << result.err);
  CHECK(result.status == 3);
}

TEST_CASE("what does as it says draws none") {
  const std::string words =
      GENERATE("report spe.tpz --stdio -n --header --ns --no-children --percent-limit 1% --time 1000,",
               "-i etm.data --symfs s --dsos kvserver --comms kvserver report -g",
               "report spe.tpz --sort 'DSO, Sym' --memory 64mb --flush 200MS --format JSON",
               "script spe.tpz -F 'TID, ip' -o text:rows.json -o rows.log", "spe.tpz -o null --pid 1000");
  const Result result = demo().typed(words);
  INFO(words);
  CHECK(result.status == 0);
  CHECK(result.err == "");  // NOLINT(readability-container-size-empty): it shows the text.
}

TEST_CASE("a slip gets the nearest name") {
  const auto [words, hint] =
      GENERATE(table<std::string, std::string>({{"reprot", "report"},
                                                {"report --srot dso", "--sort"},
                                                {"--decodr native", "--decoder"},
                                                {"--help reprot", "report"},
                                                {"report spe.tpz --sort symbl", "symbol"},
                                                {"script spe.tpz -F tiem", "time"},
                                                {"spe.tpz -o json:x", "jsonl"}}));
  const Result result = demo().typed(words);
  INFO(result.err);
  CHECK(result.status == 2);
  CHECK(contains(result.err, "did you mean " + hint));
}

TEST_CASE("a report's CSV counts what the rows count, with or without --symbols") {
  const std::string input = GENERATE("etm.data --symfs s", "spe.tpz");
  CAPTURE(input);
  const Csv rows(demo().out(input + " -o csv:- -F sym,ip,addr,flag_names"));
  const Csv report(demo().out("report " + input + " --sort sym --format csv"));
  CHECK(Strings(report.header.begin(), report.header.begin() + 3) == Strings{"sym", "event", "samples"});
  Counts expected;
  for (const Strings& row : rows.rows) {
    // The rows that say where trace starts and ends are no branches.
    if (!row.at(3).starts_with("tr ")) ++expected[row.at(0)];
  }
  REQUIRE(expected.size() > 30);
  CHECK(sums_of(report, "sym", "samples") == expected);

  const auto is_other = [](const std::string& name) {
    return name != "tuple_compare" && !name.starts_with("row_");
  };
  std::erase_if(expected, [&](const auto& entry) { return is_other(entry.first); });
  const std::string filter = " --symbols 'tuple_compare,row_*'";
  CHECK(sums_of(Csv(demo().out("report " + input + " --sort sym --format csv" + filter)), "sym", "samples") ==
        expected);

  std::vector<Strings> kept = rows.rows;
  std::erase_if(kept, [&](const Strings& row) { return is_other(row.front()); });
  std::ranges::sort(kept);
  demo().out(input + filter + " -o part.tpz");
  for (const std::string& source : {input + filter, std::string("part.tpz")}) {
    std::vector<Strings> got = Csv(demo().out(source + " -o csv:- -F sym,ip,addr,flag_names")).rows;
    std::ranges::sort(got);
    CHECK((got == kept));
  }
}

TEST_CASE("call trees agree with the folded stacks") {
  const std::string function = "cache_seek";
  Counts callers;
  Counts callees;
  for (const std::string& line : lines_of(demo().out("etm.data --symfs s -o folded:-"))) {
    Strings frames = split(line.substr(0, line.rfind(' ')), ';');
    frames.erase(frames.begin());  // The thread's name.
    const auto found = std::ranges::find(frames, function);
    if (found == frames.end()) continue;
    const std::uint64_t count = number_of(line.substr(line.rfind(' ') + 1));
    if (found != frames.begin()) callers[found[-1]] += count;
    if (found + 1 != frames.end()) callees[found[1]] += count;
  }
  for (const auto& [option, expected] :
       {std::pair{"--callers ", callers}, std::pair{"--callees ", callees}}) {
    Csv tree(demo().out("report etm.data --symfs s --format csv " + (option + function)));
    const auto depth =
        static_cast<std::size_t>(std::ranges::find(tree.header, "depth") - tree.header.begin());
    std::erase_if(tree.rows, [depth](const Strings& row) { return row.at(depth) != "1"; });
    REQUIRE(!expected.empty());
    CHECK(sums_of(tree, "symbol", "inclusive") == expected);
  }
  for (const std::string& line : lines_of(demo().out("report etm.data --symfs s -g")))
    CHECK(line.size() < 120);
}

TEST_CASE("the advice on trace that cannot be decoded goes by the cause of its gaps") {
  synth::PerfStream stream = synth::spe_stream({});
  stream.fragment({.time = 2000}, synth::Buffer(64, 0xFF)).round();
  const Result result = run_tracepipe({"-o", "null"}, stream.pipe());
  INFO(result.err);
  CHECK(result.status == 3);
  CHECK(contains(result.err, "The trace is damaged"));
  CHECK(!contains(result.err, "--symfs"));
}

TEST_CASE("perf c2c opens the memory samples") {
  SKIP_WITHOUT_TOOL("perf");
  demo().out("spe.tpz --itrace=M -o perf:memory.data");
  CHECK(contains(shell_output("perf c2c report --stdio -i memory.data", {}, {.folder = demo().dir.path()}),
                 "Load Operations"));
}

}  // namespace
