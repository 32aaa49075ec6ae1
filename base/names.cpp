#include "base/names.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

namespace tracepipe {
namespace {

constexpr std::size_t kMostSuggested = 3;

// How many letters must be added, removed, changed or swapped with a neighbour.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> before_last(to.size() + 1);
  std::vector<std::size_t> last(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

// Slips rank before names that merely hold what was typed, as `ns::parse(int)` holds `parse`.
std::optional<std::size_t> distance(std::string_view typed, std::string_view name) {
  const std::size_t allowed = std::clamp<std::size_t>(typed.size() / 3, 1, 3);
  const std::size_t longer_by = std::max(typed.size(), name.size()) - std::min(typed.size(), name.size());
  if (longer_by <= allowed) {
    const std::size_t slips = edit_distance(typed, name);
    if (slips <= allowed && slips < typed.size()) return slips;
  }
  const bool holds = typed.size() >= 3 && name.find(typed) != std::string_view::npos;
  const bool begins = name.size() >= 3 && typed.starts_with(name);
  return holds || begins ? std::optional(allowed + longer_by) : std::nullopt;
}

// The length of the brackets that `text` starts with, or 1 if they never close, as in `operator<`.
std::size_t bracketed(std::string_view text) {
  const char close = text.front() == '(' ? ')' : '>';
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == text.front()) ++depth;
    if (text[at] == close && --depth == 0) return at + 1;
  }
  return 1;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    std::size_t end = 0;
    while (end < text.size() && text[end] != ',')
      end += text[end] == '(' || text[end] == '<' ? bracketed(text.substr(end)) : 1;
    if (end != 0) items.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(text.find_first_not_of(' ', end + 1), text.size()));
  }
  return items;
}

std::string listed(std::span<const std::string> names, std::string_view last_joint) {
  std::string text;
  for (const std::string& name : names) {
    if (&name != names.data()) text += &name == &names.back() ? " " + std::string(last_joint) + " " : ", ";
    text += name;
  }
  return text;
}

std::vector<std::string> pattern_parts(std::string_view pattern) {
  std::vector<std::string> parts(1);
  for (const char letter : pattern) {
    if (letter != '*') {
      parts.back() += letter;
    } else if (parts.back().ends_with('\\')) {
      parts.back().back() = letter;
    } else {
      parts.emplace_back();
    }
  }
  return parts;
}

std::string pattern_for(std::string_view name) {
  std::string pattern;
  for (const char letter : name) pattern.append(letter == '*' ? "\\" : "") += letter;
  return pattern;
}

bool matches_pattern(std::string_view pattern, std::string_view name) {
  if (pattern.find('*') == std::string_view::npos) return pattern == name;
  const std::vector parts = pattern_parts(pattern);
  if (parts.size() == 1) return parts.front() == name;
  if (!name.starts_with(parts.front())) return false;
  name.remove_prefix(parts.front().size());
  for (const std::string& part : std::span(parts).subspan(1, parts.size() - 2)) {
    const std::size_t found = name.find(part);
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + part.size());
  }
  return name.ends_with(parts.back());
}

bool matches_function(std::string_view pattern, std::string_view name) {
  const std::size_t version = name.ends_with("@plt") ? std::string_view::npos : name.find('@');
  return matches_pattern(pattern, name) ||
         (version != std::string_view::npos && matches_pattern(pattern, name.substr(0, version)));
}

NearestNames::NearestNames(std::string_view typed) : typed_(lower_case(typed)) { std::erase(typed_, '*'); }

void NearestNames::consider(std::string_view name) {
  const std::optional far = distance(typed_, lower_case(name));
  if (!far) return;
  std::pair entry(*far, std::string(name));
  const auto place = std::ranges::lower_bound(best_, entry);
  if (place != best_.end() && *place == entry) return;
  best_.insert(place, std::move(entry));
  if (best_.size() > kMostSuggested) best_.pop_back();
}

std::vector<std::string> NearestNames::names() const {
  std::vector<std::string> names;
  names.reserve(best_.size());
  for (const auto& [far, name] : best_) names.push_back(name);
  return names;
}

std::string NearestNames::suggestion() const {
  return best_.empty() ? "" : "; did you mean " + listed(names()) + "?";
}

}  // namespace tracepipe
