// The other tests trust the encoders, so these hold them to readers that are not ours.
#include "tests/support/ground_truth.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

using namespace support;
using namespace synth;

namespace {

// The words of each line that perf prints for a file.
std::vector<Strings> perf_script(const Buffer& recording, const Command& arguments) {
  const TempDir dir;
  Command command{"perf", "script", "-i", dir.write("perf.data", recording)};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const Result result = run(command);
  INFO(result.err);
  REQUIRE(result.status == 0);
  std::vector<Strings> rows;
  for (const std::string& line : lines_of(result.out)) {
    if (!line.empty()) rows.push_back(words_of(line));
  }
  return rows;
}

bool perf_decodes_coresight() {
  return has_tool("perf") && contains(run_shell("ldd $(command -v perf)").out, "opencsd");
}

}  // namespace

TEST_CASE("perf decodes the encoded trace of a real program into what ran") {
  SKIP_UNLESS(can_make_ground_truth(), kGroundTruthTools);
  SKIP_UNLESS(perf_decodes_coresight(), "no perf with OpenCSD is installed");
  const GroundTruth& truth = ground_truth();
  // With a return stack, perf loses a few instructions of some traces that OpenCSD itself decodes whole.
  const EtmUnit unit =
      GENERATE(EtmUnit{.ete = false, .cycle_counts = true}, EtmUnit{.ete = true, .branch_broadcast = true});
  CAPTURE(unit.ete);

  std::vector<std::uint64_t> decoded;
  for (const Strings& row :
       perf_script(truth.stream(unit).file(), {"--symfs", truth.symfs, "--itrace=i1i", "-F", "ip"})) {
    decoded.push_back(number_of("0x" + row.at(0)));
  }
  REQUIRE(decoded.size() == truth.executed.size());
  CHECK(std::ranges::equal(decoded, truth.addresses()));
}

TEST_CASE("perf reads the encoded SPE records") {
  SKIP_WITHOUT_TOOL("perf");
  const SpeRecord load{.pc = 0x40'1000,
                       .context = 100,
                       .operation = spe_op::kLoad,
                       .events = spe_event::kRetired,
                       .total_latency = 37,
                       .data_address = 0xFFFF'1234'5678,
                       .physical_address = 0x8'0000'1000,
                       .timestamp = 2'000'000'000,
                       .extended_headers = GENERATE(false, true),
                       .padded_size = 64};
  PerfStream stream = spe_stream();
  stream.comm({.time = 1}, "app").fragment({.cpu = 2, .time = 3'000'000'000}, spe_bytes({load})).round();
  CHECK(perf_script(stream.file(), {"--itrace=M", "-F", "tid,cpu,time,ip,addr,weight,phys_addr"}) ==
        std::vector<Strings>{{"100", "[002]", "2.000000:", "ffff12345678", "37", "401000", "800001000"}});
}

TEST_CASE("perf reads the encoded samples, in either form and compressed") {
  SKIP_WITHOUT_TOOL("perf");
  const Event event{.sample_type = field::kUsual | field::kPeriod | field::kRaw | field::kBranchStack |
                                   field::kRegsUser | field::kStackUser | field::kWeight,
                    .branch_sample_type = 0b1001};
  PerfStream stream({event});
  stream.compress(GENERATE(Compression::none, Compression::original));
  stream.comm({.time = 1}, "app");
  stream.sample({.cpu = 1, .time = 5}, {.ip = 0x1234,
                                        .period = 7,
                                        .branches = {{.from = 0x10, .to = 0x20, .type = 4, .cycles = 9}},
                                        .weight = 55});
  stream.round();
  const auto rows = perf_script(GENERATE(false, true) ? stream.file() : stream.pipe(),
                                {"-F", "comm,period,event,ip,weight,brstack"});
  REQUIRE(rows.size() == 1);
  REQUIRE(rows[0].size() >= 6);
  CHECK(Strings(rows[0].begin(), rows[0].begin() + 5) == Strings{"app", "7", "cycles:", "55", "1234"});
  CHECK(rows[0].back().starts_with("0x10/0x20/P/-/-/9"));
}
