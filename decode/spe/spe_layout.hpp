// SPE bytes as packets, and as the layout of one record.
#pragma once

#include <array>
#include <bit>
#include <optional>

#include "base/byte_cursor.hpp"
#include "base/vector64.hpp"
#include "decode/model/spe_sample.hpp"

namespace tracepipe {

inline constexpr std::size_t kLongestSpeRecord = 2048;

struct SpePacket {
  enum class Kind : std::uint8_t { padding, end, field, unknown, bad, cut_off };

  Kind kind = Kind::bad;
  SpeField field{};
  std::uint8_t header = 0;  // The last byte of it, in the extended form.
  std::size_t header_size = 1;
  std::size_t payload_size = 0;
};

// `bytes` is not empty.
[[nodiscard]] SpePacket spe_packet_at(Bytes bytes);

// Where the fields of a record lie. Hardware uses only a few layouts, so a record is read by finding
// its layout and then loading each field from its place, with no branch per packet.
struct SpeLayout {
  static constexpr std::size_t kFields = 13;
  static constexpr std::size_t kLongestPattern = 128;
  static constexpr std::uint8_t kContextAtEl1 = 1;
  static constexpr std::uint8_t kContextAtEl2 = 2;

  std::array<std::uint16_t, kFields> offsets{};
  std::array<std::uint64_t, kFields> masks{};  // 0 for a field that is absent.
  std::size_t length = 0;
  std::uint16_t fields = 0;
  SpeClass operation_class = SpeClass::other;
  std::uint8_t context_level = 0;  // One of the two, if it has a context.
  // The record's headers and padding, and 0xFF in their places.
  alignas(kWideBytes) std::array<Vector16, kLongestPattern / sizeof(Vector16)> pattern{};
  std::array<Vector16, kLongestPattern / sizeof(Vector16)> pattern_mask{};
  std::optional<BytePicks> picks;  // Only the layouts of a cache have them.

  [[nodiscard]] static std::size_t index_of(SpeField field) {
    return static_cast<std::size_t>(std::countr_zero(raw(field)));
  }

  // May read 8 bytes past the record.
  [[nodiscard]] std::uint64_t read(const std::uint8_t* record, SpeField field) const {
    return load<std::uint64_t>(record + offsets[index_of(field)]) & masks[index_of(field)];
  }
};

enum class SpeRecordState : std::uint8_t { whole, bad, cut_off };

// Walks the packets of the record that `bytes` start with.
[[nodiscard]] SpeRecordState learn_spe_layout(Bytes bytes, SpeLayout& layout);

// SPE has no sync pattern. This finds the first offset from which records look whole, or bytes.size().
[[nodiscard]] std::size_t find_spe_record(Bytes bytes);

}  // namespace tracepipe
