#include "tests/support/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>
#include <utility>

namespace support {

Strings split(std::string_view text, char separator) {
  Strings parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

Strings words_of(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  Strings words;
  for (std::size_t at = text.find_first_not_of(kSpace); at < text.size();
       at = text.find_first_not_of(kSpace, at)) {
    words.emplace_back(text.substr(at, text.find_first_of(kSpace, at) - at));
    at += words.back().size();
  }
  return words;
}

std::string hex(std::uint64_t value) {
  std::array<char, 18> text{'0', 'x'};
  return {text.data(), std::to_chars(text.data() + 2, text.data() + text.size(), value, 16).ptr};
}

std::uint64_t number_of(const std::string& text) {
  return text.empty() ? 0 : std::stoull(text, nullptr, text.starts_with("0x") ? 16 : 10);
}

Csv::Csv(std::string_view text) {
  Strings row(1);
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      if (!quoted && at != 0 && text[at - 1] == '"') row.back() += '"';
      quoted = !quoted;
    } else if (quoted || (letter != ',' && letter != '\n')) {
      row.back() += letter;
    } else if (letter == ',') {
      row.emplace_back();
    } else {
      (header.empty() ? header : rows.emplace_back()) = std::exchange(row, Strings(1));
    }
  }
}

Strings Csv::column(std::string_view name) const {
  const auto found = std::ranges::find(header, name);
  if (found == header.end()) throw std::runtime_error("the CSV has no column " + std::string(name));
  Strings cells;
  cells.reserve(rows.size());
  for (const Strings& row : rows) cells.push_back(row.at(static_cast<std::size_t>(found - header.begin())));
  return cells;
}

std::vector<std::uint64_t> Csv::numbers(std::string_view name) const {
  std::vector<std::uint64_t> values;
  for (const std::string& cell : column(name)) values.push_back(number_of(cell));
  return values;
}

}  // namespace support
