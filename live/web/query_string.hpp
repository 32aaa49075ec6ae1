#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tracepipe {

// The part of an address after '?', decoded. Of two values for one name, the first counts.
class QueryString {
 public:
  explicit QueryString(std::string_view text);

  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  // Empty if it is absent.
  [[nodiscard]] std::string operator[](const std::string& name) const;
  // Nothing if it is absent or no whole number.
  [[nodiscard]] std::optional<std::uint64_t> number(const std::string& name) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace tracepipe
