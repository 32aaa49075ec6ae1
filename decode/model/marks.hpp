#pragma once

#include "decode/model/batch.hpp"

namespace tracepipe {

// Cuts each of the batch's runs at its marks, so that every run has one time. The steps stay as they are.
void cut_at_marks(Batch& batch);

// Cutting at every mark makes a run of each few steps, which costs as much as decoding them. So a sink that
// needs the order of time and takes marks gets runs in the order of their starts, each within one *slot*:
// all of a slot's runs come before the next slot's.
[[nodiscard]] constexpr std::uint64_t slot_of(Time time) { return time.count() >> 18U; }
void cut_at_slots(Batch& batch);

}  // namespace tracepipe
