// Profiles as the page takes them. page/types.js describes the result, which is private to the page.
#pragma once

#include "sinks/analysis/diff.hpp"

namespace tracepipe {

// How much of a profile the page gets: the hottest, widest and heaviest of each event.
struct PageLimits {
  std::size_t rows = 20'000;
  std::size_t frames = 20'000;
  std::size_t links = 50'000;  // From a caller to a callee.
};

// An array with each event's table, flame graph and links. The last two are made of `stacks`.
[[nodiscard]] std::string events_json(const Profile& functions, const Profile& stacks,
                                      const PageLimits& limits);

// These two are whole answers, of sides that have a flame_grouping().
[[nodiscard]] std::string profile_json(const DiffSide& side);
[[nodiscard]] std::string change_json(const DiffSide& before, const DiffSide& after);

// The event of that printable() name, or else the first. Throws an Error if the profile is empty.
[[nodiscard]] EventId event_named(const Profile& profile, std::string_view name);

}  // namespace tracepipe
