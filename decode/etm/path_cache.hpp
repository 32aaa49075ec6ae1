#pragma once

#include <optional>
#include <vector>

#include "base/byte_cursor.hpp"
#include "base/hash.hpp"
#include "decode/etm/flow_builder.hpp"

namespace tracepipe {

// Remembers what up to four atom packets do from a given instruction, so that the native engine
// handles a dozen branches with one lookup and never looks at the atoms themselves.
class PathCache {
 public:
  // An instruction: the regions in use are numbered one after the other.
  using CodeNumber = std::uint32_t;

  // Sixteen bytes, so that more of them stay in the processor's cache.
  struct Entry {
    static constexpr std::uint32_t kMostPaths = 1U << 22U;
    static constexpr std::uint32_t kMostInstructions = 1U << 10U;
    static constexpr std::int32_t kReach = 1 << 25;
    // Values of advance() that are no distance.
    static constexpr std::int32_t kIndirect = -kReach;       // The path ends in a taken indirect branch.
    static constexpr std::int32_t kSpecial = kIndirect + 1;  // These atoms have no one path that fits here.

    std::uint64_t key = 0;  // Never 0, as no atom packet is.
    std::uint32_t path_and_instructions = 0;
    std::int32_t advance_and_branches = kSpecial * 64;

    [[nodiscard]] PathId path() const { return PathId{path_and_instructions / kMostInstructions}; }
    // Branches in the upper half and instructions in the lower, so that one addition sums both.
    [[nodiscard]] std::uint64_t totals() const {
      return load<std::uint64_t>(reinterpret_cast<const std::uint8_t*>(&path_and_instructions)) &
             ((std::uint64_t{63} << 32U) | (kMostInstructions - 1));
    }
    // The instructions from the path's start to its successor.
    [[nodiscard]] std::int32_t advance() const { return advance_and_branches >> 6; }
    [[nodiscard]] bool is_indirect() const { return advance_and_branches < kSpecial * 64; }
    [[nodiscard]] bool is_direct() const { return advance_and_branches >= (kSpecial + 1) * 64; }
  };

  [[nodiscard]] static std::uint64_t key_of(CodeNumber code, std::uint32_t packets) {
    return (std::uint64_t{code} << 32U) | packets;
  }

  // In place of packets: one packet's atoms, of which a path is to take those up to an indirect branch.
  [[nodiscard]] static std::uint32_t up_to_indirect(Atoms atoms) {
    return kUpToIndirect | (1U << atoms.count) | static_cast<std::uint32_t>(atoms.taken);
  }

  // A copy of what a lookup needs, which a loop can keep in registers. Any learn() outdates it.
  struct Table {
    const Entry* entries;
    std::uint32_t* slots;
    unsigned shift;

    [[nodiscard]] std::size_t first_slot_of(std::uint64_t key) const { return (key * kGoldenRatio) >> shift; }
    // The entry, or an empty one.
    [[nodiscard]] const Entry& find(std::uint64_t key) const {
      std::uint32_t* const slot = slots + first_slot_of(key);
      const Entry& entry = entry_at(entries, *slot);
      if (entry.key != key) [[unlikely]]
        return probe(key, slot, entries);
      return entry;
    }
  };

  [[nodiscard]] Table table() { return {entries_.data(), slots_.data(), 64 - slot_bits_}; }
  // Works out the entry for a key whose code is in `mapping`, which is numbered from `first`.
  const Entry& learn(std::uint64_t key, FlowWorkspace& workspace, const Mapping& mapping, RegionId region,
                     CodeNumber first);

  // Where the path's calls return to. Valid until the next call.
  [[nodiscard]] std::span<const FileOffset> returns_of(PathId path, const FlowTable& flow) {
    if (raw(path) >= calls_.size() || calls_[raw(path)].first == Calls{}.first) [[unlikely]]
      learn_calls(path, flow);
    return {returns_.data() + calls_[raw(path)].first, calls_[raw(path)].count};
  }

  // The number of a region's first instruction; empty if the numbers have run out.
  [[nodiscard]] std::optional<CodeNumber> first_number_of(RegionId region, std::uint64_t length);

  [[nodiscard]] std::size_t memory() const {
    return (entries_.capacity() * sizeof(Entry)) + (slots_.size() * sizeof(std::uint32_t)) +
           (calls_.size() * sizeof(Calls)) + (returns_.size() * sizeof(FileOffset));
  }
  [[nodiscard]] bool nearly_out_of_numbers() const { return next_number_ > kNumbers / 4 * 3; }

 private:
  static constexpr CodeNumber kNumbers = ~CodeNumber{0};
  static constexpr std::uint32_t kUpToIndirect = 1U
                                                 << 30U;  // No atom packet has this bit without the top one.

  struct Calls {
    std::uint32_t first = ~std::uint32_t{0};  // In returns_.
    std::uint32_t count = 0;
  };

  static const Entry& entry_at(const Entry* entries, std::uint32_t offset) {
    return *reinterpret_cast<const Entry*>(reinterpret_cast<const char*>(entries) + offset);
  }
  // A probe is also a mispredicted branch, so what it finds moves to the front.
  [[gnu::noinline]] static const Entry& probe(std::uint64_t key, std::uint32_t* first, const Entry* entries) {
    for (std::uint32_t* slot = first; *slot != 0; ++slot) {
      if (entry_at(entries, *slot).key != key) continue;
      std::swap(*first, *slot);
      return entry_at(entries, *first);
    }
    return *entries;
  }

  const Entry& insert(const Entry& entry);
  void learn_calls(PathId path, const FlowTable& flow);

  // In the order of first use, which keeps steps that run together in the same cache lines. The first is
  // empty.
  std::vector<Entry> entries_ = std::vector<Entry>(1);
  unsigned slot_bits_ = 12;
  // The entries' offsets in bytes, by the hash of their keys. A search never wraps around, as the last
  // slot is always free.
  std::vector<std::uint32_t> slots_ = std::vector<std::uint32_t>((1U << slot_bits_) + 1);
  std::vector<std::optional<CodeNumber>> first_numbers_;
  CodeNumber next_number_ = 0;
  std::vector<Calls> calls_;  // By path.
  std::vector<FileOffset> returns_;
};

}  // namespace tracepipe
