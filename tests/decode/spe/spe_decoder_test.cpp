#include "decode/spe/spe_decoder.hpp"

#include "tests/catch.hpp"
#include "tests/synth/random.hpp"
#include "tests/synth/spe_records.hpp"

namespace tracepipe {
namespace {

// What the batches held, in order: each sample's PC, and each gap's bytes.
struct Listing {
  std::vector<std::uint64_t> items;
  std::size_t largest_batch = 0;

  void add(const Batch& batch) {
    largest_batch = std::max(largest_batch, batch.spe.size());
    for (const Span& span : batch.spans) {
      for (std::uint32_t at = span.begin; at != span.end; ++at)
        items.push_back(span.kind == ItemKind::spe ? batch.spe[at].pc() : batch.gaps[at].amount);
    }
  }
};

TEST_CASE("a long SPE piece comes in small batches, with each record and gap once", "[decode][spe]") {
  constexpr std::size_t kDamage = 7;
  constexpr std::size_t kCutOff = 5;
  synth::Random random(GENERATE(1U, 2U, 3U));
  synth::Buffer bytes;
  std::vector<std::uint64_t> expected;
  for (std::uint64_t pc = 0x40'0000; bytes.size() < 500'000; pc += 4) {
    // Unpadded records of two lengths, so that any byte can be the last of a batch.
    synth::SpeRecord record{.pc = pc, .timestamp = pc, .padded_size = 0};
    if (random.percent(50)) record.data_address = pc;
    synth::append(bytes, synth::spe_bytes({record}));
    expected.push_back(pc);
    if (expected.size() % 1000 != 0) continue;
    bytes.insert(bytes.end(), kDamage, 0xFF);
    expected.push_back(kDamage);
  }
  const synth::Buffer last = synth::spe_bytes({{.pc = 4}});
  bytes.insert(bytes.end(), last.begin(), last.begin() + kCutOff);
  expected.push_back(kCutOff);

  const SpePiece piece{.cpu = Cpu{0}, .data = {nullptr, bytes}};
  BatchWriter writer;
  Counters counters;
  Listing listing;
  SpeDecoder().decode(piece, {}, writer, counters, [&] { listing.add(*writer.take()); });
  listing.add(writer.batch());
  CHECK((listing.items == expected));
  CHECK(listing.largest_batch < expected.size() / 4);
}

TEST_CASE("ticks become the times that TIME_CONV prescribes", "[decode][spe]") {
  synth::Random random(1);
  for (unsigned round = 0; round < 2000; ++round) {
    const TimeConversion conversion{.shift = round % 33,
                                    .multiplier = random.next() >> 32U,
                                    .zero = random.next(),
                                    .cycles = random.next() >> 8U,
                                    .mask = ~std::uint64_t{0} >> (round % 2 * 8)};
    const std::uint64_t ticks = random.next() >> (round % 40);
    // In two parts, as perf_event_open(2) has it.
    const std::uint64_t count = conversion.cycles + ((ticks - conversion.cycles) & conversion.mask);
    const std::uint64_t whole = count >> conversion.shift;
    const std::uint64_t part = count - (whole << conversion.shift);
    CHECK(conversion.to_time(ticks).count() == conversion.zero + (whole * conversion.multiplier) +
                                                   ((part * conversion.multiplier) >> conversion.shift));
  }
}

}  // namespace
}  // namespace tracepipe
