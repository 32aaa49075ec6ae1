#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>

#include "base/types.hpp"

namespace tracepipe {

// Knows the least of some keys as they change, one at a time.
//
// Each node of a binary tree holds the lesser of its children. A change meets the same rivals on its way
// up whatever the keys are, so unlike in a heap, no load waits for a comparison and nothing is mispredicted.
class Tournament {
 public:
  using Key = Uint128;
  static constexpr Key kVacant = ~Key{0};

  // `places` is a power of two.
  explicit Tournament(std::size_t places = 1)
      : places_(places), halves_(std::make_unique<std::uint64_t[]>(4 * places)) {
    std::fill_n(halves_.get(), 4 * places, ~std::uint64_t{0});
  }

  [[nodiscard]] Key least() const { return nodes().at(1); }

  [[nodiscard]] Key least_apart_from(std::uint32_t place) const {
    Key least = kVacant;
    for (std::size_t node = places_ + place; node > 1; node /= 2)
      least = lesser(least, nodes().at(node ^ 1U));
    return least;
  }

  // Returns the least.
  Key set(std::uint32_t place, Key key) {
    const Nodes all = nodes();
    for (std::size_t node = places_ + place; node > 1; node /= 2) {
      all.put(node, key);
      node ^= 1U;
      key = lesser(key, all.at(node));
    }
    all.put(1, key);
    return key;
  }

  // New places are vacant.
  void make_room_for(std::uint32_t place) {
    if (place < places_) return;
    Tournament larger(std::bit_ceil(std::size_t{place} + 1));
    for (std::uint32_t old = 0; old < places_; ++old) larger.set(old, nodes().at(places_ + old));
    *this = std::move(larger);
  }

 private:
  // The halves of the keys lie apart, so that an instruction can index either with no shift.
  struct Nodes {
    std::uint64_t* high;
    std::uint64_t* low;

    [[nodiscard]] Key at(std::size_t node) const { return (Key{high[node]} << 64U) | low[node]; }
    void put(std::size_t node, Key key) const {
      high[node] = static_cast<std::uint64_t>(key >> 64U);
      low[node] = static_cast<std::uint64_t>(key);
    }
  };

  static Key lesser(Key first, Key second) { return second < first ? second : first; }
  [[nodiscard]] Nodes nodes() const { return {halves_.get(), halves_.get() + (2 * places_)}; }

  std::size_t places_;
  std::unique_ptr<std::uint64_t[]> halves_;
};

}  // namespace tracepipe
