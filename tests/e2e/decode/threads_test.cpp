// Whose trace it is, and which code was mapped when it ran.
#include "tests/e2e/decode/workbench.hpp"
#include "tests/synth/a64.hpp"

using namespace e2e;
using aux_flag::kRaw;

namespace {

// Another program at the same addresses.
struct TwoPrograms : Workbench {
  TwoPrograms() { install("/bin/other", other.image); }

  Program other{2};
  Execution other_execution{other, 0, 9};
};

}  // namespace

TEST_CASE_METHOD(Workbench,
                 "the configuration says which field holds the thread, whatever fields are present") {
  const auto [unit, tid] =
      GENERATE(std::pair(EtmUnit{.context_id = true, .vmid = true}, "101"),
               std::pair(EtmUnit{.context_id = true, .vmid = false}, "102"),
               std::pair(EtmUnit{.context_id = true, .vmid = true, .vmid_is_thread = false}, "102"),
               std::pair(EtmUnit{.context_id = false, .vmid = true, .vmid_is_thread = false}, "103"),
               std::pair(EtmUnit{.context_id = false, .vmid = false}, "103"));
  CAPTURE(unit.configr());
  EtmPackets packets(unit);
  packets.sync().trace_on().address(program().image.text_start(), {.vmid = 101, .context_id = 102});
  packets.timestamp(1000).atoms("E").timestamp(1100);
  PerfStream stream = etm({.unit = unit});
  for (const int thread : {101, 102, 103}) stream.fork({.tid = thread, .time = 10}, 100, 100);
  stream.switch_in({.tid = 103, .time = 900}).itrace_start({.tid = 103, .time = 901});
  stream.fragment({.tid = 103, .time = 2000}, packets.bytes(), kRaw).round();

  const Decoded got = instructions(stream.pipe(), {"--decoder", GENERATE("native", "opencsd")});
  CHECK(got.distinct("tid") == Strings{tid});
  CHECK(got.distinct("pid") == Strings{"100"});
}

TEST_CASE_METHOD(Workbench,
                 "where a container's trace lacks the promised thread, the side-band records name it") {
  const Traced piece = trace({.unit = {.vmid = false}});
  PerfStream stream = etm();
  stream.fork({.tid = 105, .time = 10}, 100, 100).itrace_start({.tid = 105, .time = 900});
  stream.fragment({.tid = 105, .time = 2000}, piece.bytes, kRaw).round();

  CHECK(difference(instructions(stream.pipe()).ips_where("tid", 105), piece.ips) == kSame);
}

TEST_CASE_METHOD(TwoPrograms, "processes that take turns in one fragment each run their own code") {
  const bool ids_in_trace = GENERATE(true, false);
  const char* const engine = GENERATE("native", "opencsd");
  CAPTURE(ids_in_trace, engine);
  const EtmUnit unit{.vmid = ids_in_trace};
  const Traced first = trace({.unit = unit});
  const Traced second = trace_of(other_execution, {.unit = unit, .tid = 200, .from = 2000});
  const Traced third = trace({.unit = unit, .from = 3000});
  PerfStream stream = etm({.unit = unit});
  stream.exec({.pid = 200, .time = 5}, "other")
      .mmap({.pid = 200, .time = 6}, other.image.mapping("/bin/other"));
  stream.switch_to({.pid = 0, .time = 900}, 100, 100).switch_to({.time = 1800}, 200, 200);
  stream.switch_to({.pid = 200, .time = 2800}, 100, 100);
  stream.fragment({.time = 4000}, first.bytes + second.bytes + third.bytes, kRaw).round();

  const Decoded got = decode(stream.pipe(), "ip,comm,dso", "i1i", {"--decoder", engine});
  CHECK(difference(got.ips(), first.ips + second.ips + third.ips) == kSame);
  CHECK(got.distinct("comm") == Strings{"app", "other", "app"});
  CHECK(got.distinct("dso") == Strings{kApp, "/bin/other", kApp});
}

TEST_CASE_METHOD(TwoPrograms,
                 "trace is read against the code of its own time, though it arrives after that is gone") {
  const std::string change = GENERATE("exec", "dlopen", "pid reuse");
  const char* const engine = GENERATE("native", "opencsd");
  CAPTURE(change, engine);
  const Traced before = trace();
  const Traced after = trace_of(other_execution, {.from = 2000});
  PerfStream stream = etm();
  if (change == "pid reuse")
    stream.exit({.time = 1600}).comm({.pid = 50, .time = 1601}, "other").fork({.time = 1700}, 50, 50);
  if (change == "exec") stream.exec({.time = 1700}, "other");
  stream.mmap({.time = 1800}, other.image.mapping("/bin/other")).exit({.time = 2900}).round();
  for (std::uint64_t time = 3000; time < 3005; ++time)
    stream.comm({.cpu = 1, .pid = 60, .time = time}, "idle").round();
  stream.fragment({.pid = 0, .time = 4000}, before.bytes + after.bytes, kRaw).round();

  const Decoded got = decode(stream.pipe(), "ip,comm,dso", "i1i", {"--decoder", engine});
  CHECK(difference(got.ips(), before.ips + after.ips) == kSame);
  CHECK(got.distinct("dso") == Strings{kApp, "/bin/other"});
  CHECK(got.distinct("comm") == (change == "dlopen" ? Strings{"app"} : Strings{"app", "other"}));
}

TEST_CASE_METHOD(TwoPrograms, "a child keeps what its parent had mapped at the fork") {
  const Traced child = trace({.tid = 300});
  PerfStream stream = etm();
  stream.fork({.pid = 300, .time = 100}, 100, 100).mmap({.time = 200}, other.image.mapping("/bin/other"));
  stream.fragment({.pid = 300, .time = 2000}, child.bytes, kRaw).round();

  const Decoded got = decode(stream.pipe(), "ip,pid,comm", "i1i");
  CHECK(difference(got.ips_where("pid", 300), child.ips) == kSame);
  CHECK(got.distinct("comm") == Strings{"app"});
}

TEST_CASE_METHOD(Workbench, "a mapping that perf reads a round after the trace that needs it still counts") {
  const Traced piece = trace();
  PerfStream stream = etm_stream();
  stream.fragment({.cpu = 0, .time = 2000}, piece.bytes, kRaw).round();
  stream.exec({.cpu = 1, .time = 1}, "app")
      .mmap({.cpu = 1, .time = 2}, program().image.mapping(kApp))
      .round();

  CHECK(difference(instructions(stream.pipe()).ips(), piece.ips) == kSame);
}

TEST_CASE_METHOD(TwoPrograms, "trace with no timestamps is read against the mappings at its fragment's end") {
  const EtmUnit unit{.timestamps = false};
  const Traced before = trace({.unit = unit});
  const Traced after = trace_of(other_execution, {.unit = unit});
  PerfStream stream = etm({.unit = unit});
  // This exec maps nothing at the old addresses until the first fragment has ended.
  stream.itrace_start({.time = 900})
      .exec({.time = 1500}, "other")
      .fragment({.time = 1600}, before.bytes, kRaw);
  stream.itrace_start({.time = 1700}).mmap({.time = 1800}, other.image.mapping("/bin/other"));
  stream.fragment({.time = 2600}, after.bytes, kRaw).round();

  CHECK(difference(instructions(stream.pipe()).ips(), before.ips + after.ips) == kSame);
}

TEST_CASE_METHOD(
    Workbench,
    "code is found through a mapping that starts at a later page of 64 KiB, and C++ is demangled") {
  ElfImage library{.base = 0};
  library.function("padding", std::vector<std::uint32_t>(0x4000, a64::kNop));
  const std::uint64_t function = library.function("_ZN5store3Map4findEi", {a64::kNop, a64::kRet});
  install("/lib/map.so", library);
  constexpr std::uint64_t kBias = 0xFFFF'8000'0000;
  PerfStream stream = etm();
  stream.mmap({.time = 5}, {.start = kBias + 0x1'0000,
                            .length = 0x1'0000,
                            .offset = 0x1'0000,
                            .path = "/lib/map.so",
                            .old_form = GENERATE(true, false)});
  stream.fragment({.time = 2000},
                  EtmPackets().sync().trace_on().address(kBias + function, {.vmid = 100}).atoms("E").bytes(),
                  kRaw);

  const Decoded got = decode(stream.pipe(), "ip,sym", "i1i");
  CHECK(got.ips() == pc_series(kBias + function, 2));
  CHECK(got.distinct("sym").at(0).starts_with("store::Map::find"));
}

TEST_CASE_METHOD(TwoPrograms, "a missing binary is named, and with nothing decoded the status is 3") {
  const Traced lost = trace_of(other_execution, {.tid = 200});
  const Traced found = trace({.from = 3000});
  PerfStream stream = etm();
  Mmap mapping = other.image.mapping("/bin/absent");
  mapping.build_id = std::string(40, 'e');
  stream.mmap({.pid = 200, .time = 5}, mapping)
      .fragment({.pid = 200, .time = 2000}, lost.bytes, kRaw)
      .round();

  const Decoded nothing = try_decode(stream.pipe(), "ip");
  CHECK(nothing.status == 3);
  CHECK(contains(nothing.err, "/bin/absent"));

  const Decoded some = instructions(stream.fragment({.time = 4000}, found.bytes, kRaw).round().pipe());
  CHECK(difference(some.ips(), found.ips) == kSame);
  CHECK(some.has_gap("missing_binary"));
  CHECK(contains(some.err, "/bin/absent"));
  CHECK(contains(some.err, "%"));
}

TEST_CASE_METHOD(Workbench,
                 "where the kernel keeps no ids in the register, the side-band records name the thread") {
  const Traced piece = trace({.tid = 0});
  PerfStream stream = etm();
  stream.fork({.tid = 105, .time = 10}, 100, 100).itrace_start({.tid = 105, .time = 900});
  stream.fragment({.tid = 105, .time = 2000}, piece.bytes, kRaw).round();

  CHECK(difference(instructions(stream.pipe()).ips_where("tid", 105), piece.ips) == kSame);
}
