#pragma once

#include <utility>
#include <vector>

#include "sinks/tpz/flow_model.hpp"

namespace tracepipe::tpz {

// What the steps that start in one region have turned out to be, so that the reader needs one cache
// line for a step that it has seen before.
class StepCache {
 public:
  struct alignas(32) Entry {
    std::uint64_t key = 0;  // 0 is free.
    FewPushes pushes{};
    PathId path = kNoPath;
    std::uint16_t instructions = 0;
    std::uint8_t branches = 0;
    std::uint8_t push_count = 0;  // If more than FewPushes holds, only `path` is valid.
  };

  // The entry, or the free one where it would be.
  [[nodiscard]] Entry& find(std::uint64_t key) {
    for (std::size_t slot = (key * 0x9E37'79B9'7F4A'7C15) >> shift_;; slot = (slot + 1) & last_slot_) {
      Entry& entry = entries_[slot];
      if (entry.key == key || entry.key == 0) [[likely]] {
        return entry;
      }
    }
  }

  void insert(const Entry& entry) {
    if (2 * ++used_ > entries_.size()) {
      const std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(2 * entries_.size()));
      last_slot_ = entries_.size() - 1;
      --shift_;
      for (const Entry& each : old) {
        if (each.key != 0) find(each.key) = each;
      }
    }
    find(entry.key) = entry;
  }

  [[nodiscard]] std::size_t memory() const { return entries_.size() * sizeof(Entry); }

 private:
  static constexpr unsigned kFirstBits = 2;

  std::vector<Entry> entries_ = std::vector<Entry>(std::size_t{1} << kFirstBits);
  std::size_t last_slot_ = (std::size_t{1} << kFirstBits) - 1;
  unsigned shift_ = 64 - kFirstBits;
  std::size_t used_ = 0;
};

}  // namespace tracepipe::tpz
