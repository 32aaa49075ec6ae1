#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tracepipe {

// Knows the least of some keys as they change, one at a time.
//
// Each node of a binary tree holds the lesser of its children. A change meets the same rivals on its way
// up whatever the keys are, so unlike in a heap, no load waits for a comparison and nothing is mispredicted.
class Tournament {
 public:
  __extension__ using Key = unsigned __int128;
  static constexpr Key kVacant = ~Key{0};

  [[nodiscard]] Key least() const { return nodes_[1]; }

  [[nodiscard]] Key least_apart_from(std::uint32_t place) const {
    Key least = kVacant;
    for (std::size_t node = places_ + place; node > 1; node /= 2) least = lesser(least, nodes_[node ^ 1U]);
    return least;
  }

  // Returns the least.
  Key set(std::uint32_t place, Key key) {
    Key* const nodes = nodes_.data();
    for (std::size_t node = places_ + place; node > 1; node /= 2) {
      nodes[node] = key;
      key = lesser(key, nodes[node ^ 1U]);
    }
    return nodes[1] = key;
  }

  // New places are vacant.
  void make_room_for(std::uint32_t place) {
    while (place >= places_) {
      std::vector<Key> larger(4 * places_, kVacant);
      std::copy_n(&nodes_[places_], places_, &larger[2 * places_]);
      places_ *= 2;
      for (std::size_t node = places_; --node != 0;)
        larger[node] = lesser(larger[2 * node], larger[(2 * node) + 1]);
      nodes_ = std::move(larger);
    }
  }

 private:
  static Key lesser(Key first, Key second) { return second < first ? second : first; }

  std::size_t places_ = 1;
  std::vector<Key> nodes_ = std::vector<Key>(2, kVacant);
};

}  // namespace tracepipe
