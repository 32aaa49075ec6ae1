// Counts and lists as parts of a sentence.
#pragma once

#include "base/names.hpp"
#include "base/units.hpp"

namespace tracepipe {

// "1 call", "1,234 calls"
[[nodiscard]] inline std::string counted(std::uint64_t count, std::string_view one,
                                         std::string_view many = {}) {
  std::string text = format_count(count) + ' ';
  if (count == 1) return text.append(one);
  return many.empty() ? text.append(one) + 's' : text.append(many);
}

// "a, b, c and 5 more". One name more than `most` takes no more room than saying so.
[[nodiscard]] inline std::string some_of(std::vector<std::string> names, std::size_t most) {
  if (const std::size_t all = names.size(); all > most + 1) {
    names.resize(most);
    names.push_back(format_count(all - most) + " more");
  }
  return listed(names, "and");
}

}  // namespace tracepipe
