#pragma once

#include <bit>

#include "base/vector16.hpp"
#include "store/tpz/spe_model.hpp"

namespace tracepipe::tpz {

// A shape's key as three vectors, which take far fewer instructions to make, hash and compare.
struct PackedKey {
  WordPair pc_and_target{};
  WordPair previous_target_and_events{};
  WordPair details_and_mappings{};

  [[nodiscard]] ShapeKey unpacked() const { return std::bit_cast<ShapeKey>(*this); }

  [[nodiscard]] bool operator==(const ShapeKey& key) const {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(&key);
    return all_zero(reinterpret_cast<Vector16>(
        (pc_and_target ^ load<WordPair>(bytes + offsetof(ShapeKey, pc))) |
        (previous_target_and_events ^ load<WordPair>(bytes + offsetof(ShapeKey, previous_target))) |
        (details_and_mappings ^ load<WordPair>(bytes + offsetof(ShapeKey, details)))));
  }

  [[nodiscard]] std::size_t hash() const {
    // Words differ mostly in their low halves, so some change places with the high ones.
    const WordPair rest = previous_target_and_events + details_and_mappings;
    const WordPair sum = pc_and_target + ((rest << 32U) | (rest >> 32U));
    return ((sum[0] + std::rotl(sum[1], 19)) * kGoldenRatio) >> 45U;  // Enough for the most slots.
  }
};

// Finds the numbers of a model's shapes by their keys.
class ShapeIndex {
 public:
  // A copy of what a guess needs, which a loop can keep in registers. Any add() outdates it.
  struct Guesser {
    const std::uint16_t* numbers;
    std::size_t last;

    // Nearly always the shape's number, if it has one.
    [[nodiscard]] unsigned guess(const PackedKey& key) const { return numbers[key.hash() & last]; }
  };

  explicit ShapeIndex(SpeModel& model) : model_(model) {}

  [[nodiscard]] Guesser guesser() const { return {numbers_.data(), numbers_.size() - 1}; }
  // 0 if there is no such shape.
  [[nodiscard]] unsigned find(const PackedKey& key);
  // Adds it to the model too, and returns its number.
  unsigned add(const PackedKey& key);

 private:
  static constexpr std::size_t kLeastSlots = 4096;

  std::uint16_t& slot_of(const PackedKey& key);

  SpeModel& model_;
  // By hash, with linear probing; 0 is free.
  std::vector<std::uint16_t> numbers_ = std::vector<std::uint16_t>(kLeastSlots);
};

}  // namespace tracepipe::tpz
