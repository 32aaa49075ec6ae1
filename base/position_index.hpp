#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace tracepipe {

// Finds items in a table that somebody else keeps. It holds no keys, and so takes a fifth of a map's memory.
class PositionIndex {
 public:
  // The position for which is_it(position) holds.
  template <class IsIt>
  [[nodiscard]] std::optional<std::uint32_t> find(std::size_t hash, IsIt is_it) {
    const std::uint32_t position = slot_of(hash, is_it).position;
    return position != kFree ? std::optional(position) : std::nullopt;
  }

  // The same, but if there is none, it notes `next` and returns that.
  template <class IsIt>
  [[nodiscard]] std::uint32_t find_or_add(std::size_t hash, std::size_t next, IsIt is_it) {
    Slot& slot = slot_of(hash, is_it);
    if (slot.position == kFree) {
      slot = {static_cast<std::uint32_t>(hash), static_cast<std::uint32_t>(next)};
      ++used_;
    }
    return slot.position;
  }

  [[nodiscard]] std::size_t memory() const { return slots_.size() * sizeof(Slot); }

 private:
  static constexpr std::uint32_t kFree = ~std::uint32_t{0};

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t position = kFree;
  };

  // Where it is, or would be.
  template <class IsIt>
  Slot& slot_of(std::size_t hash, IsIt is_it) {
    if (2 * used_ >= slots_.size()) grow();
    const auto short_hash = static_cast<std::uint32_t>(hash);
    for (std::size_t at = short_hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.position == kFree || (slot.hash == short_hash && is_it(slot.position))) return slot;
    }
  }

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
