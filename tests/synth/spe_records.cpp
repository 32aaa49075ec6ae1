#include "tests/synth/spe_records.hpp"

#include <algorithm>

namespace synth {
namespace {

constexpr std::uint64_t kAddressBits = (std::uint64_t{1} << 56U) - 1;
constexpr std::uint64_t kNonSecure = std::uint64_t{1} << 63U;

std::uint64_t code_payload(std::uint64_t address) {
  const std::uint64_t level = address >> 63U != 0 ? 2 : 0;
  return (address & kAddressBits) | (level << 61U) | kNonSecure;
}

}  // namespace

void append(Buffer& out, const SpeRecord& record) {
  const std::size_t start = out.size();
  // Bits 5:4 of a header give the length of its payload.
  const auto packet = [&](unsigned header, std::uint64_t payload) {
    put(out, header, 1);
    put(out, payload, 1U << ((header >> 4U) & 3U));
  };
  const auto indexed = [&](unsigned header, std::uint64_t payload) {
    if (record.extended_headers) put(out, 0x20, 1);
    packet(header, payload);
  };

  if (record.pc) indexed(0xB0, code_payload(*record.pc));
  if (record.context) packet(0x65, *record.context);
  if (record.operation) packet(0x48U | record.operation->kind, record.operation->payload);
  if (record.events) {
    const unsigned wide_header = *record.events >> 32U != 0 ? 0x72 : 0x62;
    packet(*record.events >> 16U != 0 ? wide_header : 0x52, *record.events);
  }
  if (record.issue_latency) indexed(0x99, *record.issue_latency);
  if (record.total_latency) indexed(0x98, *record.total_latency);
  if (record.data_address) indexed(0xB2, *record.data_address);
  if (record.translation_latency) indexed(0x9A, *record.translation_latency);
  if (record.physical_address) indexed(0xB3, *record.physical_address | kNonSecure);
  if (record.source) packet(*record.source > 0xFF ? 0x53 : 0x43, *record.source);
  if (record.target) indexed(0xB1, code_payload(*record.target));
  if (record.previous_target) indexed(0xB4, code_payload(*record.previous_target));

  const std::size_t closer = record.timestamp ? 9 : 1;
  out.resize(std::max(out.size() + closer, start + record.padded_size) - closer);
  if (record.timestamp) {
    packet(0x71, *record.timestamp);
  } else {
    put(out, 0x01, 1);
  }
}

Buffer spe_bytes(const std::vector<SpeRecord>& records) {
  Buffer out;
  for (const SpeRecord& record : records) append(out, record);
  return out;
}

}  // namespace synth
