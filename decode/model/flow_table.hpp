// The vocabulary in which ETM flow travels.
//
// A *block* is straight-line code up to a branch. A *path* is a few blocks that follow each other
// through direct branches, with the outcome of each. Both are places in a binary, so all processes
// that map it share them. Executed code is then a list of path ids, one per dozen branches or so.
#pragma once

#include <array>
#include <bit>

#include "base/append_only_array.hpp"
#include "decode/model/binary.hpp"

namespace tracepipe {

enum class BlockId : std::uint32_t {};
enum class PathId : std::uint32_t {};
// The part of a binary that a mapping shows. Equal for all processes that map the same part.
enum class RegionId : std::uint32_t {};
inline constexpr BlockId kNoBlock{~std::uint32_t{0}};
inline constexpr PathId kNoPath{~std::uint32_t{0}};

// Files store these numbers.
enum class Isa : std::uint8_t { a64, a32, t32 };
enum class BranchKind : std::uint8_t {
  none,     // No branch: an exception or a limit cut the block short.
  barrier,  // ISB, WFI, TSTART and the like, which take an atom and go straight on. Never "taken".
  jump,
  call,
  indirect_jump,
  indirect_call,
  function_return,
  exception_return,
};

[[nodiscard]] constexpr bool is_branch(BranchKind kind) { return kind >= BranchKind::jump; }
[[nodiscard]] constexpr bool is_indirect(BranchKind kind) { return kind >= BranchKind::indirect_jump; }
[[nodiscard]] constexpr bool is_call(BranchKind kind) {
  return kind == BranchKind::call || kind == BranchKind::indirect_call;
}

struct Block {
  static constexpr std::uint32_t kMostT32Instructions = 64;

  FileOffset start = 0;
  std::uint64_t narrow = 0;  // T32: bit n is set if instruction n has 2 bytes and not 4.
  std::uint32_t instructions = 0;
  std::int32_t displacement = 0;  // From a direct branch to its target. 0 in a literal path.
  BranchKind kind = BranchKind::none;
  Isa isa = Isa::a64;
  bool conditional = false;
  RegionId region{};  // Not set in a literal path.
  // By outcome. Filled in as paths need them: follow only those that lie on a path.
  std::array<BlockId, 2> next{kNoBlock, kNoBlock};

  // Where instruction `index` starts; index == instructions gives the end of the block.
  [[nodiscard]] FileOffset offset_of(std::uint32_t index) const {
    const std::uint64_t before = index >= 64 ? narrow : narrow & ((std::uint64_t{1} << index) - 1);
    return start + (std::uint64_t{4} * index) -
           (before == 0 ? 0 : 2 * static_cast<unsigned>(std::popcount(before)));
  }
  [[nodiscard]] FileOffset last() const { return offset_of(instructions - 1); }
  [[nodiscard]] FileOffset end() const { return offset_of(instructions); }
  [[nodiscard]] FileOffset target() const {
    return last() + static_cast<FileOffset>(std::int64_t{displacement});
  }
};

struct Path {
  static constexpr unsigned kMostBlocks = 63;

  std::uint64_t taken = 0;  // Bit n: block n ended in a taken branch.
  BlockId first = kNoBlock;
  BlockId last = kNoBlock;  // Only this one can end in a taken indirect branch.
  std::uint32_t instructions = 0;
  RegionId region{};
  std::uint8_t blocks = 0;
  // One block that a decoder described (AArch32, or cut short), where all others are AArch64 code
  // from some address up to the next instruction that takes an atom.
  bool literal = false;

  [[nodiscard]] bool ends_taken() const { return ((taken >> (blocks - 1U)) & 1U) != 0; }
};

// One producer's blocks and paths. Ids are dense, and mean something only in their own table, which
// batches keep alive. A producer starts a new table when its own has grown too large.
class FlowTable {
 public:
  [[nodiscard]] const Block& operator[](BlockId id) const { return blocks_[raw(id)]; }
  [[nodiscard]] const Path& operator[](PathId id) const { return paths_[raw(id)]; }
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  // Only for the producer, or once that has let go of the table.
  [[nodiscard]] std::size_t memory() const {
    return sizeof(*this) + (blocks_.size() * sizeof(Block)) + (paths_.size() * sizeof(Path));
  }
  // The serial of the Binary that a path lies in.
  [[nodiscard]] std::uint64_t binary_of(const Path& path) const { return region_binaries_[raw(path.region)]; }

  // Calls visit(BlockId, const Block&, bool taken) in the order of execution.
  template <class Visit>
  void for_each_block(PathId id, Visit visit) const {
    const Path& path = (*this)[id];
    BlockId at = path.first;
    for (unsigned index = 0;; ++index) {
      const Block& block = (*this)[at];
      const bool taken = ((path.taken >> index) & 1U) != 0;
      visit(at, block, taken);
      if (index + 1 == path.blocks) return;
      at = block.next[taken ? 1 : 0];
    }
  }

 private:
  friend class PathMaker;

  AppendOnlyArray<Block> blocks_;
  AppendOnlyArray<Path> paths_;
  AppendOnlyArray<std::uint64_t> region_binaries_;
  std::uint64_t serial_ = next_serial();
};

}  // namespace tracepipe
