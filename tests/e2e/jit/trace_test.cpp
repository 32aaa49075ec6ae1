// ETM through JIT code. What ran is known, as the tests run the program themselves.
#include <csignal>
#include <filesystem>

#include "tests/e2e/jit/jit_bench.hpp"
#include "tests/synth/a64.hpp"
#include "tests/synth/program.hpp"

namespace jit_test {
namespace {

using Numbers = std::vector<std::uint64_t>;

const Program& program(std::size_t index) {
  static const std::array<Program, 2> programs{Program(1), Program(2)};
  return programs.at(index);
}

struct TraceBench : JitBench {
  explicit TraceBench(const EtmSetup& setup = {.unit = {.ete = true}}) : stream(etm_stream(setup)) {
    stream.comm({.time = 1}, "node").mmap({.time = 2}, anonymous_code(0x40'0000, 0x100'0000));
  }

  // Runs a program for a millisecond in the trace that is being made.
  void run(std::size_t which, std::uint64_t time) {
    Execution execution(program(which), 0, time);
    tracer.start(execution.address(), 100).timestamp(time);
    for (int branch = 0; branch < 400; ++branch) {
      const Stretch stretch = execution.next();
      for (std::uint64_t ip = stretch.start; ip <= stretch.branch.from; ip += 4) ran.push_back(ip);
      tracer.branch(stretch.branch);
    }
    tracer.exception(EtmException::irq, execution.address()).timestamp(time + kMillisecond);
  }
  Buffer recording(std::uint64_t end) {
    return stream.itrace_start({.time = kSecond})
        .fragment({.time = end}, tracer.take(), aux_flag::kRaw)
        .round()
        .pipe();
  }
  [[nodiscard]] static Numbers ips_in(const Result& result) { return Csv(result.out).numbers("ip"); }
  [[nodiscard]] static std::string apart(const Numbers& got, const Numbers& expected) {
    return first_difference(got, expected, hex);
  }

  PerfStream stream;
  EtmTracer tracer{{.ete = true}};
  Numbers ran;
};

TEST_CASE_METHOD(TraceBench, "trace is decoded with the code of its own time", "[jit]") {
  // Code that is replaced within milliseconds takes another way through the decoder.
  const std::uint64_t step = GENERATE(3 * kMillisecond, kSecond);
  const auto [clock, ahead] = GENERATE(table<Jitdump::Clock, std::uint64_t>(
      {{Jitdump::Clock::ticks, 0}, {Jitdump::Clock::monotonic, 90 * kSecond}}));
  const std::string engine = GENERATE("native", "opencsd");
  CAPTURE(step, ahead, engine);
  Jitdump dump(100, clock);
  stream.mmap({.time = kSecond}, dump.marker());
  std::uint64_t time = kSecond;
  for (const std::size_t which : {0U, 1U, 0U}) {
    dump.load_all(loads_of(program(which).image, time + ahead));
    run(which, time + kMillisecond);
    time += step;
  }
  install(dump.load_all(loads_of(program(1).image, time + ahead)));
  const Result direct = rows(recording(time), "ip,sym", {"--itrace=i1ie", "--decoder", engine, "-o", stored});
  CHECK(apart(ips_in(direct), ran).empty());
  CHECK(Csv(direct.out).column("sym").front() == program(0).image.symbols.front().name);
  CHECK_FALSE(contains(direct.err, "warning"));
  CHECK((checked({"-i", stored, "-o", "csv:-", "-F", "ip,sym"}).out == direct.out));
}

TEST_CASE_METHOD(TraceBench, "trace whose code has not come is kept, and decodes when it has", "[jit]") {
  Jitdump dump(100, GENERATE(Jitdump::Clock::ticks, Jitdump::Clock::monotonic));
  stream.mmap({.time = kSecond}, dump.marker());
  dump.load({kSecond, 0x130'0000, "stub", Buffer(4)});
  Command more{"-o", stored};
  SECTION("the dump lags") { install(dump); }
  SECTION("the dump is elsewhere") {}
  SECTION("the trace is deferred") { more.emplace_back("--defer"); }
  run(0, 2 * kSecond);
  const Result first = run_tracepipe(with_symfs(more), recording(3 * kSecond));
  CHECK(contains(first.err, more.size() == 2 ? "trace bytes are kept" : "trace bytes were deferred"));

  dump.load_all(loads_of(program(0).image, 2 * kSecond)).load_all(loads_of(program(1).image, 3 * kSecond));
  install(dump);
  CHECK(apart(ips_in(rows({}, "ip", {"-i", stored, "--itrace=i1ie"})), ran).empty());
}

bool is_asleep(const std::filesystem::path& thread) {
  std::string waits_in;
  std::ifstream(thread / "wchan") >> waits_in;
  return contains(waits_in, "nanosleep");
}

// Stops the program if it is caught in a decoder's pause, before it ends.
bool stop_in_pause(Child& child) {
  while (child.running()) {
    std::error_code gone;
    for (const auto& thread :
         std::filesystem::directory_iterator("/proc/" + std::to_string(child.pid()) + "/task", gone)) {
      std::string name;
      std::ifstream(thread.path() / "comm") >> name;
      if (name != "tp-decode" || !is_asleep(thread.path())) continue;
      child.signal(SIGSTOP);
      return true;
    }
  }
  return false;
}

TEST_CASE_METHOD(TraceBench, "code that arrives while the decoder waits leaves no gap", "[jit]") {
  const Child sleeper({"sleep", "60"});
  SKIP_UNLESS(eventually([&] { return is_asleep("/proc/" + std::to_string(sleeper.pid())); },
                         std::chrono::seconds(5)),
              "the kernel does not say where a thread waits");
  Jitdump dump(100, Jitdump::Clock::ticks);
  stream.mmap({.time = kSecond}, dump.marker());
  dump.load({kSecond, 0x130'0000, "stub", Buffer(4)});
  const Jitdump early = dump;
  dump.load_all(loads_of(program(0).image, 2 * kSecond));
  run(0, (2 * kSecond) + kMillisecond);
  const std::string input = dir.write("stream", recording(3 * kSecond));

  // On a busy machine, the pause can be over before it is seen, or before the stop takes hold.
  bool caught = false;
  Numbers got;
  for (int attempt = 0; attempt < 20 && got != ran; ++attempt) {
    install(early);
    Child child(tracepipe(with_symfs({input, "--itrace=i1ie", "-o", "csv:-", "-F", "ip"})));
    if (!stop_in_pause(child)) continue;
    caught = true;
    append_to(dump.path(), std::string(dump.bytes.begin() + std::ssize(early.bytes), dump.bytes.end()));
    child.signal(SIGCONT);
    got = ips_in(child.finish());
  }
  REQUIRE(caught);
  CHECK(apart(got, ran).empty());
}

TEST_CASE_METHOD(TraceBench, "code that may not be what ran gives gaps, and no flow", "[jit]") {
  Jitdump dump;
  stream.mmap({.time = kSecond}, dump.marker());
  // A loop of a branch that the runtime has since made conditional.
  ElfImage old;
  const std::uint64_t start = old.function("patched", {a64::kNop, a64::b(-4), a64::kNop, a64::b(-4)});
  tracer.start(start, 100).timestamp(2 * kSecond);
  tracer.branch({start + 4, start + 8, Transfer::conditional, false}).timestamp((2 * kSecond) + 1);
  dump.load({kSecond, 0x130'0000, "stub", Buffer(4)});
  std::string cause = "wrong_code";
  SECTION("it was patched") { dump.load_all(loads_of(old, kSecond)); }
  SECTION("it came later") {
    dump.load_all(loads_of(old, 4 * kSecond));
    cause = "no_code";
  }
  SECTION("what replaced it is still being written") {
    dump.load_all(loads_of(old, kSecond)).load_all(loads_of(old, kSecond + 1));
    dump.bytes.resize(dump.bytes.size() - 16);
    cause = "missing_binary";
  }
  install(dump);
  const Result result =
      run_tracepipe(with_symfs({"--itrace=i1ie", "-o", "csv:-", "-F", "ip,gap"}), recording(3 * kSecond));
  CHECK(Csv(result.out).column("gap") == Strings{cause});
}

TEST_CASE_METHOD(TraceBench, "trace in code with no dump says which flag makes one", "[jit]") {
  run(0, kSecond);
  CHECK(contains(run_tracepipe(with_symfs({"-o", "null"}), recording(2 * kSecond)).err,
                 "start node with --perf-prof"));
}

}  // namespace
}  // namespace jit_test
