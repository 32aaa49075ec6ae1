#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tracepipe {

// Finds items in a table that somebody else keeps. It holds no keys, and so takes a fifth of a map's memory.
class PositionIndex {
 public:
  // The position for which is_it(position) holds. If there is none, it notes `next` and returns that.
  template <class IsIt>
  [[nodiscard]] std::uint32_t find_or_add(std::size_t hash, std::size_t next, IsIt is_it) {
    if (2 * used_ >= slots_.size()) grow();
    const auto short_hash = static_cast<std::uint32_t>(hash);
    for (std::size_t at = short_hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.position == kFree) {
        slot = {short_hash, static_cast<std::uint32_t>(next)};
        ++used_;
        return slot.position;
      }
      if (slot.hash == short_hash && is_it(slot.position)) return slot.position;
    }
  }

 private:
  static constexpr std::uint32_t kFree = ~std::uint32_t{0};

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t position = kFree;
  };

  [[gnu::noinline]] void grow() {
    const std::size_t size = slots_.empty() ? 64 : 2 * slots_.size();
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
      if (slot.position == kFree) continue;
      std::size_t at = slot.hash;
      while (slots_[at & (size - 1)].position != kFree) ++at;
      slots_[at & (size - 1)] = slot;
    }
  }

  std::vector<Slot> slots_;  // A power of two.
  std::size_t used_ = 0;
};

}  // namespace tracepipe
