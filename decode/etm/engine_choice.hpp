#pragma once

#include <cstdint>

namespace tracepipe {

enum class EngineChoice : std::uint8_t {
  automatic,  // The native engine wherever it applies, and OpenCSD for the rest.
  native,     // What the native engine cannot decode becomes a gap.
  opencsd,
};

}  // namespace tracepipe
