#include "decode/spe/spe_layout.hpp"

#include <optional>

namespace tracepipe {
namespace {

using Kind = SpePacket::Kind;

std::optional<SpeField> field_of(std::uint8_t header, unsigned upper_index) {
  using enum SpeField;
  constexpr std::array kAddresses{pc, target, data, physical, previous_target};
  constexpr std::array kCounters{total_latency, issue_latency, translation_latency};
  const unsigned index = (upper_index * 8) + (header & 7U);
  if ((header & 0xF8U) == 0xB0 && index < kAddresses.size()) return kAddresses[index];
  if ((header & 0xF8U) == 0x98 && index < kCounters.size()) return kCounters[index];
  if (header == 0x71) return timestamp;
  if ((header & 0xCFU) == 0x42) return events;
  if ((header & 0xCFU) == 0x43) return source;
  if ((header & 0xFCU) == 0x64) return context;
  if ((header & 0xFCU) == 0x48) return operation;
  return std::nullopt;
}

std::size_t leading_zeros(Bytes bytes) {
  return static_cast<std::size_t>(std::ranges::find_if(bytes, [](std::uint8_t byte) { return byte != 0; }) -
                                  bytes.begin());
}

// The tail of a record, or a payload read as headers, can pass for a record. But it lacks the PC, or
// fields that its successor shows every record to have. Then this gives 0.
std::size_t plausible_length(Bytes bytes) {
  constexpr unsigned kUsualFields =
      raw(SpeField::pc) | raw(SpeField::events) | raw(SpeField::operation) | raw(SpeField::total_latency);
  if (spe_packet_at(bytes).kind != Kind::field) return 0;
  SpeLayout first;
  if (learn_spe_layout(bytes, first) != SpeRecordState::whole || (first.fields & raw(SpeField::pc)) == 0)
    return 0;
  Bytes rest = bytes.subspan(first.length);
  rest = rest.subspan(leading_zeros(rest.first(std::min(rest.size(), kLongestSpeRecord))));
  SpeLayout second;
  const SpeRecordState next =
      rest.empty() || rest[0] == 0 ? SpeRecordState::cut_off : learn_spe_layout(rest, second);
  const bool plausible =
      next == SpeRecordState::cut_off ||
      (next == SpeRecordState::whole && (second.fields & kUsualFields & ~unsigned{first.fields}) == 0);
  return plausible ? first.length : 0;
}

}  // namespace

SpePacket spe_packet_at(Bytes bytes) {
  SpePacket packet{.header = bytes[0]};
  if (packet.header <= 1)
    return {.kind = packet.header == 0 ? Kind::padding : Kind::end, .header = packet.header};
  unsigned upper_index = 0;
  if ((packet.header & 0xFCU) == 0x20) {
    if (bytes.size() < 2) return {.kind = Kind::cut_off};
    // The alignment packet of early drafts, whose filler reads as padding.
    if (bytes[1] == 0) return {.kind = Kind::padding};
    upper_index = packet.header & 3U;
    packet.header = bytes[1];
    packet.header_size = 2;
    if (packet.header < 0x80) return {};
  }
  if (packet.header < 0x40 || packet.header >= 0xC0) return {};
  packet.payload_size = std::size_t{1} << ((packet.header >> 4U) & 3U);
  if (packet.header_size + packet.payload_size > bytes.size()) return {.kind = Kind::cut_off};
  const std::optional field = field_of(packet.header, upper_index);
  packet.kind = field ? Kind::field : Kind::unknown;
  packet.field = field.value_or(SpeField{});
  return packet;
}

SpeRecordState learn_spe_layout(Bytes bytes, SpeLayout& layout) {
  constexpr int kMostPackets = 80;
  layout = {};
  std::size_t at = 0;
  for (int packets = 0; packets < kMostPackets && at < kLongestSpeRecord;) {
    if (at == bytes.size()) return SpeRecordState::cut_off;
    SpePacket packet = spe_packet_at(bytes.subspan(at));
    if (packet.kind == Kind::cut_off) return SpeRecordState::cut_off;
    // A record can have the contexts of both levels, and then it is EL2's that names the host's thread.
    const std::uint8_t level =
        (packet.header & 3U) == 1 ? SpeLayout::kContextAtEl2 : SpeLayout::kContextAtEl1;
    if (packet.field == SpeField::context && layout.context_level != 0 && layout.context_level != level) {
      if (layout.context_level == SpeLayout::kContextAtEl2) {
        packet.kind = Kind::unknown;
        packet.field = {};
      } else {
        layout.fields ^= raw(SpeField::context);
      }
    }
    // A field that comes twice shows a record that was cut short, and has run into the next.
    if (packet.kind == Kind::bad || (layout.fields & raw(packet.field)) != 0) return SpeRecordState::bad;
    for (const std::size_t end = at + packet.header_size; at < end; ++at) {
      if (at >= SpeLayout::kLongestPattern) continue;
      layout.pattern[at / sizeof(Vector16)][at % sizeof(Vector16)] = bytes[at];
      layout.pattern_mask[at / sizeof(Vector16)][at % sizeof(Vector16)] = 0xFF;
    }
    if (packet.kind == Kind::field) {
      const std::size_t index = SpeLayout::index_of(packet.field);
      layout.offsets[index] = static_cast<std::uint16_t>(at);
      layout.masks[index] = ~std::uint64_t{0} >> (64 - (8 * packet.payload_size));
      layout.fields |= raw(packet.field);
      if (packet.field == SpeField::operation)
        layout.operation_class = static_cast<SpeClass>(packet.header & 3U);
      if (packet.field == SpeField::context) layout.context_level = level;
    }
    at += packet.payload_size;
    if (packet.kind == Kind::end || packet.field == SpeField::timestamp) {
      layout.length = at;
      // A stretch of End packets is damage, and would make a sample of each byte.
      const bool only_ends = layout.fields == 0 && at < bytes.size() && bytes[at] == packet.header;
      return only_ends ? SpeRecordState::bad : SpeRecordState::whole;
    }
    packets += packet.kind == Kind::padding ? 0 : 1;
  }
  return SpeRecordState::bad;
}

std::size_t find_spe_record(Bytes bytes) {
  constexpr std::size_t kTimestampSize = 9;
  std::size_t found = bytes.size();
  // Payload bytes can pass for packets that run on into a real record. So unless a start follows the end
  // of another record, a later start within the same record is the better one.
  for (std::size_t at = 0, end = bytes.size(); at < end; ++at) {
    const std::size_t length = plausible_length(bytes.subspan(at));
    if (length == 0 || (found != bytes.size() && at + length != end)) continue;
    if (at == 0 || bytes[at - 1] == 0x01 || (at >= kTimestampSize && bytes[at - kTimestampSize] == 0x71))
      return at;
    found = at;
    end = at + length;
    at += spe_packet_at(bytes.subspan(at)).header_size - 1;
  }
  return found;
}

}  // namespace tracepipe
