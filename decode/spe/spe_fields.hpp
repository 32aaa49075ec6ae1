// Two ways from a record's bytes to the fields of its sample, which give the same.
//
// Each converts to the sample, which a vector thus makes in place. Copying a struct that was just made of
// narrow stores would stall the CPU.
#pragma once

#include "decode/spe/spe_layout.hpp"

namespace tracepipe {

// One field after the other.
struct LoadedSpeFields {
  const SpeLayout& layout;
  const std::uint8_t* record;
  Time time;

  [[gnu::always_inline]] explicit operator SpeSample() const {
    using enum SpeField;
    return {.time = time,
            .pc_payload = layout.read(record, pc),
            .target_payload = layout.read(record, target),
            .data_payload = layout.read(record, data),
            .physical_payload = layout.read(record, physical),
            .previous_target_payload = layout.read(record, previous_target),
            .events = layout.read(record, events),
            .source = static_cast<std::uint32_t>(layout.read(record, source)),
            .fields = layout.fields,
            .operation_class = layout.operation_class,
            .operation = static_cast<std::uint8_t>(layout.read(record, operation)),
            .context = static_cast<std::uint32_t>(layout.read(record, context)),
            .total_latency = static_cast<std::uint16_t>(layout.read(record, total_latency)),
            .issue_latency = static_cast<std::uint16_t>(layout.read(record, issue_latency)),
            .translation_latency = static_cast<std::uint16_t>(layout.read(record, translation_latency))};
  }
};

// All but the last at once. Only for a loop that runs wide, and a layout that has its picks.
struct PickedSpeFields {
  static constexpr std::size_t kFirstByte = offsetof(SpeSample, pc_payload);
  static_assert(offsetof(SpeSample, translation_latency) == kFirstByte + kWideBytes);

  const SpeLayout& layout;
  const std::uint8_t* record;
  Time time;

  // Empty if a field lies too far into the record.
  [[nodiscard]] static std::optional<BytePicks> picks_for(const SpeLayout& layout);

  explicit operator SpeSample() const {
    // All loads come first, or the compiler would keep the stores of the sample's defaults.
    std::array<std::uint8_t, kWideBytes> picked;
    pick_bytes(*layout.picks, record, picked.data(), std::true_type{});
    const auto translation = static_cast<std::uint16_t>(layout.read(record, SpeField::translation_latency));
    SpeSample sample{.time = time, .translation_latency = translation};
    std::memcpy(reinterpret_cast<std::uint8_t*>(&sample) + kFirstByte, picked.data(), kWideBytes);
    return sample;
  }
};

}  // namespace tracepipe
