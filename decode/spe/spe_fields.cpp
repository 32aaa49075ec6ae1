#include "decode/spe/spe_fields.hpp"

namespace tracepipe {

std::optional<BytePicks> PickedSpeFields::picks_for(const SpeLayout& layout) {
  BytePicks picks;
  picks.places.fill(BytePicks::kConstant);
  const SpeSample sample;
  const auto place_of = [&sample](const auto& member) {
    return static_cast<std::size_t>(reinterpret_cast<const char*>(&member) -
                                    reinterpret_cast<const char*>(&sample)) -
           kFirstByte;
  };
  const auto pick = [&](SpeField field, const auto& member) {
    const std::size_t index = SpeLayout::index_of(field);
    const std::size_t size = std::min<std::size_t>(sizeof(member), count_of(layout.masks[index]) / 8);
    for (std::size_t at = 0; at < size; ++at)
      picks.places[place_of(member) + at] = static_cast<std::uint8_t>(layout.offsets[index] + at);
    return layout.offsets[index] + size <= kWideBytes;
  };
  std::memcpy(&picks.constants[place_of(sample.fields)], &layout.fields, sizeof(layout.fields));
  picks.constants[place_of(sample.operation_class)] = raw(layout.operation_class);

  using enum SpeField;
  const bool all_in_reach =
      pick(pc, sample.pc_payload) && pick(target, sample.target_payload) && pick(data, sample.data_payload) &&
      pick(physical, sample.physical_payload) && pick(previous_target, sample.previous_target_payload) &&
      pick(events, sample.events) && pick(source, sample.source) && pick(operation, sample.operation) &&
      pick(context, sample.context) && pick(total_latency, sample.total_latency) &&
      pick(issue_latency, sample.issue_latency);
  return all_in_reach ? std::optional(picks) : std::nullopt;
}

}  // namespace tracepipe
