// The program itself, writing and reading files and rings.
#include <csignal>

#include "tests/support/checked_run.hpp"
#include "tests/support/ground_truth.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/recordings.hpp"

using namespace support;

namespace {

// One sample at each of these seconds.
void add_samples(synth::PerfStream& stream, std::uint64_t first, std::uint64_t last) {
  for (std::uint64_t second = first; second <= last; ++second) {
    stream.sample({.time = second * 1'000'000'000}, {.ip = second}).round();
  }
}

Command seconds_in(const std::string& input, const Command& more = {}) {
  Command arguments{"-i", input, "-o", "csv:-", "-F", "ip"};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return tracepipe(arguments);
}

}  // namespace

TEST_CASE("a .tpz gives the rows of decoding on the spot, with no binaries", "[stored]") {
  const std::string kind = GENERATE("etm", "spe", "brbe");
  CAPTURE(kind);
  const TempDir dir;
  output_of(tracepipe_demo({"--kind", kind, "--size", kind == "etm" ? "0.1" : "1", "--fragment", "4096",
                            "--churn", "20", "--symfs", dir / "root", "-o", dir / "demo.perf"}));
  const std::string fields =
      "comm,pid,tid,cpu,time,event,period,ip,sym,dso,addr,flags,late,brstack,callchain,"
      "phys_addr,total_lat,issue_lat,xlat_lat,spe_events,spe_op,data_src,el";
  const std::string direct =
      output_of(tracepipe({"-i", dir / "demo.perf", "--symfs", dir / "root", "-o", "csv:-", "-F", fields,
                           "-o", dir / "a.tpz", "-o", "ring:" + dir / "ring"}));
  REQUIRE(lines_of(direct).size() > 500);
  for (const std::string& input : {dir / "a.tpz", dir / "ring"}) {
    const std::string stored = output_of(tracepipe({"-i", input, "-o", "csv:-", "-F", fields}));
    CHECK(first_difference(lines_of(stored), lines_of(direct)) == "");
  }
}

TEST_CASE("a .tpz written from stripped binaries gains names and lines with --symfs", "[stored]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const GroundTruth& truth = ground_truth();
  const TempDir dir;
  const synth::Buffer stream = truth.stream().pipe();
  output_of({"cp", "-r", truth.symfs, dir / "stripped"});
  output_of({"aarch64-linux-gnu-strip", dir / "stripped" + GroundTruth::kProgram});
  output_of(tracepipe({"--symfs", dir / "stripped", "-o", dir / "a.tpz"}), stream);

  const auto names = [&](Command command, synth::View input = {}) {
    command.insert(command.end(), {"-o", "csv:-", "-F", "sym"});
    return Csv(output_of(tracepipe(command), input)).column("sym");
  };
  const Strings named = names({"-i", dir / "a.tpz", "--symfs", truth.symfs});
  CHECK(std::ranges::count(names({"-i", dir / "a.tpz"}), "main") == 0);
  CHECK(std::ranges::count(named, "main") > 0);
  const bool as_if_unstripped = named == names({"--symfs", truth.symfs}, stream);
  CHECK(as_if_unstripped);
  CHECK(contains(output_of(tracepipe({"report", "-i", dir / "a.tpz", "--symfs", truth.symfs, "--sort",
                                      "srcline", "--limit", "0"})),
                 "main.c:"));
}

TEST_CASE("a ring can be read and followed while it is written, and outlives a kill", "[stored]") {
  const TempDir dir;
  const std::string ring = dir / "ring";
  const Command write =
      tracepipe({"-o", "ring:" + ring, "--max-size", "2M", "--window", "50ms", "--flush", "50ms"});
  synth::PerfStream stream = synth::sample_stream();
  add_samples(stream, 1, 2);
  Child writer(write);
  writer.feed(stream.take());
  REQUIRE(eventually([&] { return run(seconds_in(ring)).out == "ip\n0x1\n0x2\n"; }));
  CHECK(run(seconds_in(ring)).status == 0);

  const Result second = run(write, synth::sample_stream().pipe());
  CHECK(second.status == 1);
  CHECK(contains(second.err, "another tracepipe is writing"));

  Child follower(seconds_in(ring, {"--follow"}));
  add_samples(stream, 3, 3);
  writer.feed(stream.take());
  REQUIRE(eventually([&] { return follower.out() == "ip\n0x1\n0x2\n0x3\n"; }));

  writer.signal(SIGKILL);
  writer.wait();
  const Result after_kill = run(seconds_in(ring));
  CHECK(after_kill.status == 3);
  CHECK(after_kill.out == "ip\n0x1\n0x2\n0x3\n");

  synth::PerfStream after_reboot = synth::sample_stream();
  add_samples(after_reboot, 1, 1);
  output_of(write, after_reboot.pipe());
  const std::string all = "ip\n0x1\n0x2\n0x3\n0x1\n";
  CHECK(output_of(seconds_in(ring)) == all);
  REQUIRE(eventually([&] { return follower.out() == all; }));
  follower.signal(SIGINT);
  CHECK(follower.wait().status == 0);
}

TEST_CASE("--time takes perf's clock, the wall clock and the last so long", "[stored]") {
  const TempDir dir;
  const std::string file = dir / "a.tpz";
  synth::PerfStream stream = synth::sample_stream();
  // perf's second 1 is 2026-03-01 12:00:01 UTC.
  stream.clock_data(1'772'366'401'000'000'000, 1'000'000'000);
  add_samples(stream, 1, 9);
  output_of(tracepipe({"-o", file}), stream.pipe());

  CHECK(output_of(seconds_in(file, {"--time", "2,3.5"})) == "ip\n0x2\n0x3\n");
  CHECK(output_of(seconds_in(file, {"--time", "2026-03-01T12:00:04Z,2026-03-01T12:00:05Z"})) ==
        "ip\n0x4\n0x5\n");
  CHECK(output_of(seconds_in(file, {"--time", "last:1s"})) == "ip\n0x8\n0x9\n");
  CHECK(run(seconds_in(file, {"--time", "yesterday"})).status == 2);
}

TEST_CASE("a wall-clock --time also applies to the samples of trace that was stored undecoded", "[stored]") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  const GroundTruth& truth = ground_truth();
  const TempDir dir;
  synth::PerfStream stream = truth.stream();
  stream.clock_data(1'000'000'001'000, 1000);
  output_of(tracepipe({"--defer", "-o", dir / "a.tpz"}), stream.pipe());
  const auto times_in = [&](const std::string& range) {
    return Csv(output_of(tracepipe({"-i", dir / "a.tpz", "--symfs", truth.symfs, "--time", range, "-o",
                                    "csv:-", "-F", "time"})))
        .numbers("time");
  };
  std::vector<std::uint64_t> times = times_in("0,");
  REQUIRE(std::erase_if(times, [](std::uint64_t time) { return time < 20'000 || time > 50'000; }) > 0);
  REQUIRE_FALSE(times.empty());
  const bool same = times_in("@1000.00002,@1000.00005") == times;
  CHECK(same);
}

TEST_CASE("stored outputs that cannot work are refused", "[stored]") {
  const TempDir dir;
  const synth::Buffer stream = synth::sample_stream().pipe();
  CHECK(run_tracepipe({"-o", "ring:" + dir / "ring", "--max-size", "1M"}, stream).status == 2);
  CHECK(run_tracepipe({"-o", "ring:-"}, stream).status == 2);
  CHECK(run_tracepipe({"-o", "tpz:" + dir / "a.tpz.zst"}, stream).status == 2);
  CHECK(run_tracepipe({"-o", "ring:" + dir.write("file", "")}, stream).status == 1);
  CHECK(run_tracepipe({"-o", "tpz:/dev/full"}, stream).status == 1);
  CHECK(list_folder(dir.path()) == Strings{"file"});
}

TEST_CASE("a file that is deleted while it is written is not said to be stored", "[stored]") {
  const TempDir dir;
  Child child(tracepipe({"-o", dir / "a.tpz", "--flush", "10ms"}));
  synth::PerfStream stream = synth::sample_stream();
  add_samples(stream, 1, 5);
  child.feed(stream.take());
  REQUIRE(eventually([&] { return exists(dir / "a.tpz") && !dir.read("a.tpz").empty(); }));
  REQUIRE(run({"rm", dir / "a.tpz"}).status == 0);
  const Result result = child.finish();
  CHECK(result.status == 1);
  CHECK(contains(result.err, "was deleted"));
}
