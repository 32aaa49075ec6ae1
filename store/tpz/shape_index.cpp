#include "store/tpz/shape_index.hpp"

namespace tracepipe::tpz {

std::uint16_t& ShapeIndex::slot_of(const PackedKey& key) {
  for (std::size_t hash = key.hash();; ++hash) {
    std::uint16_t& number = numbers_[hash & (numbers_.size() - 1)];
    if (number == 0 || key == model_.shapes[std::size_t{number} - 1].key) return number;
  }
}

unsigned ShapeIndex::find(const PackedKey& key) {
  std::uint16_t& found = slot_of(key);
  if (found == 0) return 0;
  // A wrong guess is also a mispredicted branch, so what was found moves to the front.
  std::uint16_t& first = numbers_[key.hash() & (numbers_.size() - 1)];
  std::swap(first, found);
  return first;
}

unsigned ShapeIndex::add(const PackedKey& key) {
  // The table grows with the shapes, and is sparse so that few guesses are wrong.
  const unsigned count = model_.add(key.unpacked());
  const std::size_t slots = std::max(kLeastSlots, std::bit_ceil(std::size_t{8} * count));
  const unsigned first = slots == numbers_.size() ? count : 1;
  if (first == 1) numbers_.assign(slots, 0);
  for (unsigned number = first; number <= count; ++number)
    slot_of(std::bit_cast<PackedKey>(model_.shapes[number - 1].key)) = static_cast<std::uint16_t>(number);
  return count;
}

}  // namespace tracepipe::tpz
