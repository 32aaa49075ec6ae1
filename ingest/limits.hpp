// Input past these is refused. They lie well above real use; docs/decoding.md lists them.
#pragma once

#include <cstdint>

namespace tracepipe::limits {

inline constexpr std::uint64_t kPayloadBytes = std::uint64_t{4} << 30U;
inline constexpr std::uint64_t kDecompressedRecordBytes = std::uint64_t{256} << 20U;
inline constexpr std::uint64_t kFileSectionBytes = std::uint64_t{32} << 20U;
inline constexpr std::uint32_t kCpus = 8192;
inline constexpr std::uint32_t kAttrs = 4096;
inline constexpr std::uint32_t kEventIds = 1U << 20U;
inline constexpr std::uint32_t kRings = 65536;

}  // namespace tracepipe::limits
