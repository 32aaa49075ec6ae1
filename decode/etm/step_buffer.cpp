#include "decode/etm/step_buffer.hpp"

#include <algorithm>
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
  if (size_ + count > capacity_) {
    capacity_ = 2 * (size_ + count);
    auto larger = std::make_unique_for_overwrite<Step[]>(capacity_);
    std::ranges::copy(steps(), larger.get());
    steps_ = std::move(larger);
  }
  return steps_.get() + size_;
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

StepTotals StepBuffer::take_totals() { return std::exchange(totals_, {}); }

}  // namespace tracepipe
