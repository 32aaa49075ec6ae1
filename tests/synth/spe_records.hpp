#pragma once

#include <optional>

#include "tests/synth/buffer.hpp"

namespace synth {

namespace spe_event {
inline constexpr std::uint64_t kException = 1U << 0U, kRetired = 1U << 1U;
inline constexpr std::uint64_t kL1dAccess = 1U << 2U, kL1dMiss = 1U << 3U;
inline constexpr std::uint64_t kTlbAccess = 1U << 4U, kTlbMiss = 1U << 5U;
inline constexpr std::uint64_t kNotTaken = 1U << 6U, kMispredicted = 1U << 7U;
inline constexpr std::uint64_t kLlcAccess = 1U << 8U, kLlcMiss = 1U << 9U, kRemote = 1U << 10U;
}  // namespace spe_event

struct SpeOperation {
  std::uint8_t kind = 0;  // The class: 0 other, 1 load or store, 2 branch.
  std::uint8_t payload = 0;
};

namespace spe_op {
inline constexpr SpeOperation kOther{0, 0}, kLoad{1, 0}, kStore{1, 1};
inline constexpr SpeOperation kJump{2, 0}, kConditional{2, 1}, kIndirect{2, 2}, kCall{2, 0x08},
    kReturn{2, 0x12};
}  // namespace spe_op

// One record; each field that is set becomes a packet. Code addresses in the upper half are at EL2.
struct SpeRecord {
  std::optional<std::uint64_t> pc;
  std::optional<std::uint32_t> context;
  std::optional<SpeOperation> operation;
  std::optional<std::uint64_t> events;
  std::optional<std::uint16_t> issue_latency;
  std::optional<std::uint16_t> total_latency;
  std::optional<std::uint64_t> data_address;
  std::optional<std::uint16_t> translation_latency;
  std::optional<std::uint64_t> physical_address;
  std::optional<std::uint16_t> source;
  std::optional<std::uint64_t> target;
  std::optional<std::uint64_t> previous_target;
  std::optional<std::uint64_t> timestamp;  // Without one, an End packet closes the record.

  bool extended_headers = false;  // For addresses and counters.
  unsigned padded_size = 0;       // Neoverse cores pad each record to 64 bytes.
};

void append(Buffer& out, const SpeRecord& record);
[[nodiscard]] Buffer spe_bytes(const std::vector<SpeRecord>& records);

}  // namespace synth
