#include "sinks/rows/fields.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/printable.hpp"

namespace tracepipe {
namespace {

Field field_named(std::string_view name) {
  const auto* const found = std::ranges::find(kFields, lower_case(name), &FieldInfo::name);
  if (found != kFields.end()) return static_cast<Field>(found - kFields.begin());
  NearestNames nearest(name);
  std::string known;
  for (const FieldInfo& each : kFields) {
    nearest.consider(each.name);
    known.append(" ").append(each.name);
  }
  const std::string hint = nearest.suggestion();
  throw Error(ExitStatus::bad_usage, fmt::format("-F: there is no field '{}'{} the fields are{}",
                                                 printable(name), hint.empty() ? ";" : hint + " All", known));
}

}  // namespace

FieldChoice::FieldChoice(std::span<const std::string> names) {
  for (std::string_view name : names) {
    const bool removes = name.starts_with('-');
    if (removes || name.starts_with('+')) {
      name.remove_prefix(1);
    } else if (changes_.empty()) {
      is_list_ = true;
    }
    changes_.push_back({field_named(name), removes});
  }
}

std::vector<Field> FieldChoice::apply(std::vector<Field> defaults) const {
  std::vector<Field> fields = is_list_ ? std::vector<Field>() : std::move(defaults);
  for (const auto& [field, removes] : changes_) {
    if (removes) {
      std::erase(fields, field);
    } else if (std::ranges::find(fields, field) == fields.end()) {
      fields.push_back(field);
    }
  }
  return fields;
}

}  // namespace tracepipe
