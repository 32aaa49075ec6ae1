// Reading what programs print.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace support {

using Strings = std::vector<std::string>;

// A separator at the very end starts no further part.
[[nodiscard]] Strings split(std::string_view text, char separator);
[[nodiscard]] inline Strings lines_of(std::string_view text) { return split(text, '\n'); }
[[nodiscard]] Strings words_of(std::string_view text);  // Between any white space.

[[nodiscard]] inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

[[nodiscard]] std::string hex(std::uint64_t value);              // As "0x1f".
[[nodiscard]] std::uint64_t number_of(const std::string& text);  // Decimal or 0x hex; 0 if empty.

// Names the first difference, where Catch2 would print both lists. Empty if they are equal.
template <class Items, class Show = std::identity>
[[nodiscard]] std::string first_difference(const Items& got, const Items& expected, Show show = {}) {
  const auto [left, right] = std::ranges::mismatch(got, expected);
  if (left == got.end() && right == expected.end()) return {};
  return std::to_string(got.size()) + " items for " + std::to_string(expected.size()) + "; at item " +
         std::to_string(left - got.begin()) + "\n     got: " + (left == got.end() ? "the end" : show(*left)) +
         "\nexpected: " + (right == expected.end() ? "the end" : show(*right));
}

// CSV as in RFC 4180, with a header row.
struct Csv {
  explicit Csv(std::string_view text);

  [[nodiscard]] Strings column(std::string_view name) const;
  [[nodiscard]] std::vector<std::uint64_t> numbers(std::string_view name) const;

  Strings header;
  std::vector<Strings> rows;
};

}  // namespace support
