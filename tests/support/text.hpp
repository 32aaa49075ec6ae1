// Reading what programs print.
#pragma once

#include <cstdint>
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

// CSV as in RFC 4180, with a header row.
struct Csv {
  explicit Csv(std::string_view text);

  [[nodiscard]] Strings column(std::string_view name) const;
  [[nodiscard]] std::vector<std::uint64_t> numbers(std::string_view name) const;

  Strings header;
  std::vector<Strings> rows;
};

}  // namespace support
