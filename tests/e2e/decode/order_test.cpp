// The reorder window, and all that must make no difference to the samples.
#include <algorithm>

#include "tests/e2e/decode/workbench.hpp"

using namespace e2e;

namespace {

constexpr std::uint64_t kPc = 0x40'1000;
constexpr std::uint64_t kSecond = 1'000'000'000;
constexpr int kCpus = 4;

// Fragments as the drivers committed them, to be delivered in any way that perf might.
struct Commits {
  struct Fragment {
    Stamp stamp;
    Buffer bytes;
  };

  Commits(Workbench& bench, const std::string& trace_kind) : kind(trace_kind) {
    Random random(1);
    for (std::uint64_t index = 0; index < 60; ++index) {
      const int cpu = static_cast<int>(random.below(kCpus));
      const std::uint64_t start = 1000 * (index + 1);
      const std::uint32_t size = random.between(1, 200);
      Traced piece{spe_series(kPc + (index * 64), size, start), pc_series(kPc + (index * 64), size)};
      if (kind != "spe") piece = bench.trace({.from = start, .branches = static_cast<int>(size)});
      if (kind == "framed") piece.bytes = framed(trace_id_of(cpu), piece.bytes);
      fragments.push_back({{.cpu = cpu, .time = start + 600}, piece.bytes});
      ran[cpu] = ran[cpu] + piece.ips;
    }
  }

  // A round visits each ring, and writes its AUX records and then its bytes. The newest commit of a
  // ring can fall between the two, or be published so late that only its AUX record is seen.
  [[nodiscard]] Buffer delivered(std::uint64_t seed, Compression compression = Compression::none) const {
    struct Ring {
      std::vector<const Fragment*> committed;
      std::size_t announced = 0, sent = 0;
      std::uint64_t announced_bytes = 0, sent_bytes = 0;
    };
    Random random(seed);
    PerfStream stream = kind == "spe" ? spe_stream() : etm_stream();
    stream = Workbench::with_app(stream.compress(compression, 50));
    std::vector<Ring> rings(kCpus);
    for (std::size_t next = 0, last_rounds = 2; last_rounds != 0; stream.round()) {
      if (next == fragments.size()) --last_rounds;
      for (std::uint32_t count = random.between(1, 8); count != 0 && next < fragments.size();
           --count, ++next) {
        rings[static_cast<std::size_t>(fragments[next].stamp.cpu)].committed.push_back(&fragments[next]);
      }
      for (Ring& ring : rings) {
        const bool fresh = ring.committed.size() > std::max(ring.announced, ring.sent);
        const std::uint32_t race = fresh ? random.below(3) : 0;
        for (; ring.announced + (race == 1 ? 1 : 0) < ring.committed.size(); ++ring.announced) {
          const Fragment& fragment = *ring.committed[ring.announced];
          stream.aux(fragment.stamp, ring.announced_bytes, fragment.bytes.size(),
                     kind == "raw" ? aux_flag::kRaw : 0);
          ring.announced_bytes += fragment.bytes.size();
        }
        Buffer payload;
        for (; ring.sent + (race == 2 ? 1 : 0) < ring.committed.size(); ++ring.sent)
          append(payload, ring.committed[ring.sent]->bytes);
        if (!payload.empty()) stream.auxtrace(ring.committed[0]->stamp, ring.sent_bytes, payload);
        ring.sent_bytes += payload.size();
      }
    }
    return stream.pipe();
  }

  void check(const Decoded& got) const {
    INFO(got.err);
    CHECK(got.status == 0);
    for (const auto& [cpu, ips] : ran) CHECK(difference(got.ips_where("cpu", cpu), ips) == kSame);
    CHECK(got.gaps == kNoGaps);
  }

  [[nodiscard]] std::string view() const { return kind == "spe" ? "o" : "i1i"; }

  std::string kind;
  std::vector<Fragment> fragments;
  std::map<int, Numbers> ran;
};

}  // namespace

TEST_CASE_METHOD(Workbench, "any legal order of AUX records and bytes gives each CPU the same samples") {
  const Commits commits(*this, GENERATE("raw", "framed", "spe"));
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    CAPTURE(commits.kind, seed);
    const Decoded got =
        decode(commits.delivered(seed, static_cast<Compression>(seed % 3)), "ip,time", commits.view());
    commits.check(got);
    CHECK(std::ranges::is_sorted(got.samples.numbers("time")));
  }
}

TEST_CASE_METHOD(Workbench, "any cutting of the input gives each CPU the same samples") {
  const Commits commits(*this, GENERATE("raw", "framed", "spe"));
  for (std::uint64_t seed = 0; seed < 2; ++seed) {
    CAPTURE(commits.kind, seed);
    const Buffer input = commits.delivered(seed, static_cast<Compression>(seed));
    Random random(seed);
    Child child(tracepipe(arguments("ip", commits.view())));
    for (View rest = input; !rest.empty();) {
      const std::size_t most = rest.size() + 40 > input.size() || random.percent(50) ? 7 : input.size() / 40;
      const std::size_t size = std::min<std::size_t>(rest.size(), 1 + random.below(most));
      REQUIRE(child.feed(rest.first(size)));
      child.wait_until_read();
      rest = rest.subspan(size);
    }
    commits.check(read(child.finish()));
  }
}

TEST_CASE_METHOD(Workbench, "no CPU's samples depend on -j, --window or a trip through a .tpz") {
  const Command kind =
      GENERATE(Command{"--raw"}, Command{"--framed"}, Command{"--kind", "spe", "--size", "0.3"});
  CAPTURE(kind);
  const Result demo = run(tracepipe_demo(
      Command{"--symfs", symfs, "--size", "0.02", "--fragment", "600", "--processes", "9", "--churn", "30"} +
      kind));
  const std::string fields = "pid,tid,comm,time,ip,sym,addr,flags,total_lat,phys_addr";
  const Rows expected = decode(view_of(demo.out), fields, "", {"-j1"}).rows_by_cpu();
  CHECK(expected.size() > 1000);

  for (const Command& options : {Command{"-j2"}, {"-j7", "--window", "1ns"}, {"-j3", "--window", "inf"}}) {
    CAPTURE(options);
    CHECK(difference(decode(view_of(demo.out), fields, "", options).rows_by_cpu(), expected) == kSame);
  }
  const Result stored = run_tracepipe({"--symfs", symfs, "-j3", "-o", "tpz:-"}, view_of(demo.out));
  symfs = dir.path();
  CHECK(difference(decode(view_of(stored.out), fields).rows_by_cpu(), expected) == kSame);
}

TEST_CASE_METHOD(Workbench,
                 "within the window, samples are in time order though one CPU delivers rounds later") {
  PerfStream stream = spe();
  for (std::uint64_t round = 0; round < 10; ++round) {
    stream.fragment({.cpu = 0, .time = 1100 + (100 * round)}, spe_series(kPc, 10, 1000 + (100 * round), 10))
        .round();
  }
  stream.fragment({.cpu = 1, .time = 2100}, spe_series(kPc, 100, 1005, 10)).round();

  const Decoded got = decode(stream.pipe(), "time,late", "", {"-j3"});
  Numbers every_fifth;
  for (std::uint64_t time = 1000; time < 2000; time += 5) every_fifth.push_back(time);
  CHECK(difference(got.samples.numbers("time"), every_fifth) == kSame);
  CHECK(got.distinct("late") == Strings{"0"});
}

TEST_CASE_METHOD(Workbench,
                 "an idle CPU does not hold output back, and its samples are then kept, marked and counted") {
  PerfStream stream = spe();
  stream.itrace_start({.cpu = 0, .time = 900}).itrace_start({.cpu = 1, .time = 900});
  for (std::uint64_t second = 1; second <= 10; ++second) {
    stream
        .fragment({.cpu = 0, .time = (second * kSecond) + 10},
                  spe_series(kPc + (4 * second), 1, second * kSecond))
        .round();
  }
  const auto [window, released] = GENERATE(std::pair("50ms", 10U), std::pair("5s", 3U));
  Child child(tracepipe(arguments("ip,late", "", {"--window", window})));
  child.feed(stream.take());
  const std::string awaited = hex(kPc + (std::uint64_t{4} * released));
  REQUIRE(eventually([&] { return contains(child.out(), awaited); }));

  child.feed(stream.fragment({.cpu = 1, .time = 11 * kSecond}, spe_series(kPc + 0x100, 3, kSecond + 5))
                 .round()
                 .take());
  const Decoded got = read(child.finish());
  CHECK(got.ips_where("late", 0) == pc_series(kPc + 4, 10));
  CHECK(got.ips_where("late", 1) == pc_series(kPc + 0x100, 3));
  CHECK(got.counters.at("late_samples") == 3);
}

TEST_CASE_METHOD(Workbench, "trace whose next round never comes is decoded once input is quiet") {
  const Traced piece = trace();
  Child child(tracepipe(arguments("ip", "i1i", {"--window", "50ms"})));
  child.feed(etm().fragment({.time = 2000}, piece.bytes, aux_flag::kRaw).round().pipe());
  CHECK(eventually([&] { return lines_of(child.out()).size() == piece.ips.size() + 1; }));
  CHECK(difference(read(child.finish()).ips(), piece.ips) == kSame);
}
