// The small types that every stage shares.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace tracepipe {

__extension__ using Uint128 = unsigned __int128;

enum class Pid : std::int32_t {};
enum class Tid : std::int32_t {};
enum class Cpu : std::int32_t {};

inline constexpr Pid kNoPid{-1};
inline constexpr Tid kNoTid{-1};
inline constexpr Cpu kNoCpu{-1};

// The number behind an id or an enumerator.
template <class Enum>
  requires std::is_enum_v<Enum>
constexpr std::underlying_type_t<Enum> raw(Enum value) {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

// Nanoseconds on perf's clock, or a length of such time.
using Time = std::chrono::duration<std::uint64_t, std::nano>;
inline constexpr Time kNoTime{0};
inline constexpr Time kEndOfTime = Time::max();

// Both stop at the ends of time.
[[nodiscard]] constexpr Time plus(Time time, Time more) {
  return more > kEndOfTime - time ? kEndOfTime : time + more;
}
[[nodiscard]] constexpr Time minus(Time time, Time less) { return time - std::min(time, less); }

using WallTime = std::chrono::sys_time<std::chrono::nanoseconds>;

using Address = std::uint64_t;     // A run-time virtual address. 0 is "none", and is never looked up.
using FileOffset = std::uint64_t;  // A place in a binary, the same wherever that is loaded.

using Bytes = std::span<const std::uint8_t>;

}  // namespace tracepipe
