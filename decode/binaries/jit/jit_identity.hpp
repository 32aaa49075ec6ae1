// How binaries of JIT code are named, so that a stored one can be told from others and found again.
#pragma once

#include <optional>
#include <string>

#include "decode/binaries/jit/jit_clock.hpp"

namespace tracepipe {

// "/tmp/perf-PID.map", which is also the name of a process's code that nothing describes.
[[nodiscard]] std::string perf_map_path(Pid pid);
// The number in a path of that form, or in one that ends in "/jit-PID.dump".
[[nodiscard]] std::optional<Pid> pid_of_perf_map(std::string_view path);
[[nodiscard]] std::optional<Pid> pid_of_jitdump(std::string_view path);
[[nodiscard]] std::string jitdump_path_for(std::string_view path, Pid pid);

inline constexpr JitStamp kLatestStamp = ~JitStamp{0};

// All binaries of a process share a path. This tells them apart, and travels in empty segments.
struct JitVersion {
  std::uint64_t file = 0;  // The time in a dump's header.
  JitStamp as_of =
      0;  // With a clock: the time of the dump's marker, if the clock is still to be found from it.
  std::uint64_t record = 0;       // Of the one load that it holds, else a revision.
  Pid inner_pid = kNoPid;         // In the dump's name, as the process knows itself.
  std::optional<JitClock> clock;  // Only if it stands for all times, in trace that is kept.
  Address base = 0;               // Of its offset 0. Flow is stored fastest where offsets fit 32 bits.

  [[nodiscard]] BinaryIdentity identity(std::string path, BinaryState state) const;
  [[nodiscard]] static std::optional<JitVersion> of(const BinaryIdentity& identity);
};

}  // namespace tracepipe
