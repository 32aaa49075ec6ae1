#include "decode/etm/step_buffer.hpp"

#include <utility>

namespace tracepipe {
namespace {

StepTotals totals_of(const Path& path) {
  return {path.instructions, static_cast<std::uint32_t>(std::popcount(path.taken))};
}

}  // namespace

void StepBuffer::push_back(Step step, const FlowTable& table) {
  *room_for(1) = step;
  commit(1, totals_of(table[step.path]));
}

Step* StepBuffer::room_for(std::size_t count) {
  if (size_ + count > steps_.size()) {
    // Always the same size, so that the heap hands out the memory that is still in the cache.
    if (size_ + count > usual_room_) usual_room_ = (size_ + count) * 3 / 2;
    steps_.resize(size_);
    steps_.reserve(usual_room_);
    steps_.resize(usual_room_);
  }
  return steps_.data() + size_;
}

void StepBuffer::commit(std::uint32_t count, StepTotals totals) {
  size_ += count;
  totals_.instructions += totals.instructions;
  totals_.branches += totals.branches;
}

void StepBuffer::take_back_to(std::uint32_t size, const FlowTable& table) {
  for (; size_ > size; --size_) {
    const StepTotals last = totals_of(table[steps().back().path]);
    totals_.instructions -= last.instructions;
    totals_.branches -= last.branches;
  }
}

Steps StepBuffer::take_steps() {
  steps_.resize(std::exchange(size_, 0));
  return std::exchange(steps_, {});
}

StepTotals StepBuffer::take_totals() { return std::exchange(totals_, {}); }

}  // namespace tracepipe
