// SPE records, ordinary samples and branch stacks.
#include <algorithm>

#include "tests/e2e/decode/workbench.hpp"

using namespace e2e;
using namespace spe_event;

namespace {

constexpr std::uint64_t kPc = 0x40'1000;

Buffer one_fragment(const std::vector<SpeRecord>& records) {
  return Workbench::spe()
      .switch_in({.time = 900})
      .fragment({.time = 9000}, spe_bytes(records))
      .round()
      .pipe();
}

}  // namespace

TEST_CASE_METHOD(Workbench, "every SPE record is a sample with all its fields, also through a .tpz") {
  const bool extended = GENERATE(false, true);
  Buffer input = one_fragment(
      {{.pc = kPc,
        .context = 100,
        .operation = spe_op::kLoad,
        .events = kRetired | kL1dAccess | kL1dMiss | (std::uint64_t{1} << 50U),
        .issue_latency = 3,
        .total_latency = 4095,
        .data_address = 0x2A00'FFFF'1234'5678,  // With a tag.
        .translation_latency = 7,
        .physical_address = 0x80'1234'5678,
        .source = 0x1234,
        .timestamp = 1001,
        .extended_headers = extended},
       {.pc = 0xFFFF'8000'0800'0000,
        .operation = spe_op::kConditional,
        .events = kMispredicted,
        .target = 0xFFFF'8000'0800'0040,
        .previous_target = kPc,
        .timestamp = 1002,
        .padded_size = 64},
       {.pc = kPc + 4, .operation = spe_op::kStore, .data_address = 0xFFFF'0000'0000'0008, .timestamp = 1003},
       {.pc = kPc + 8, .timestamp = 1004}});
  if (GENERATE(false, true)) {
    const Result stored = run_tracepipe({"--symfs", symfs, "-o", "tpz:-"}, input);
    REQUIRE(stored.status == 0);
    input = part_of(view_of(stored.out), 0);
  }

  const Decoded got = decode(
      input, "time,ip,el,addr,phys_addr,total_lat,issue_lat,xlat_lat,spe_events,spe_source,prev_target,sym",
      "o");
  CHECK(got.rows() ==
        Rows{{"1001", "0x401000", "0", "0xffff12345678", "0x8012345678", "4095", "3", "7", "0x400000000000e",
              "4660", "", "main"},
             {"1002", "0xffff800008000000", "2", "0xffff800008000040", "", "", "", "", "0x80", "", "0x401000",
              ""},
             {"1003", "0x401004", "0", "0xffff000000000008", "", "", "", "", "", "", "", "main"},
             {"1004", "0x401008", "0", "", "", "", "", "", "", "", "", "main"}});
}

TEST_CASE_METHOD(Workbench, "perf's classes of SPE samples come on request") {
  const Buffer input = one_fragment(
      {{.pc = kPc,
        .operation = spe_op::kLoad,
        .events = kL1dAccess | kL1dMiss | kLlcAccess | kTlbAccess | kRemote,
        .timestamp = 1001},
       {.pc = kPc, .operation = spe_op::kStore, .events = kLlcMiss | kTlbMiss, .timestamp = 1002},
       {.pc = kPc, .operation = spe_op::kOther, .events = kRetired, .timestamp = 1003}});
  const auto [letter, events] = GENERATE(
      std::pair("f", Strings{"l1d-miss", "l1d-access"}), std::pair("m", Strings{"llc-access", "llc-miss"}),
      std::pair("t", Strings{"tlb-access", "tlb-miss"}), std::pair("a", Strings{"remote-access"}),
      std::pair("M", Strings{"memory", "memory"}));
  CHECK(decode(input, "event", letter).samples.column("event") == events);
}

TEST_CASE_METHOD(Workbench, "a data source is named by its own CPU's model") {
  const Buffer load = spe_bytes(
      {{.pc = kPc, .operation = spe_op::kLoad, .events = kRetired, .source = 8, .timestamp = 1000}});
  const unsigned version = GENERATE(1U, 2U);
  PerfStream stream =
      spe({.rings = {.cpus = {2, 5}}, .version = version, .midrs = {kNeoverseN1, kAmpereOne}});
  stream.fragment({.cpu = 2, .time = 2000}, load).fragment({.cpu = 5, .time = 2000}, load).round();

  // Code 8 is a hit in L2 on Neoverse and in L1 on AmpereOne. Version 1 knows only the first CPU's model.
  const std::string level2 = "0x400100442";
  const std::string level1 = "0x200100142";
  CHECK(decode(stream.pipe(), "spe_source,data_src").rows_by_cpu() ==
        Rows{{"8", level2, "2"}, {"8", version == 2 ? level1 : level2, "5"}});
}

TEST_CASE_METHOD(Workbench, "unknown SPE packets are skipped by their length") {
  const Buffer unknown_counter{0x21, 0x9E, 0x71, 0x71};
  const Buffer unknown_address{0xB6, 1, 1, 1, 1, 1, 1, 1, 1};
  const Buffer bytes = unknown_counter + unknown_address + spe_series(kPc, 3, 1000);
  const Decoded got = decode(spe().fragment({.time = 2000}, bytes).round().pipe(), "ip");
  CHECK(got.ips() == pc_series(kPc, 3));
  CHECK(got.gaps == kNoGaps);
}

TEST_CASE_METHOD(Workbench, "of a record's two context packets, that of EL2 names the thread") {
  const Buffer el1{0x64, 7, 0, 0, 0};
  const Buffer el2{0x65, 100, 0, 0, 0};
  const Buffer rest = spe_bytes({{.pc = kPc, .timestamp = 1000}});
  const Decoded got =
      decode(spe().fragment({.time = 2000}, el1 + el2 + rest + el2 + el1 + rest).round().pipe(), "ip,tid");
  CHECK(got.rows() == Rows{{"0x401000", "100"}, {"0x401000", "100"}});
  CHECK(got.gaps == kNoGaps);
}

TEST_CASE_METHOD(Workbench, "an SPE record that is cut short does not run on into the next fragment") {
  PerfStream stream = spe();
  stream.fragment({.time = 1500}, part_of(spe_series(kPc, 3, 1000), 0, 64 + 12),
                  aux_flag::kTruncated | aux_flag::kPartial);
  stream.fragment({.time = 2500}, spe_series(kPc + 64, 2, 2000), aux_flag::kCollision).round();

  const Decoded got = decode(stream.pipe(), "ip");
  CHECK(got.ips() == pc_series(kPc, 2) + pc_series(kPc + 64, 2));
  for (const char* cause : {"partial_record", "truncated", "collision"}) CHECK(got.has_gap(cause));
}

TEST_CASE_METHOD(Workbench, "SPE without timestamps keeps its order, and its ring's thread") {
  const bool timed = GENERATE(true, false);
  PerfStream stream = spe(
      {.rings = {.threads = {100, 101}}, .timestamps = false, .timed = timed, .conversion = std::nullopt});
  stream.fork({.tid = 101, .time = 10}, 100, 100);
  stream.fragment({.tid = 101, .time = 1000}, spe_bytes({{.pc = kPc + 8}, {.pc = kPc}})).round();
  stream.fragment({.tid = 100, .time = 2000}, spe_bytes({{.pc = kPc + 4}})).round();

  CHECK(decode(stream.pipe(), "ip,tid,sym").rows() ==
        Rows{{"0x401008", "101", "main"}, {"0x401000", "101", "main"}, {"0x401004", "100", "main"}});
}

TEST_CASE_METHOD(Workbench, "SPE snapshots of a wrapped ring repeat no record") {
  constexpr std::size_t kRing = 4096;
  const Buffer written = spe_series(kPc, 300, 1000);
  PerfStream stream = spe();
  std::size_t committed = 0;
  // Each is the whole ring, oldest byte first, at an offset inside the ring.
  for (const std::size_t records : {200U, 250U, 300U}) {
    const std::size_t head = records * 32;
    stream.aux({.time = 1000 + records}, head, head - committed, aux_flag::kOverwrite).round();
    stream.auxtrace({}, head % kRing, part_of(written, head - kRing, head));
    committed = head;
  }

  // The first record of a wrapped ring may be the tail of one, so it can be left out.
  const Numbers got = decode(stream.pipe(), "ip").ips();
  const std::size_t oldest = got.size() == 228 ? 72 : 73;
  CHECK(difference(got, pc_series(kPc + (4 * oldest), 300 - oldest)) == kSame);
}

TEST_CASE_METHOD(Workbench, "without context packets, switch records say whose SPE record it is") {
  const bool cpu_wide = GENERATE(true, false);
  CAPTURE(cpu_wide);
  PerfStream stream = spe();
  stream.fork({.tid = 101, .time = 10}, 100, 100);
  const Buffer first = spe_bytes({{.pc = kPc, .timestamp = 1100}});
  const Buffer second = spe_bytes({{.pc = kPc, .timestamp = 2100}});
  if (cpu_wide) {
    stream.switch_to({.pid = 0, .time = 1000}, 100, 101).switch_to({.tid = 101, .time = 2000}, 100, 100);
    stream.fragment({.time = 3000}, first + second);
  } else {
    stream.switch_in({.tid = 101, .time = 1000}).itrace_start({.tid = 101, .time = 1001});
    stream.fragment({.tid = 101, .time = 1500}, first).switch_out({.tid = 101, .time = 1501});
    stream.switch_in({.time = 2000}).itrace_start({.time = 2001}).fragment({.time = 2500}, second);
  }
  CHECK(decode(stream.round().pipe(), "pid,tid").rows() == Rows{{"100", "101"}, {"100", "100"}});
}

TEST_CASE_METHOD(Workbench,
                 "context packets from outside the recorder's PID namespace do not decide the thread") {
  // Either no record mentions the numbers, or they happen to be those of the other thread.
  const auto [outer_100, outer_101] = GENERATE(std::pair(77'000U, 77'001U), std::pair(101U, 100U));
  CAPTURE(outer_100);
  PerfStream stream = spe();
  stream.fork({.tid = 101, .time = 10}, 100, 100).switch_to({.pid = 0, .time = 900}, 100, 100);
  Buffer bytes;
  Numbers expected;
  for (std::uint64_t turn = 0; turn < 10; ++turn) {
    const int tid = turn % 2 == 0 ? 100 : 101;
    append(bytes, spe_series(kPc, 40, 1'000'000 * (turn + 1), 20'000, tid == 100 ? outer_100 : outer_101));
    stream.switch_to({.tid = tid, .time = (1'000'000 * (turn + 1)) + 900'000}, 100, 201 - tid);
    expected.insert(expected.end(), 40, static_cast<std::uint64_t>(tid));
  }

  const Decoded got = decode(stream.fragment({.time = 12'000'000}, bytes).round().pipe(), "tid,sym");
  CHECK(difference(got.samples.numbers("tid"), expected) == kSame);
  CHECK(got.counters.at("foreign_contexts") > 0);
  CHECK(contains(got.err, "namespace"));
}

TEST_CASE_METHOD(Workbench, "a context packet outweighs a switch record that is a moment off") {
  PerfStream stream = spe();
  stream.fork({.tid = 101, .time = 10}, 100, 100).switch_to({.pid = 0, .time = 900}, 100, 100);
  stream.switch_to({.time = 2'000'100}, 100, 101);
  stream.fragment({.time = 4'000'000},
                  spe_series(kPc, 50, 1'000'000, 20'000, 100) + spe_series(kPc, 50, 2'000'000, 20'000, 101));

  const Decoded got = decode(stream.round().pipe(), "tid");
  CHECK(difference(got.samples.numbers("tid"), Numbers(50, 100) + Numbers(50, 101)) == kSame);
  CHECK(got.counters.at("foreign_contexts") == 0);
}

TEST_CASE_METHOD(Workbench, "a context is believed if most of a long fragment bears it out") {
  PerfStream stream = spe();
  stream.fork({.tid = 101, .time = 10}, 100, 100).switch_to({.pid = 0, .time = 900}, 100, 100);
  // The switch record comes 90 KB of records too late.
  stream.switch_to({.time = 1'400'000}, 100, 101);
  stream.fragment({.time = 9'000'000}, spe_series(kPc, 5000, 1000, 1000, 101));

  const Decoded got = decode(stream.round().pipe(), "tid");
  CHECK(difference(got.samples.numbers("tid"), Numbers(5000, 101)) == kSame);
}

TEST_CASE_METHOD(Workbench, "a foreign context is not believed for the start of a long fragment") {
  PerfStream stream = spe();
  stream.fork({.tid = 101, .time = 10}, 100, 100).switch_to({.pid = 0, .time = 900}, 100, 100);
  // Thread 100 is 101 outside the namespace. Its first 90 KB come just before thread 101 runs.
  stream.switch_to({.time = 16'000}, 100, 101).switch_to({.tid = 101, .time = 100'000}, 100, 100);
  stream.fragment({.time = 9'000'000},
                  spe_series(kPc, 1400, 1000, 10, 101) + spe_series(kPc, 4000, 1'000'000, 1000, 101));

  const Decoded got = decode(stream.round().pipe(), "tid");
  CHECK(difference(got.samples.numbers("tid"), Numbers(5400, 100)) == kSame);
}

TEST_CASE_METHOD(Workbench, "a branch stack keeps every entry, and half entries as they are") {
  constexpr std::uint64_t kAnyBranch = 0b1011;
  const std::uint64_t with_index = GENERATE(0U, 1U << 17U);
  PerfStream stream = with_app(sample_stream(
      {{.sample_type = field::kUsual | field::kBranchStack, .branch_sample_type = kAnyBranch | with_index}}));
  // A mapping at 0, which a missing end must not be looked up in.
  stream.mmap({.time = 3}, {.start = 0, .length = 0x1000, .offset = 0x1000, .path = kApp});
  stream.sample(
      {.time = 10},
      {.ip = kPc,
       .branches = {
           {.from = kPc + 4, .to = kPc, .type = 1, .cycles = 65535, .mispredicted = true, .privilege = 1},
           {.from = 0, .to = kPc + 4, .type = 11, .cycles = 9, .predicted = false, .privilege = 1},
           {.from = kPc, .to = 0, .type = 7},
           {.from = kPc, .to = 0xFFFF'8000'0000'0400, .type = 15, .privilege = 2, .new_type = 1}}});
  stream.sample({.time = 11}, {.ip = kPc}).round();

  const Decoded got = decode(stream.pipe(), "brstack,brstack_priv,brstacksym");
  CHECK(got.samples.column("brstack") ==
        Strings{
            "0x401004/0x401000/M/-/-/65535/COND/- 0x0/0x401004/-/-/-/9/ERET/- 0x401000/0x0/P/-/-/0/SYSCALL/- "
            "0x401000/0xffff800000000400/P/-/-/0/FAULT_DATA/-",
            ""});
  CHECK(got.samples.column("brstack_priv").at(0) == "user user - kernel");
  CHECK(words_of(got.samples.column("brstacksym").at(0)).at(1).starts_with("[unknown]/main+0x4/"));
}

TEST_CASE_METHOD(Workbench,
                 "samples of events with different layouts are told apart, with their call chains") {
  using namespace field;
  const std::uint32_t attr_size = GENERATE(112U, 136U, 144U);
  const Event plain{
      .name = "instructions", .config = 1, .period = 5000, .sample_type = kUsual, .attr_size = attr_size};
  const Event rich{.name = "mem-loads",
                   .sample_type = kUsual | kAddr | kId | kStreamId | kPeriod | kRead | kCallchain | kRaw |
                                  kRegsUser | kStackUser | kWeight | kDataSource | kPhysAddr,
                   .attr_size = attr_size};
  PerfStream stream = with_app(sample_stream({plain, rich}));
  stream.sample({.time = 10, .event = 1},
                {.ip = 0xFFFF'8000'0000'0010,
                 .period = 3,
                 .address = 0x5000,
                 .callchain = {kKernelContext, 0xFFFF'8000'0000'0010, kUserContext, kPc, kPc + 8},
                 .weight = 44,
                 .data_source = 0x142,
                 .physical_address = 0x6000});
  stream.sample({.time = 11}, {.ip = kPc}).round();

  CHECK(decode(stream.pipe(), "event,period,addr,callchain,weight,data_src,phys_addr").rows() ==
        Rows{{"mem-loads", "3", "0x5000", "0xffff800000000010 0x401000 0x401008", "44", "0x142", "0x6000"},
             {"instructions", "5000", "", "", "", "", ""}});
}

TEST_CASE_METHOD(Workbench, "a live perf record stores the samples that perf script prints from a copy") {
  SKIP_WITHOUT_TOOL("perf");
  const Launch here{.folder = dir.path()};
  const std::string record = "perf record -q -e cpu-clock -F 997 -g -o - -- ";
  SKIP_UNLESS(run_shell(record + "true > probe", {}, here).status == 0, "perf may not record here");
  const Result live = run_shell(record +
                                    "bash -c 'for ((i = 0; i < 40000; i++)); do :; done; ls -lR /usr/include "
                                    "> /dev/null' | tee copy | " +
                                    shell_words(tracepipe({"-o", "live.tpz"})),
                                {}, here);
  INFO(live.err);
  REQUIRE(live.status == 0);

  Rows expected;
  for (const std::string& line :
       lines_of(run_shell("perf script -i - -G --ns -F tid,time,period,ip < copy", {}, here).out)) {
    Strings row = words_of(line);
    std::erase_if(row.at(1), [](char letter) { return letter == '.' || letter == ':'; });
    expected.push_back({row[0], std::to_string(number_of(row[1])), row.at(2), "0x" + row.at(3)});
  }
  const Result printed = run_shell(
      "perf script -i - -D < copy | grep -E '^\\.{5} +[0-9]+: [0-9a-f]{16}$' | grep -vc ' fffffffffffff'", {},
      here);

  const Decoded got = decode(view_of(dir.read("live.tpz")), "tid,time,period,ip,callchain");
  Rows rows = got.rows();
  std::uint64_t frames = 0;
  for (Strings& row : rows) {
    frames += words_of(row.back()).size();
    row.pop_back();
  }
  std::ranges::sort(rows);
  std::ranges::sort(expected);
  CHECK(expected.size() > 10);
  CHECK(difference(rows, expected) == kSame);
  CHECK(frames == number_of(printed.out));
}

TEST_CASE_METHOD(Workbench, "a stretch of End packets is a gap, and not a sample for each byte") {
  PerfStream stream = spe();
  stream.fragment({.time = 3000},
                  spe_series(kPc, 3, 1000) + Buffer(4000, 0x01) + spe_series(kPc + 12, 3, 2000));

  const Decoded got = decode(stream.round().pipe(), "ip");
  CHECK(got.ips() == pc_series(kPc, 6));
  CHECK(got.gaps == Strings{"bad_packet"});
}

TEST_CASE_METHOD(Workbench, "with perf record -k, SPE's times move to the clock of the other records") {
  const std::uint64_t ahead = GENERATE(std::uint64_t{7'000'000}, std::uint64_t{0} - 400'000);
  PerfStream stream = spe({.own_clock = true});
  // The first AUX record comes at once. The second is late, and its samples must not follow it.
  stream.fragment({.time = 1'000'200 + ahead}, spe_series(kPc, 3, 1'000'000, 100));
  stream.fragment({.time = 1'002'000 + ahead}, spe_series(kPc, 2, 1'000'500, 100));
  const Decoded decoded = decode(stream.round().pipe(), "time");
  Numbers times;
  for (std::string time : decoded.samples.column("time")) {
    std::erase(time, '.');
    times.push_back(std::stoull(time) - ahead);
  }
  CHECK(times == Numbers{1'000'000, 1'000'100, 1'000'200, 1'000'500, 1'000'600});
  CHECK(contains(decoded.err, "estimates"));
}
