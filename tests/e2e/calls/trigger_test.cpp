// --trigger against what ran under qemu-user.
#include <csignal>

#include "tests/e2e/calls/traced_calls.hpp"
#include "tests/synth/recordings.hpp"

using namespace support;
using namespace calls_test;

namespace {

// A window takes in whole runs, and a run reaches from one timestamp to the next.
constexpr std::uint64_t kTolerance = 300;

using Windows = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

struct Kept {
  TempDir dir;
  std::string file = dir / "kept.tpz";
  Result result;

  Kept() = default;
  Kept(Command arguments, const Recorded& recorded) {
    arguments.insert(arguments.end(), {"-o", file});
    result = run(traced_calls().command(arguments), recorded.stream);
    INFO(result.err);
    REQUIRE(result.status == 0);
  }

  [[nodiscard]] std::string read(Command arguments) const {
    arguments.insert(arguments.end(), {"-i", file});
    return output_of(support::tracepipe(arguments));
  }

  [[nodiscard]] Strings triggers() const {
    Strings lines = lines_of(read({"info"}));
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("trigger:"); });
    return lines;
  }

  // It must hold the instructions of each window, one after the other, and hardly any more.
  void check_holds(const Recorded& recorded, const Windows& windows) const {
    const Csv rows(read({"--itrace=i1i", "-o", "csv:-", "-F", "time,ip"}));
    const auto times = rows.numbers("time");
    const auto kept = rows.numbers("ip");
    CHECK(std::ranges::is_sorted(times));
    const std::vector<std::uint64_t> all = traced_calls().truth.addresses();
    auto next = kept.begin();
    std::size_t wanted = 0;
    for (const auto& [from, to] : windows) {
      const auto first =
          all.begin() + (std::ranges::lower_bound(recorded.time, from) - recorded.time.begin());
      const auto end = all.begin() + (std::ranges::lower_bound(recorded.time, to) - recorded.time.begin());
      next = std::search(next, kept.end(), first, end);
      REQUIRE(next != kept.end());
      next += end - first;
      wanted += static_cast<std::size_t>(end - first);
    }
    CHECK(kept.size() <= wanted + (2 * kTolerance * windows.size()));
  }
};

// What is sure to be kept.
Windows::value_type around(const Recorded& recorded, const Call& call, std::uint64_t before,
                           std::uint64_t after) {
  const std::uint64_t start = recorded.start_of(call);
  return {start - before, start + recorded.duration_of(call) + (after - std::min(after, kTolerance / 2))};
}

}  // namespace

TEST_CASE("a slow call is kept with the trace around it, its cause and its callers") {
  SKIP_UNLESS(has_tools(), kTools);
  const TracedCalls& traced = traced_calls();
  const Call slow = traced.of("signalled").at(1);
  const Recorded recorded = traced.record({.sleep_at = slow.first});
  const Kept kept({"--trigger", "signalled>100us", "--before", "3us", "--after", "5us"}, recorded);
  kept.check_holds(recorded, {around(recorded, slow, 3000, 5000)});
  const Strings triggers = kept.triggers();
  REQUIRE(triggers.size() == 1);
  CHECK(contains(triggers[0], "slow call of signalled"));
  CHECK(contains(kept.result.err, "triggers: 1 slow_call"));
  CHECK(contains(kept.read({"info"}), "gaps:         none"));
  CHECK(contains(kept.read({"-o", "folded:-", "--itrace=g"}), ";main;signalled "));
  CHECK(contains(kept.read({"-o", "perfetto:-"}), "__libc_start_main"));
  CHECK(Csv(kept.read({"calls", "signalled", "--slowest", "1", "--format", "csv"}))
            .numbers("instructions")
            .at(0) == slow.end - slow.first);
}

TEST_CASE("stacks in a window are those of the whole trace") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record({.interrupt_every = 101});
  const Command view{"--itrace=bg64", "-o", "csv:-", "-F", "time,ip,addr,callchain"};
  Strings all = lines_of(output_of(traced_calls().command(view), recorded.stream));
  std::ranges::sort(all);
  const Kept kept({"--trigger", "thrower", "--trigger", "shop::fail", "--trigger", "library_gcd", "--holdoff",
                   "0", "--before", "200ns", "--after", "0", "--memory", GENERATE("1M", "256M")},
                  recorded);
  const Strings rows = lines_of(kept.read(view));
  CHECK(rows.size() > 1000);
  CHECK(rows.size() < all.size() / 2);
  for (const std::string& row : rows) {
    const bool starts_trace = contains(row, ",0x0,");
    // In the whole trace, the deep recursion has cost the stack its outermost frames.
    const auto next = std::ranges::upper_bound(all, row);
    if (!starts_trace && (next == all.begin() || !row.starts_with(*std::prev(next)))) FAIL(row);
  }
}

TEST_CASE("windows that overlap merge, and --holdoff and --max-triggers bound how many there are") {
  SKIP_UNLESS(has_tools(), kTools);
  const std::vector<Call> calls = traced_calls().of("collatz");
  const Recorded recorded = traced_calls().record();
  const auto keep = [&](Command more) {
    more.insert(more.end(), {"--trigger", "collatz", "--before", "1us", "--after", "1us"});
    return Kept(more, recorded);
  };
  const Kept all = keep({"--holdoff", "0"});
  CHECK(all.triggers().size() == calls.size());
  all.check_holds(recorded,
                  {around(recorded, {.first = calls.front().first, .end = calls.back().end}, 1000, 1000)});

  const Kept first = keep({});
  CHECK(first.triggers().size() == 1);
  CHECK(contains(first.result.err, "47 more"));
  first.check_holds(recorded, {around(recorded, calls.front(), 1000, 1000)});
  CHECK(keep({"--holdoff", "0", "--max-triggers", "5"}).triggers().size() == 5);
}

TEST_CASE("a fault fires only if the thread does not go on at that instruction") {
  SKIP_UNLESS(has_tools(), kTools);
  const TracedCalls& traced = traced_calls();
  const std::size_t last = traced.of("tail_callee").at(0).first + 1;
  // Page faults and the handler that lets `touch` go on are harmless. That of `crash` jumps away.
  const Recorded recorded = traced.record({.interrupt_every = 101, .die_at = last});
  const Kept kept({"--trigger", "fault", "--before", "10us", "--after", "0"}, recorded);
  const Strings triggers = kept.triggers();
  REQUIRE(triggers.size() == 2);
  CHECK(contains(triggers[0], "fault in crash"));
  CHECK(contains(triggers[1], "fault in tail_callee"));
  const auto before = [&](std::size_t index) {
    return Windows::value_type{recorded.time[index - 1] - 9900, recorded.time[index - 1] + 1};
  };
  kept.check_holds(recorded, {before(traced.of("give_up").at(0).first), before(last)});
}

TEST_CASE("a look-back is held compressed, and says when memory made it shorter than asked") {
  const TempDir dir;
  const std::string stream = dir / "stream";
  output_of(tracepipe_demo(
      {"--kind", "etm", "--size", "2", "--cpus", "2", "--symfs", dir / "symfs", "-o", stream}));
  const auto instructions_in = [](const std::string& file) {
    const std::string info = output_of(support::tracepipe({"info", file}));
    std::string count = words_of(info.substr(info.find("branches in "))).at(2);
    std::erase(count, ',');
    return number_of(count);
  };
  const auto keep = [&](const std::string& memory) {
    Child child(support::tracepipe({"--symfs", dir / "symfs", "--trigger", "signal", "--before", "1h",
                                    "--after", "1h", "--memory", memory, "--window", "0", "--flush", "10ms",
                                    "-o", dir / (memory + ".tpz"), "-o", "null"}));
    child.feed(synth::view_of(read_file(stream)));
    child.wait_until_read();
    child.signal(SIGUSR2);
    return child.finish();
  };
  output_of(support::tracepipe({"--symfs", dir / "symfs", stream, "-o", dir / "all.tpz"}));
  const Result ample = keep("256M");
  CHECK(!contains(ample.err, "look-back"));
  CHECK(instructions_in(dir / "256M.tpz") == instructions_in(dir / "all.tpz"));
  const Result tight = keep("1M");
  CHECK(contains(tight.err, "look-back was too short"));
  CHECK(instructions_in(dir / "1M.tpz") < instructions_in(dir / "all.tpz"));
  CHECK(contains(output_of(support::tracepipe({"info", dir / "1M.tpz"})), "look-back short by"));
}

TEST_CASE("a signal keeps samples of any kind, and its window is written while the input stays open") {
  const TempDir dir;
  Child child(support::tracepipe({"--trigger", "signal", "--before", "2500us", "--after", "0", "--window",
                                  "0", "--flush", "10ms", "-o", "csv:-", "-F", "time,callchain"}));
  synth::PerfStream stream =
      synth::sample_stream({{.sample_type = synth::field::kUsual | synth::field::kCallchain}});
  for (std::uint64_t time = 1; time <= 9; ++time)
    stream.sample({.time = time * 1'000'000}, {.ip = 0x100, .callchain = {0x100, 0x200 + time}}).round();
  child.feed(stream.round().take());
  child.wait_until_read();
  // Until the samples have come through, a signal would be dated earlier.
  REQUIRE(eventually([&] { return !child.out().empty(); }));
  child.signal(SIGUSR2);
  CHECK(eventually([&] { return contains(child.out(), "0x209"); }));
  CHECK(Csv(child.finish().out).column("callchain") == Strings{"0x100 0x207", "0x100 0x208", "0x100 0x209"});
}

TEST_CASE("a trigger works from a stored file into a ring") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record();
  const Kept all({}, recorded);
  Kept ring;
  std::ignore =
      all.read({"--trigger", "catcher", "--before", "1us", "--after", "1us", "-o", "ring:" + ring.file});
  ring.check_holds(recorded, {around(recorded, traced_calls().of("catcher").at(0), 1000, 1000)});
  CHECK(ring.triggers().size() == 1);
}

TEST_CASE("a trigger that cannot fire says why") {
  SKIP_UNLESS(has_tools(), kTools);
  const Recorded recorded = traced_calls().record();
  CHECK(contains(Kept({"--trigger", "fibonaci>1ms"}, recorded).result.err, "did you mean fibonacci"));
  CHECK(!contains(Kept({"--trigger", "strfry"}, recorded).result.err, "warning: --trigger"));
  CHECK(contains(
      Kept({"--trigger", "main>1us"}, traced_calls().record({.unit = {.timestamps = false}})).result.err,
      "no timestamps"));
  for (const Command& bad :
       {Command{"--trigger", "main>soon"}, {"--trigger", ">1ms"}, {"--trigger", "main", "--defer"}})
    CHECK(run_tracepipe(bad, recorded.stream).status == 2);
}
