#pragma once

#include "sinks/analysis/profile.hpp"

namespace tracepipe {

// The name of the function and the binary under which the rarest code is added up.
inline constexpr std::string_view kOtherCode = "[other]";

// An estimate, in bytes.
[[nodiscard]] std::size_t memory_of(const Profile& profile);

// Forgets details until it takes at most `bytes`, but never a count. In this order: the times of what is not
// recent, process ids, CPUs, the callers of the rarest rows, thread names, cgroups, addresses, and which the
// rarest functions were.
[[nodiscard]] Profile fitted(Profile profile, std::size_t bytes);

}  // namespace tracepipe
