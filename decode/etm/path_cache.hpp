#pragma once

#include <optional>
#include <vector>

#include "decode/flow/path_maker.hpp"

namespace tracepipe {

// Remembers what up to four atom packets do from a given instruction, so that the native engine
// handles a dozen branches with one lookup and never looks at the atoms themselves.
class PathCache {
 public:
  // An instruction: the regions in use are numbered one after the other.
  using CodeNumber = std::uint32_t;
  static constexpr CodeNumber kIndirect = ~CodeNumber{0};  // The path ends in a taken indirect branch.
  static constexpr CodeNumber kSpecial = kIndirect - 1;    // There is no one path for these atoms.

  struct Entry {
    std::uint64_t key = 0;  // Never 0, as no atom packet is.
    PathId path = kNoPath;
    CodeNumber next = kSpecial;
  };

  [[nodiscard]] static std::uint64_t key_of(CodeNumber code, std::uint32_t packets) {
    return (std::uint64_t{code} << 32U) | packets;
  }

  // A copy of what a lookup needs, which a loop can keep in registers. Any insert() outdates it.
  struct Table {
    const Entry* entries;
    std::size_t mask;

    // The entry, or the empty one where it would be.
    [[nodiscard]] const Entry& find(std::uint64_t key) const {
      for (std::size_t slot = (key * 0x9E37'79B9'7F4A'7C15) >> 40U;; ++slot) {
        const Entry& entry = entries[slot & mask];
        if (entry.key == key || entry.key == 0) [[likely]]
          return entry;
      }
    }
  };

  [[nodiscard]] Table table() const { return {entries_.data(), entries_.size() - 1}; }
  void insert(const Entry& entry);

  // The number of a region's first instruction; empty if the numbers have run out.
  [[nodiscard]] std::optional<CodeNumber> first_number_of(RegionId region, std::uint64_t length);

  [[nodiscard]] std::size_t memory() const { return entries_.size() * sizeof(Entry); }
  [[nodiscard]] bool nearly_out_of_numbers() const { return next_number_ > kSpecial / 4 * 3; }

 private:
  std::vector<Entry> entries_ = std::vector<Entry>(4096);
  std::size_t used_ = 0;
  std::vector<std::optional<CodeNumber>> first_numbers_;
  CodeNumber next_number_ = 0;
};

}  // namespace tracepipe
