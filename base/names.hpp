// Names as people type them: in any letter case, with `*`, and with slips.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tracepipe {

[[nodiscard]] std::string lower_case(std::string_view text);

// Without the white space around it.
[[nodiscard]] std::string_view trimmed(std::string_view text);

// The items of "a, b,c", without empty ones. A comma inside the brackets of a C++ name separates nothing.
[[nodiscard]] std::vector<std::string> split_list(std::string_view text);

// "a, b or c"
[[nodiscard]] std::string listed(std::span<const std::string> names, std::string_view last_joint = "or");

// Whether all of `name` fits `pattern`, in which only `*` is special.
[[nodiscard]] bool matches_pattern(std::string_view pattern, std::string_view name);
// The same, but a pattern need not have the version in "write@@GLIBC_2.17".
[[nodiscard]] bool matches_function(std::string_view pattern, std::string_view name);
// What stands before, between and after its wildcards. `\*` is no wildcard, but a star.
[[nodiscard]] std::vector<std::string> pattern_parts(std::string_view pattern);
// The pattern that matches only this name.
[[nodiscard]] std::string pattern_for(std::string_view name);

// Keeps the few names that are most like a typed one, out of any number that it is shown.
class NearestNames {
 public:
  explicit NearestNames(std::string_view typed);

  void consider(std::string_view name);

  // The likeliest first. Empty if none was close.
  [[nodiscard]] std::vector<std::string> names() const;

  // "; did you mean a or b?", or nothing.
  [[nodiscard]] std::string suggestion() const;

 private:
  std::string typed_;
  std::vector<std::pair<std::size_t, std::string>> best_;  // Sorted by distance.
};

// "; did you mean a or b?", or nothing, to end a message with.
template <class Names>
[[nodiscard]] std::string did_you_mean(std::string_view typed, const Names& known) {
  NearestNames nearest(typed);
  for (const auto& name : known) nearest.consider(name);
  return nearest.suggestion();
}

}  // namespace tracepipe
