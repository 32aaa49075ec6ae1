// Finds where plain packets start in 64 bytes at once. Going from each to the next would cost a mispredicted
// branch, or a wait for its length, every two or three bytes.
#pragma once

#include "base/vector64.hpp"
#include "decode/etm/plain_packets.hpp"

namespace tracepipe {

// Bit n of a mask stands for byte n.
struct PacketStarts {
  // These two hold what lies before `end`.
  std::uint64_t timestamps = 0;  // Their headers.
  std::uint64_t flow = 0;        // All bytes of atoms and addresses.
  unsigned end = 0;              // The first packet that is not plain, or else the last.
  bool plain = false;            // Which of the two.
};

// `bytes` start with a packet. Nothing holds after a timestamp that take_short_timestamp() refuses.
// `wide` is as from run_wide_if_able().
[[nodiscard]] PacketStarts packet_starts_in(const std::uint8_t* bytes, auto wide) {
  const std::uint64_t continues = bytes_between<0x80, 0xFF>(bytes, wide);
  const std::uint64_t counted_timestamps = bytes_between<0x03>(bytes, wide);
  const std::uint64_t timestamps = bytes_between<0x02>(bytes, wide) | counted_timestamps;
  const std::uint64_t short_addresses = bytes_between<0x95>(bytes, wide);
  const std::uint64_t word_addresses = bytes_between<0x9A>(bytes, wide);
  const std::uint64_t long_addresses = bytes_between<0x9D>(bytes, wide);
  const std::uint64_t single_bytes =
      bytes_between<kFirstAtomHeader, 0xFF>(bytes, wide) | bytes_between<0x90, 0x92>(bytes, wide);

  // A carry runs through the bytes that continue, and stops in the last of the field.
  const auto fields_after = [continues](std::uint64_t ends) {
    return (continues + (ends << 1U)) ^ continues;
  };
  // A payload's byte can look like a header. Each bit of the payloads depends only on the headers before it,
  // so every round has more of them right, and only the true headers lead back to themselves.
  const std::uint64_t possible = timestamps | short_addresses | word_addresses | long_addresses;
  std::uint64_t headers = 0;
  std::uint64_t times = 0;
  std::uint64_t starts = possible;
  do {
    headers = possible & starts;
    times = fields_after(headers & timestamps) |
            fields_after(fields_after(headers & counted_timestamps) & ~continues);
    const std::uint64_t firsts = (headers & short_addresses) << 1U;
    starts = ~(times | firsts | ((firsts & continues) << 1U) | ((headers & word_addresses) * 0x1E) |
               ((headers & long_addresses) * 0x1FE));
  } while ((possible & starts) != headers);

  const std::uint64_t others = starts & ~(possible | single_bytes);
  const unsigned end = others != 0 ? static_cast<unsigned>(std::countr_zero(others)) : last_of(starts);
  const std::uint64_t found = headers & timestamps;
  return {found & bits_below(end), ~(found | times) & bits_below(end), end, others == 0};
}

}  // namespace tracepipe
