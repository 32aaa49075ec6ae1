#pragma once

#include "base/types.hpp"

namespace tracepipe {

// Turns counts of the generic timer into perf's time, as a TIME_CONV record prescribes.
struct TimeConversion {
  std::uint64_t shift = 0;  // Below 64.
  std::uint64_t multiplier = 0;
  std::uint64_t zero = 0;
  std::uint64_t cycles = 0;
  std::uint64_t mask = ~std::uint64_t{0};

  [[nodiscard]] bool usable() const { return multiplier != 0; }

  [[nodiscard]] Time to_time(std::uint64_t ticks) const {
    ticks = cycles + ((ticks - cycles) & mask);
    return Time{zero + static_cast<std::uint64_t>((Uint128{ticks} * multiplier) >> (shift % 64))};
  }

  bool operator==(const TimeConversion&) const = default;
};

}  // namespace tracepipe
