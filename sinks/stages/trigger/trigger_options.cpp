#include "sinks/stages/trigger/trigger_options.hpp"

#include <fmt/core.h>

#include <cctype>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/units.hpp"

namespace tracepipe {
namespace {

// In a C++ name, a > closes a < or spells an operator.
bool ends_name(std::string_view function, std::string_view rest) {
  if (!rest.empty() && (std::isdigit(static_cast<unsigned char>(rest.front())) != 0 || rest.front() == '.'))
    return true;
  return function.find('<') == std::string_view::npos && function.find("operator") == std::string_view::npos;
}

}  // namespace

TriggerRule TriggerRule::parse(std::string_view text) {
  text = trimmed(text);
  if (text == "signal") return {.cause = Trigger::Cause::signal};
  if (text == "fault") return {.cause = Trigger::Cause::fault};
  const std::size_t sign = text.rfind('>');
  const std::string_view function = trimmed(text.substr(0, sign));
  if (sign == std::string_view::npos || !ends_name(function, trimmed(text.substr(sign + 1)))) {
    if (!text.empty()) return {.cause = Trigger::Cause::call, .function = std::string(text)};
  } else if (!function.empty()) {
    std::string limit(text.substr(sign + 1));
    std::erase(limit, ' ');
    if (const auto duration = parse_duration(limit))
      return {.cause = Trigger::Cause::slow_call,
              .function = std::string(function),
              .longer_than = Time(*duration)};
  }
  throw Error(
      ExitStatus::bad_usage,
      fmt::format("--trigger cannot be '{}'; give SYMBOL, 'SYMBOL>2ms' in quotes, signal or fault", text));
}

bool TriggerOptions::has(Trigger::Cause cause) const {
  return std::ranges::find(rules, cause, &TriggerRule::cause) != rules.end();
}

}  // namespace tracepipe
