// How ETM flow is spelled, and how writer and reader both predict where the next step starts.
//
// A step is stored as its branch outcomes alone. Its start is stored only where the prediction fails:
// after an indirect jump or call, or a return whose call was not seen.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "store/tpz/tables.hpp"

namespace tracepipe::tpz {

// Numbers in the flow column. Any other is a step: its outcomes, below a marker bit.
inline constexpr std::uint64_t kFlowJump = 0;    // Then the distance from the prediction, in words.
inline constexpr std::uint64_t kFlowEscape = 1;  // Then one of these:
inline constexpr std::uint64_t kEscapeByteJump = 0;
inline constexpr std::uint64_t kEscapeLiteral = 1;  // Any larger one is a mapping's number plus this.

// The bits of a run's first number.
inline constexpr unsigned kRunBegins = 1U << 0U;
inline constexpr unsigned kRunEnds = 1U << 1U;
inline constexpr unsigned kRunHasNext = 1U << 2U;
inline constexpr unsigned kRunHasCycles = 1U << 3U;
inline constexpr unsigned kRunHasException = 1U << 4U;
inline constexpr unsigned kRunLevelShift = 5;

// The byte that describes a waypoint or a literal block. Its low three bits are the BranchKind.
inline constexpr unsigned kBranchKindBits = 7;
inline constexpr unsigned kBranchConditional = 1U << 3U;
inline constexpr unsigned kLiteralTaken = 1U << 4U;
inline constexpr unsigned kLiteralIsaShift = 5;

[[nodiscard]] constexpr bool has_displacement(BranchKind kind) {
  return is_branch(kind) && !is_indirect(kind);
}

// Calls push(offset) for each return address that a block leaves behind and, for a step's last block,
// for where flow probably goes next.
template <class Push>
void for_each_push(const Block& block, bool taken, bool last, bool literal, Push push) {
  if (taken && is_call(block.kind)) push(block.end());
  if (!last || (taken && block.kind >= BranchKind::function_return)) return;
  push(taken && !literal && has_displacement(block.kind) ? block.target() : block.end());
}

template <class Push>
void for_each_push(const FlowTable& table, PathId id, Push push) {
  const Path& path = table[id];
  unsigned left = path.blocks;
  table.for_each_block(id, [&](BlockId, const Block& block, bool taken) {
    for_each_push(block, taken, --left == 0, path.literal, push);
  });
}

// The pushes of a path that has few, worked out once so that they can be applied without a branch.
using FewPushes = std::array<std::uint32_t, 4>;

// Returns how many there are, which may be more than fit.
inline unsigned collect_pushes(const FlowTable& table, PathId id, FewPushes& pushes) {
  unsigned count = 0;
  pushes = {};
  for_each_push(table, id, [&](FileOffset offset) {
    if (count < pushes.size()) pushes[count] = static_cast<std::uint32_t>(offset);
    ++count;
  });
  return count;
}

// A track's return addresses with the prediction on top, as the low halves of file offsets.
// The depth is apart from them, so that a loop can keep it in a register.
class OffsetStack {
 public:
  [[nodiscard]] std::uint32_t& operator[](std::size_t top) { return offsets_[top]; }

  // Each replaces the entry at `top`, and returns the new top.
  [[nodiscard]] std::size_t replace(std::size_t top, const FewPushes& pushes, unsigned count) {
    std::memcpy(&offsets_[top], &pushes, sizeof(pushes));
    return trimmed(top + count - 1);
  }
  // produce(push) calls push(offset) at most 64 times.
  template <class Produce>
  [[nodiscard]] std::size_t replace(std::size_t top, Produce produce) {
    offsets_[top] = 0;
    produce([&](FileOffset offset) { offsets_[top++] = static_cast<std::uint32_t>(offset); });
    return trimmed(top - 1);
  }

 private:
  static constexpr std::size_t kMostEntries = 128;
  static constexpr std::size_t kForgotten = 64;

  std::size_t trimmed(std::size_t top) {
    if (top < kMostEntries) [[likely]] {
      return top;
    }
    if (top + 1 == 0) return 0;  // A return whose call was not seen.
    std::copy(offsets_.begin() + kForgotten, offsets_.end(), offsets_.begin());
    return top - kForgotten;
  }

  std::array<std::uint32_t, kMostEntries + Path::kMostBlocks + 1> offsets_{};
};

// Where one track's flow is expected to go on.
struct FlowPosition {
  MappingNumber mapping = 0;
  std::uint64_t load_bias = 0;  // What turns the mapping's file offsets into addresses.
  std::size_t top = 0;
  OffsetStack stack;

  void enter(MappingNumber number, const Mapping& entered) {
    mapping = number;
    load_bias = entered.address_of(0);
  }
  [[nodiscard]] Place predicted() { return {load_bias + stack[top], mapping}; }

  // Goes on from a run's `next`, or with `push` from its handler, which will return to `next`.
  void move_to(Place place, const Mapping* holder, bool push) {
    if (holder == nullptr) return;
    enter(place.mapping, *holder);
    const std::uint32_t below = stack[top];
    top = stack.replace(top, [&](auto add) {
      if (push) add(below);
      add(holder->offset_of(place.address));
    });
  }
};

class FlowPositions {
 public:
  [[nodiscard]] FlowPosition& operator[](std::uint32_t track) {
    if (track >= by_track_.size()) by_track_.resize(std::size_t{track} + 1);
    if (!by_track_[track]) by_track_[track] = std::make_unique<FlowPosition>();
    return *by_track_[track];
  }

 private:
  std::vector<std::unique_ptr<FlowPosition>> by_track_;
};

}  // namespace tracepipe::tpz
