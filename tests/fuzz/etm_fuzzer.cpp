// The native engine: any bytes give well-formed flow and gaps, and the same with cold caches as with warm.
#include "decode/etm/etm_decoder.hpp"
#include "tests/fuzz/checks.hpp"
#include "tests/fuzz/seed_history.hpp"
#include "tests/support/executed_blocks.hpp"
#include "tests/synth/etm_packets.hpp"

using namespace tracepipe;

namespace {

// The first byte chooses the configuration, as in write_seeds.cpp.
EtmPiece piece_of(Bytes input) {
  const auto bit = [&](unsigned index) { return ((unsigned{input[0]} >> index) & 1U) != 0; };
  const synth::EtmUnit unit{.ete = bit(0),
                            .timestamps = !bit(4),
                            .context_id = bit(5),
                            .vmid = !bit(6),
                            .return_stack = bit(1),
                            .branch_broadcast = bit(2),
                            .cycle_counts = bit(3)};
  return {.cpu = Cpu{0},
          .config = {.protocol = unit.ete ? EtmProtocol::ete : EtmProtocol::etm4,
                     .configr = unit.configr(),
                     .idr0 = bit(7) ? unit.idr0() & ~(1U << 29U) : unit.idr0(),
                     .idr1 = unit.idr1(),
                     .idr2 = unit.idr2(),
                     .devarch = unit.ete ? static_cast<std::uint32_t>(synth::EtmUnit::kEteDevarch) : 0},
          .conversion = {.multiplier = 1},
          .begin = Time{900},
          .end = Time{5000},
          .timed = true,
          .bytes = {input.begin() + 1, input.end()}};
}

std::vector<Address> blocks_decoded(EtmDecoder& decoder, const EtmPiece& piece) {
  BatchWriter writer;
  Counters counters;
  decoder.decode(piece, {.history = &fuzz::seed_history(), .switches = fuzz::seed_switches()}, writer,
                 counters);
  const std::unique_ptr<Batch> batch = writer.take();
  decoder.complete(*batch);
  for (const Span& span : batch->spans) fuzz::check(*batch, span);

  std::vector<Address> starts;
  Time time{};
  for (const Run& run : batch->runs) {
    fuzz::require(std::exchange(time, run.time) <= run.time, "a CPU's time does not run backwards");
    for_each_block(*batch, run, [&](const ExecutedBlock& block) { starts.push_back(block.start); });
  }
  return starts;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return -1;
  const EtmPiece piece = piece_of({data, size});
  EtmDecoder decoder({.engine = EngineChoice::native, .keep_missing = true});
  const std::vector<Address> cold = blocks_decoded(decoder, piece);
  fuzz::require(cold == blocks_decoded(decoder, piece), "the caches make no difference");
  return 0;
}
