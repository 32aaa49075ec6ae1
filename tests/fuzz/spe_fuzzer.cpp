// SPE: any bytes give well-formed samples and gaps, and sound trace the same however it is cut.
#include "decode/spe/spe_decoder.hpp"
#include "decode/spe/spe_splitter.hpp"
#include "tests/fuzz/checks.hpp"
#include "tests/fuzz/seed_history.hpp"

using namespace tracepipe;

namespace {

Fragment fragment_of(Bytes bytes, std::size_t part_size) {
  Fragment fragment;
  for (std::size_t at = 0; at < bytes.size(); at += part_size) {
    // Each in memory of its own, so that reading past a part is seen.
    const Bytes part = bytes.subspan(at, std::min(part_size, bytes.size() - at));
    const auto owner = std::make_shared<std::vector<std::uint8_t>>(part.begin(), part.end());
    fragment.bytes.push_back({owner, *owner});
  }
  return fragment;
}

// Nothing if the trace is damaged: where decoding resumes then can depend on how far ahead it sees.
std::optional<std::vector<std::uint64_t>> fields_decoded(SpeSplitter& splitter, const Fragment& fragment,
                                                         unsigned choices) {
  SpePiece piece{.cpu = Cpu{0},
                 .conversion = {.multiplier = (choices & 4U) == 0 ? 1U : 0U},
                 .bounds = {Time{900}, Time{5000}}};
  if ((choices & 8U) != 0) piece.switches = SwitchList(fuzz::seed_switches());
  SpeDecoder decoder;
  BatchWriter writer;
  Counters counters;
  splitter.add(fragment, [&](SharedBytes bytes) {
    piece.data = std::move(bytes);
    decoder.decode(piece, fuzz::seed_history(), writer, counters);
  });

  const Batch& batch = writer.batch();
  for (const Span& span : batch.spans) fuzz::check(batch, span);
  for (const Gap& gap : batch.gaps) {
    if (gap.cause == GapCause::bad_packet) return std::nullopt;
  }
  std::vector<std::uint64_t> fields;
  for (const SpeSample& record : batch.spe) {
    fields.insert(fields.end(), {record.fields, record.pc_payload, record.data_payload, record.events,
                                 record.total_latency});
  }
  return fields;
}

}  // namespace

// The first byte chooses the clock, the switch records and whether it is a snapshot.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return -1;
  const unsigned choices = data[0];
  const Bytes trace(data + 1, size - 1);
  SpeSplitter whole;
  if ((choices & 16U) != 0) {
    for (const Bytes snapshot : {trace.first(size / 2), trace.subspan(size / 4)}) {
      Fragment fragment = fragment_of(snapshot, 100);
      whole.remove_repeats(fragment);
      fields_decoded(whole, fragment, choices);
    }
    return 0;
  }
  SpeSplitter in_pieces(4096);
  const std::optional expected = fields_decoded(whole, fragment_of(trace, size), choices);
  const std::optional got = fields_decoded(in_pieces, fragment_of(trace, 20 + (size % 200)), choices);
  fuzz::require(!expected || got == expected, "how a fragment is cut makes no difference");
  return 0;
}
