#include "sinks/rows/fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/printable.hpp"
#include "base/types.hpp"

namespace tracepipe {
namespace {

constexpr auto kNames = std::to_array<std::string_view>({"comm",         "pid",         "tid",
                                                         "cpu",          "time",        "ns",
                                                         "tod",          "event",       "period",
                                                         "late",         "ip",          "sym",
                                                         "symoff",       "dso",         "dsoff",
                                                         "build_id",     "srcline",     "addr",
                                                         "addr_sym",     "addr_dso",    "flags",
                                                         "flag_names",   "el",          "cycles",
                                                         "callchain",    "brstack",     "brstacksym",
                                                         "brstack_priv", "weight",      "phys_addr",
                                                         "data_src",     "total_lat",   "issue_lat",
                                                         "xlat_lat",     "spe_events",  "spe_event_names",
                                                         "spe_op",       "spe_source",  "spe_source_name",
                                                         "spe_context",  "prev_target", "host",
                                                         "cgroup",       "container",   "insn",
                                                         "data_sym",     "gap",         "gap_amount"});
static_assert(kNames.size() == kFieldCount);

Field field_named(std::string_view name) {
  const auto* const found = std::ranges::find(kNames, lower_case(name));
  if (found != kNames.end()) return static_cast<Field>(found - kNames.begin());
  const std::string hint = did_you_mean(name, kNames);
  std::string known;
  for (const std::string_view each : kNames) known.append(" ").append(each);
  throw Error(ExitStatus::bad_usage, fmt::format("-F: there is no field '{}'{} the fields are{}",
                                                 printable(name), hint.empty() ? ";" : hint + " All", known));
}

}  // namespace

std::string_view name_of(Field field) { return kNames[raw(field)]; }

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
