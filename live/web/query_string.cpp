#include "live/web/query_string.hpp"

#include <algorithm>
#include <charconv>

namespace tracepipe {
namespace {

std::optional<std::uint64_t> whole_number(std::string_view text, int base) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool escape = text[at] == '%' && at + 2 < text.size();
    if (const std::optional byte = escape ? whole_number(text.substr(at + 1, 2), 16) : std::nullopt) {
      plain += static_cast<char>(*byte);
      at += 2;
    } else {
      plain += text[at] == '+' ? ' ' : text[at];
    }
  }
  return plain;
}

}  // namespace

QueryString::QueryString(std::string_view text) {
  while (!text.empty()) {
    const std::string_view pair = text.substr(0, text.find('&'));
    if (const std::size_t sign = pair.find('='); sign != std::string_view::npos)
      values_.emplace(pair.substr(0, sign), percent_decoded(pair.substr(sign + 1)));
    text.remove_prefix(std::min(pair.size() + 1, text.size()));
  }
}

std::string QueryString::operator[](const std::string& name) const {
  return has(name) ? values_.at(name) : std::string();
}

std::optional<std::uint64_t> QueryString::number(const std::string& name) const {
  return whole_number((*this)[name], 10);
}

}  // namespace tracepipe
