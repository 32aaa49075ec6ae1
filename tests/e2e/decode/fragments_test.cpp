// CoreSight bytes on their way to a decoder: AUX records, frames, rings, trace ids and snapshots.
#include "tests/e2e/decode/workbench.hpp"

using namespace e2e;
using aux_flag::kRaw;

namespace {

const EtmUnit kEtm4{.ete = false};

}  // namespace

TEST_CASE_METHOD(Workbench, "decoding does not run across the border of two fragments in one payload") {
  const Traced first = trace();
  const Buffer cut_in_a_packet = first.bytes + Buffer{0x9D, 0x01, 0x02};
  const Buffer headless = unsynced();
  const Traced second = trace({.from = 2000});
  const Buffer resumed = headless + second.bytes;

  PerfStream stream = etm();
  stream.aux({.time = 1600}, 0, cut_in_a_packet.size(), kRaw)
      .aux({.time = 2600}, cut_in_a_packet.size(), resumed.size(), kRaw);
  stream.auxtrace({}, 0, cut_in_a_packet + resumed).round();

  const Decoded got = instructions(stream.pipe(), {"--decoder", GENERATE("native", "opencsd")});
  CHECK(difference(got.ips(), first.ips + second.ips) == kSame);
  CHECK(got.has_gap("no_sync"));
  CHECK(got.counters.at("fragments") == 2);
}

TEST_CASE_METHOD(Workbench, "each AUX record's flags say whether its bytes are framed or raw") {
  const Traced raw = trace();
  const Traced in_frames = trace();
  PerfStream stream = etm();
  stream.fragment({.cpu = 0, .time = 2000}, raw.bytes, kRaw);
  stream.fragment({.cpu = 1, .time = 2000}, framed(trace_id_of(1), in_frames.bytes)).round();

  const Decoded got = instructions(stream.pipe());
  CHECK(difference(got.ips_where("cpu", 0), raw.ips) == kSame);
  CHECK(difference(got.ips_where("cpu", 1), in_frames.ips) == kSame);
  CHECK(got.gaps.empty());
}

TEST_CASE_METHOD(Workbench, "the driver's filler and perf's padding are neither trace nor loss") {
  PerfStream stream = etm();
  Numbers ran;
  std::uint64_t offset = 0;
  for (std::uint64_t index = 0; index < 8; ++index) {
    const Traced piece = trace({.from = 1000 * (index + 1)});
    const Buffer skipped(index * 9, 0x70);
    const Buffer fragment = Buffer(index == 3 ? 256 : 0, 0x70) + piece.bytes;
    stream.aux({.time = (1000 * index) + 1900}, offset + skipped.size(), fragment.size(), kRaw);
    stream.auxtrace({}, offset, skipped + fragment).round();
    offset += skipped.size() + fragment.size();
    ran = ran + piece.ips;
  }
  stream.auxtrace({}, offset, Buffer(61, 0x70)).round();

  const Decoded got = instructions(stream.pipe());
  CHECK(difference(got.ips(), ran) == kSame);
  CHECK(got.gaps == kNoGaps);
}

TEST_CASE_METHOD(Workbench, "a barrier restarts the decoders behind its sink") {
  const Traced before = trace({.unit = kEtm4});
  const Buffer headless = unsynced(kEtm4);
  const Traced after = trace({.unit = kEtm4, .from = 2000});
  Frames frames;
  frames.add(trace_id_of(0), before.bytes).barrier().add(trace_id_of(0), headless + after.bytes);

  const Decoded got =
      instructions(etm({.unit = kEtm4}).fragment({.time = 3000}, frames.take()).round().pipe());
  CHECK(difference(got.ips(), before.ips + after.ips) == kSame);
  CHECK(got.has_gap("sink_wrapped"));
}

TEST_CASE_METHOD(Workbench, "a loss flag gives a gap on its CPU and costs no sample") {
  const auto [flag, cause] =
      GENERATE(std::pair(aux_flag::kTruncated, "truncated"), std::pair(aux_flag::kCollision, "collision"));
  const bool on_empty_record = GENERATE(false, true);
  const Traced first = trace();
  const Traced second = trace({.from = 2000});
  PerfStream stream = etm();
  stream.fragment({.cpu = 2, .time = 1600}, first.bytes, kRaw | (on_empty_record ? 0 : flag));
  if (on_empty_record) stream.aux({.cpu = 2, .time = 1700}, first.bytes.size(), 0, kRaw | flag);
  stream.round().fragment({.cpu = 2, .time = 2600}, second.bytes, kRaw).round();

  const Decoded got = instructions(stream.pipe());
  CHECK(difference(got.ips(), first.ips + second.ips) == kSame);
  CHECK(got.gaps == Strings{cause});
  CHECK(got.gap_cpus == Strings{"2"});
  CHECK(contains(got.err, cause));
}

TEST_CASE_METHOD(Workbench, "bytes whose AUX record was lost are decoded, with a gap") {
  const Traced first = trace();
  const Traced orphan = trace({.from = 2000});
  const Traced last = trace({.from = 3000});
  PerfStream stream = etm();
  stream.fragment({.time = 1600}, first.bytes, kRaw).round();
  stream.auxtrace({}, first.bytes.size(), orphan.bytes).round();
  stream.lost({.time = 2900}, 3).fragment({.time = 3600}, last.bytes, kRaw).round();

  const Decoded got = instructions(stream.pipe());
  CHECK(difference(got.ips(), first.ips + orphan.ips + last.ips) == kSame);
  CHECK(got.has_gap("lost_aux_record"));
  CHECK(got.has_gap("lost_records"));
  CHECK(got.counters.at("lost_records") == 3);
}

TEST_CASE_METHOD(Workbench, "an AUX record whose bytes never come is a gap") {
  const Traced piece = trace({.from = 2000});
  PerfStream stream = etm();
  stream.aux({.time = 1600}, 0, 4096, kRaw).round();
  stream.aux({.time = 2600}, 4096, piece.bytes.size(), kRaw).auxtrace({}, 4096, piece.bytes).round();

  const Decoded got = instructions(stream.pipe());
  CHECK(difference(got.ips(), piece.ips) == kSame);
  CHECK(got.gaps == Strings{"missing_bytes"});
}

TEST_CASE_METHOD(Workbench, "per-thread rings follow their threads from CPU to CPU, with no times or ids") {
  const EtmUnit unit{.timestamps = false, .vmid = false};
  PerfStream stream = etm({.unit = unit, .rings = {.threads = {100, 101}}, .timed = false});
  stream.fork({.tid = 101}, 100, 100);
  std::map<int, Numbers> by_thread;
  std::map<int, Numbers> by_cpu;
  for (const auto& [tid, cpu] : {std::pair(100, 0), {101, 1}, {100, 2}, {101, 0}}) {
    const Traced piece = trace({.unit = unit});
    stream.itrace_start({.cpu = cpu, .tid = tid})
        .fragment({.cpu = cpu, .tid = tid}, piece.bytes, kRaw)
        .round();
    by_thread[tid] = by_thread[tid] + piece.ips;
    by_cpu[cpu] = by_cpu[cpu] + piece.ips;
  }

  const Decoded got = instructions(stream.pipe());
  for (const auto& [tid, ran] : by_thread) CHECK(difference(got.ips_where("tid", tid), ran) == kSame);
  for (const auto& [cpu, ran] : by_cpu) CHECK(difference(got.ips_where("cpu", cpu), ran) == kSame);
  CHECK(got.distinct("pid") == Strings{"100"});
}

TEST_CASE_METHOD(Workbench, "a shared sink scatters each CPU's trace over the rings, and the ids gather it") {
  Random random(3);
  std::map<int, Numbers> ran;
  std::vector<Buffer> drains;
  for (std::uint64_t drain = 0; drain < 3; ++drain) {
    std::vector<Buffer> sources;
    for (int cpu = 0; cpu < 4; ++cpu) {
      const Traced piece = trace({.unit = kEtm4, .from = 1000 * (drain + 1)});
      sources.push_back(piece.bytes);
      ran[cpu] = ran[cpu] + piece.ips;
    }
    Frames frames;
    for (int turn = 0; turn < 2000; ++turn) {
      const std::uint32_t cpu = random.below(4);
      const std::size_t size = std::min<std::size_t>(sources[cpu].size(), random.between(1, 9));
      frames.add(trace_id_of(static_cast<int>(cpu)), View(sources[cpu]).first(size));
      sources[cpu] = part_of(sources[cpu], size);
    }
    drains.push_back(frames.take());
  }
  // perf visits the rings in their own order, which here is the reverse of time's.
  PerfStream stream = etm({.unit = kEtm4});
  stream.fragment({.cpu = 0, .time = 3900}, drains[2]).fragment({.cpu = 1, .time = 2900}, drains[1]);
  stream.fragment({.cpu = 3, .time = 1900}, drains[0]).round();

  const Decoded got = instructions(stream.pipe(), {"--decoder", GENERATE("native", "opencsd")});
  for (const auto& [cpu, ips] : ran) CHECK(difference(got.ips_where("cpu", cpu), ips) == kSame);
  CHECK(got.gaps == kNoGaps);
}

TEST_CASE_METHOD(Workbench, "trace ids come from HW_ID records, early or late, and else from the metadata") {
  const std::string when = GENERATE("early", "later in the round", "a round late", "never");
  CAPTURE(when);
  // The kernel's choice for CPU 1 is the metadata's guess for CPU 2.
  const std::uint8_t id = when == "never" ? trace_id_of(1) : trace_id_of(2);
  const Traced piece = trace({.unit = kEtm4});
  PerfStream stream = etm({.unit = kEtm4, .version = 2});
  const auto announce_if = [&](const char* moment) {
    if (when == moment) stream.hw_id({.cpu = 1, .time = 900}, id).hw_id({.cpu = 1, .time = 901}, id);
  };
  announce_if("early");
  stream.fragment({.cpu = 0, .time = 2000}, framed(id, piece.bytes));
  announce_if("later in the round");
  stream.round();
  announce_if("a round late");
  stream.round();

  const Decoded got = instructions(stream.pipe());
  CHECK(got.distinct("cpu") == Strings{"1"});
  CHECK(difference(got.ips(), piece.ips) == kSame);
}

TEST_CASE_METHOD(Workbench, "256 CPUs can use the same trace ids on sinks of their own") {
  PerfStream stream = etm({.unit = kEtm4, .rings = {.cpus = first_cpus(256)}, .version = 2});
  Numbers ran;
  Strings cpus;
  for (int cpu = 0; cpu < 256; ++cpu) {
    const auto id = static_cast<std::uint8_t>(1 + (cpu % 2));
    const std::uint64_t start = 1000 * static_cast<std::uint64_t>(cpu + 1);
    const Traced piece = trace({.unit = kEtm4, .from = start, .branches = 10});
    stream.hw_id({.cpu = cpu, .time = start - 1}, id, static_cast<std::uint32_t>(500 + (cpu / 2)));
    stream.fragment({.cpu = cpu, .time = start + 600}, framed(id, piece.bytes));
    ran = ran + piece.ips;
    cpus.push_back(std::to_string(cpu));
  }

  const Decoded got = instructions(stream.round().pipe());
  CHECK(difference(got.ips(), ran) == kSame);
  CHECK(got.distinct("cpu") == cpus);
}

TEST_CASE_METHOD(Workbench, "every version of the metadata is read, also for a sparse list of CPUs") {
  const Traced piece = trace({.unit = kEtm4});
  PerfStream stream = etm({.unit = kEtm4, .rings = {.cpus = {4, 6}}, .version = GENERATE(0U, 1U, 2U)});
  stream.fragment({.cpu = 6, .time = 2000}, framed(trace_id_of(6), piece.bytes)).round();

  const Decoded got = instructions(stream.pipe());
  CHECK(got.distinct("cpu") == Strings{"6"});
  CHECK(difference(got.ips(), piece.ips) == kSame);
}

TEST_CASE_METHOD(Workbench, "trace of an id that no CPU has is a gap") {
  const Traced known = trace({.unit = kEtm4});
  Frames frames;
  frames.add(0x55, trace({.unit = kEtm4}).bytes).add(trace_id_of(0), known.bytes);

  const Decoded got =
      instructions(etm({.unit = kEtm4}).fragment({.time = 2000}, frames.take()).round().pipe());
  CHECK(difference(got.ips(), known.ips) == kSame);
  CHECK(got.gaps == Strings{"unknown_source"});
}

TEST_CASE_METHOD(Workbench, "overlapping snapshots decode no stretch twice") {
  const bool raw = GENERATE(true, false);
  CAPTURE(raw);
  PerfStream stream = etm({.snapshot = true});
  Buffer ring;
  std::vector<std::size_t> ends{0};
  std::vector<Traced> pieces;
  // In a snapshot's AUX records, the offset is the fragment's end.
  const auto commit = [&] {
    const std::uint64_t start = 1000 * (pieces.size() + 1);
    pieces.push_back(trace({.from = start}));
    append(ring, raw ? pieces.back().bytes : framed(trace_id_of(0), pieces.back().bytes));
    stream
        .aux({.time = start + 600}, ring.size(), ring.size() - ends.back(),
             aux_flag::kOverwrite | (raw ? kRaw : 0))
        .round();
    ends.push_back(ring.size());
  };
  for (int count = 0; count < 4; ++count) commit();
  stream.auxtrace({}, ends[1] + 48, part_of(ring, ends[1] + 48));  // From the middle of the second.
  commit();
  stream.auxtrace({}, ends[3], part_of(ring, ends[3]));

  CHECK(difference(instructions(stream.pipe()).ips(), pieces[2].ips + pieces[3].ips + pieces[4].ips) ==
        kSame);
}

TEST_CASE_METHOD(Workbench, "a fragment larger than --memory decodes at -j4") {
  const bool raw = GENERATE(true, false);
  CAPTURE(raw);
  // Timestamps make up most of the bytes, so that the rows stay few.
  Execution execution(program(), 0, 11);
  EtmTracer tracer;
  tracer.start(execution.address(), 100);
  Numbers every_97th;
  std::uint64_t executed = 0;
  std::uint64_t time = 1000;
  while (tracer.size() < (std::size_t{18} << 20U)) {
    const Stretch stretch = execution.next();
    for (std::uint64_t ip = stretch.start; ip <= stretch.branch.from; ip += 4) {
      if (++executed % 97 == 0) every_97th.push_back(ip);
    }
    tracer.branch(stretch.branch);
    for (int count = 0; count < 20; ++count) tracer.timestamp(time += 130);
  }
  const Buffer bytes = raw ? tracer.take() : framed(trace_id_of(0), tracer.take());
  const Buffer input = etm().fragment({.time = time + 1}, bytes, raw ? kRaw : 0).round().pipe();

  const Decoded got = read(run_tracepipe(arguments("ip", "i97i", {"--memory", "16M", "-j4"}), input));
  INFO(got.err);
  CHECK(got.status == 0);
  CHECK(got.counters.at("instructions") == executed);
  CHECK(difference(got.ips(), every_97th) == kSame);
  CHECK(got.gaps == kNoGaps);
}
