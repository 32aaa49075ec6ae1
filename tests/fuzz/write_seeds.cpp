// write_fuzz_seeds FOLDER: writes small, varied inputs for the fuzzers to start from.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/synth/frames.hpp"
#include "tests/synth/jitdump.hpp"
#include "tests/synth/program.hpp"
#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

using namespace synth;

namespace {

const Program& program() {
  static const Program shared;
  return shared;
}

Buffer etm_trace(const EtmUnit& unit, std::uint64_t seed, bool dense = false) {
  Execution execution(program(), 0, seed);
  EtmTracer tracer(unit, 120);
  tracer.start(execution.address(), 100).timestamp(1000);
  for (std::uint32_t count = 1; count < 300; ++count) {
    tracer.branch(execution.next().branch);
    if (dense) tracer.timestamp(1000 + (9 * count));
    if (!dense && count % 30 == 0) tracer.cycles(count).timestamp(1000 + count);
    if (count == 70) tracer.switch_thread(101, execution.address());
    if (count == 130)
      tracer.exception(EtmException::irq, execution.address()).start(execution.address(), 100);
    if (count == 170) tracer.exception(EtmException::call, execution.address()).enter(execution.address());
    if (count == 250) tracer.overflow().start(execution.address(), 100);
  }
  return tracer.take();
}

Buffer spe_trace(bool extended, std::optional<std::uint64_t> time) {
  return spe_bytes({{.pc = 0x40'1000,
                     .context = 100,
                     .operation = spe_op::kLoad,
                     .events = 0x1E,
                     .issue_latency = 3,
                     .total_latency = 300,
                     .data_address = 0xFFFF'0000'1230,
                     .translation_latency = 1,
                     .physical_address = 0x8000'1230,
                     .source = 8,
                     .timestamp = time,
                     .extended_headers = extended,
                     .padded_size = 64},
                    {.pc = 0x40'1010,
                     .context = 7,
                     .operation = spe_op::kCall,
                     .target = 0x40'1100,
                     .previous_target = 0x40'1000,
                     .timestamp = time},
                    {.pc = 0xFFFF'8000'0000'0000, .events = std::uint64_t{1} << 40U, .timestamp = time}});
}

PerfStream with_side_band(PerfStream stream, Compression compression = Compression::none) {
  stream.compress(compression, 100).clock_data(1'700'000'000'000'000'000, 500);
  stream.exec({.time = 1}, "app").mmap({.time = 2}, program().image.mapping("/bin/app"));
  stream.mmap(
      {.time = 3},
      {.start = 0xFFFF'8000'0000'0000, .path = "[kernel.kallsyms]_text", .kernel = true, .old_form = true});
  stream.fork({.tid = 101, .time = 4}, 100, 100)
      .fork({.pid = 200, .time = 5}, 100, 100)
      .exit({.pid = 200, .time = 6});
  stream.switch_in({.time = 7}).switch_to({.cpu = 1, .time = 8}, 100, 101).itrace_start({.time = 9});
  return stream;
}

// Fragments whose AUX records come first, come second, are lost and lack their bytes.
PerfStream with_fragments(PerfStream stream, const Buffer& bytes, std::uint64_t flags) {
  const std::uint64_t size = bytes.size();
  stream.hw_id({.time = 10}, trace_id_of(0), 1).fragment({.time = 2000}, bytes, flags).round();
  stream.auxtrace({}, size, bytes).round().aux({.time = 3000}, size, size, flags | aux_flag::kTruncated);
  stream.auxtrace({.cpu = 1}, 0, bytes).lost({.cpu = 1, .time = 3500}, 1).round();
  stream.aux({.cpu = 1, .time = 4000}, size, 64, flags).round();
  return stream;
}

std::vector<PerfStream> streams() {
  const Rings two{.cpus = {0, 1}};
  const EtmUnit etm4{.ete = false, .return_stack = true, .cycle_counts = true};
  Frames frames;
  frames.add(trace_id_of(0), etm_trace(etm4, 1)).barrier().add(trace_id_of(1), etm_trace(etm4, 2));
  const Buffer in_frames = frames.take();
  const Buffer raw = etm_trace({}, 3);

  PerfStream samples =
      with_side_band(sample_stream({{.sample_type = 0x9FFFF, .branch_sample_type = 0x2000B}, {}}, two));
  samples.sample({.time = 20}, {.ip = 0x40'1000,
                                .callchain = {kUserContext, 0x40'1000, 0x40'1200},
                                .branches = {{.from = 0x40'1004, .type = 7}}});
  samples.sample({.time = 21, .event = 1}, {.ip = 0x40'1000}).round();
  return {
      samples,
      with_fragments(with_side_band(etm_stream({.rings = two})), raw, aux_flag::kRaw),
      with_fragments(
          with_side_band(etm_stream({.unit = etm4, .rings = two, .version = 2}), Compression::original),
          in_frames, 0),
      with_fragments(with_side_band(etm_stream({.unit = etm4, .rings = two, .version = 0, .snapshot = true})),
                     in_frames, aux_flag::kOverwrite),
      with_fragments(
          with_side_band(etm_stream({.rings = {.cpus = {0, 1}, .threads = {100}}, .timed = false})), raw,
          aux_flag::kRaw),
      with_fragments(with_side_band(spe_stream({.rings = two})), spe_trace(false, 1500), 0),
      with_fragments(with_side_band(spe_stream({.rings = two, .version = 2}), Compression::padded),
                     spe_trace(true, {}), aux_flag::kOverwrite),
  };
}

void write(const std::filesystem::path& path, View bytes) {
  std::filesystem::create_directories(path.parent_path());
  if (!(std::ofstream(path, std::ios::binary) << text_of(bytes)))
    throw std::runtime_error("cannot write " + path.string());
}

void write_seeds(const std::filesystem::path& folder) {
  int count = 0;
  const auto seed = [&](const char* target, View bytes) {
    write(folder / target / ("seed-" + std::to_string(++count)), bytes);
  };
  write(folder / "symfs/bin/app", program().image.bytes());
  for (PerfStream& stream : streams()) {
    seed("stream", stream.pipe());
    seed("stream", stream.file());
  }
  Jitdump dump;
  dump.lines(1, 0x1000, {{0x1000, 1, "a.js"}, {0x1004, 2, "\xFF"}}).load({1, 0x1000, "first", Buffer(32)});
  dump.load({3, 0x1010, "second", Buffer(32)}).move(2, 0x1000, 0x2000, 32).record(3, 4, {});
  seed("jitdump", dump.bytes);
  seed("perf_map", view_of("1000 20 first\n0x1010 0x20 void Second.run()\r\n2000 8 last"));
  // For these two, the first byte chooses the configuration.
  const auto after = [](unsigned first, Buffer bytes) {
    bytes.insert(bytes.begin(), static_cast<std::uint8_t>(first));
    return bytes;
  };
  for (unsigned bits = 0; bits < 16; ++bits) {
    const auto bit = [&](unsigned index) { return ((bits >> index) & 1U) != 0; };
    const EtmUnit unit{
        .ete = bit(0), .return_stack = bit(1), .branch_broadcast = bit(2), .cycle_counts = bit(3)};
    for (const bool dense : {false, true}) seed("etm", after(bits, etm_trace(unit, bits, dense)));
    seed("spe", after(bits, spe_trace(bit(0), bit(1) ? std::nullopt : std::optional<std::uint64_t>(1500))));
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: write_fuzz_seeds FOLDER");
    write_seeds(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
