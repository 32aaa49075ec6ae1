// Finds where plain packets start in 64 bytes at once. Going from each to the next would cost a mispredicted
// branch, or a wait for its length, every two or three bytes.
#pragma once

#include "base/vector16.hpp"
#include "decode/etm/plain_packets.hpp"

namespace tracepipe {

// Bit n of a mask stands for byte n.
struct PacketStarts {
  std::uint64_t timestamps = 0;  // Those before `end`.
  unsigned end = 0;              // The first packet that is not plain, or else the last.
  bool plain = false;            // Which of the two.
};

// `bytes` start with a packet. Nothing holds after a timestamp that take_short_timestamp() refuses.
[[nodiscard, gnu::always_inline]] inline PacketStarts packet_starts_in(const std::uint8_t* bytes) {
  const auto equal_to = [bytes](std::uint8_t header) __attribute__((always_inline)) {
    return bits_where(bytes, [header](Vector16 each) { return where(each == header); });
  };
  const std::uint64_t continues = bits_where(bytes, [](Vector16 each) { return each; });
  const std::uint64_t counted_timestamps = equal_to(0x03);
  const std::uint64_t timestamps = equal_to(0x02) | counted_timestamps;
  const std::uint64_t short_addresses = equal_to(0x95);
  const std::uint64_t word_addresses = equal_to(0x9A);
  const std::uint64_t long_addresses = equal_to(0x9D);
  const std::uint64_t single_bytes = bits_where(bytes, [](Vector16 each) {
    const Vector16 repeated_addresses = where(reinterpret_cast<Signed16>(each - 0x10) < -125);
    return (each & (each + each)) | repeated_addresses;
  });

  const auto payloads_of = [&](std::uint64_t headers) __attribute__((always_inline)) {
    // A carry runs through the bytes that continue, and stops in the last of the field.
    const auto fields_after = [continues](std::uint64_t ends) {
      return (continues + (ends << 1U)) ^ continues;
    };
    const std::uint64_t counts = fields_after(fields_after(headers & counted_timestamps) & ~continues);
    const std::uint64_t firsts = (headers & short_addresses) << 1U;
    return fields_after(headers & timestamps) | counts | firsts | ((firsts & continues) << 1U) |
           ((headers & word_addresses) * 0x1E) | ((headers & long_addresses) * 0x1FE);
  };
  // A payload's byte can look like a header. Each bit of the payloads depends only on the headers before it,
  // so every round has more of them right, and only the true headers lead back to themselves.
  const std::uint64_t possible = timestamps | short_addresses | word_addresses | long_addresses;
  std::uint64_t headers = possible;
  std::uint64_t starts = ~payloads_of(headers);
  while ((possible & starts) != headers) {
    headers = possible & starts;
    starts = ~payloads_of(headers);
  }

  const std::uint64_t others = starts & ~(possible | single_bytes);
  const auto end =
      static_cast<unsigned>(others != 0 ? std::countr_zero(others) : 63 - std::countl_zero(starts));
  return {headers & timestamps & ((std::uint64_t{1} << end) - 1), end, others == 0};
}

}  // namespace tracepipe
