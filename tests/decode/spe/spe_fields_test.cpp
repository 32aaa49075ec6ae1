// Both ways of reading a record, against what the encoder was given. A run of the program takes only one.
#include "decode/spe/spe_fields.hpp"

#include "decode/spe/spe_record_reader.hpp"
#include "tests/catch.hpp"
#include "tests/synth/random.hpp"
#include "tests/synth/spe_records.hpp"

namespace tracepipe {
namespace {

// Few enough layouts that they come again, and some so long that their last fields cannot be picked.
synth::SpeRecord random_record(synth::Random& random, unsigned padded_size) {
  const auto address = [&random] { return random.next() >> 16U; };
  const auto number = [&random] { return static_cast<std::uint16_t>(random.below(4096)); };
  synth::SpeRecord record{.pc = address(),
                          .operation = random.percent(50) ? synth::spe_op::kStore : synth::spe_op::kReturn,
                          .events = 0x100 + random.below(0x700),
                          .issue_latency = number(),
                          .total_latency = number(),
                          .timestamp = address(),
                          .padded_size = padded_size};
  if (random.percent(50)) record.context = static_cast<std::uint32_t>(random.next());
  if (random.percent(50)) {
    record.data_address = address();
    record.physical_address = address();
    record.translation_latency = number();
    record.source = number();
  }
  if (random.percent(50)) {
    record.target = address();
    record.previous_target = address();
  }
  return record;
}

void check_fields(const SpeSample& sample, const synth::SpeRecord& record) {
  CHECK(sample.pc() == record.pc);
  CHECK(sample.target() == record.target.value_or(0));
  CHECK(sample.previous_target() == record.previous_target.value_or(0));
  CHECK(sample.data_address() == record.data_address.value_or(0));
  CHECK(sample.physical_address() == record.physical_address.value_or(0));
  CHECK(sample.events == record.events);
  CHECK(sample.source == record.source.value_or(0));
  CHECK(sample.context == record.context.value_or(0));
  CHECK(sample.total_latency == record.total_latency);
  CHECK(sample.issue_latency == record.issue_latency);
  CHECK(sample.translation_latency == record.translation_latency.value_or(0));
  CHECK(raw(sample.operation_class) == record.operation->kind);
  CHECK(sample.operation == record.operation->payload);
  CHECK(sample.has(SpeField::context) == record.context.has_value());
  CHECK(sample.has(SpeField::data) == record.data_address.has_value());
  CHECK(sample.has(SpeField::target) == record.target.has_value());
}

TEST_CASE("an SPE record has the same fields, loaded or picked", "[decode][spe][vector]") {
  const unsigned padded_size = GENERATE(0U, 128U);
  synth::Random random(padded_size);
  std::vector<synth::SpeRecord> records(400);
  for (synth::SpeRecord& record : records) record = random_record(random, padded_size);
  const synth::Buffer bytes = synth::spe_bytes(records);

  const auto read_all = [&](auto wide) {
    std::size_t found = 0;
    std::size_t picked = 0;
    const auto check = [&](const SpeLayout& layout, const std::uint8_t* at) {
      CAPTURE(padded_size, found);
      const synth::SpeRecord& record = records.at(found++);
      CHECK(layout.read(at, SpeField::timestamp) == record.timestamp);
      check_fields(static_cast<SpeSample>(LoadedSpeFields{layout, at, Time{}}), record);
      if (!wide || !layout.picks) return;
      check_fields(static_cast<SpeSample>(PickedSpeFields{layout, at, Time{}}), record);
      ++picked;
    };
    CHECK(SpeRecordReader().read(bytes, check, [](std::size_t) { FAIL("damage"); }, wide) == bytes.size());
    CHECK(found == records.size());
    CHECK((picked > records.size() / 2) == wide());
  };
  read_all(std::false_type{});
  run_wide_if_able(std::cref(read_all));
}

}  // namespace
}  // namespace tracepipe
