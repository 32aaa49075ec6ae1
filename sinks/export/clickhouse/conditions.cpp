#include "sinks/export/clickhouse/conditions.hpp"

#include <fmt/core.h>

#include "base/names.hpp"
#include "decode/binaries/containers/cgroup_path.hpp"
#include "sinks/analysis/history/summary.hpp"

namespace tracepipe::clickhouse {
namespace {

// As matches_pattern().
std::string like(std::string_view column, std::string_view pattern) {
  const std::vector parts = pattern_parts(pattern);
  if (parts.size() == 1) return fmt::format("{} = {}", column, literal(parts.front()));
  std::string spelled;
  for (const std::string& part : parts) {
    if (&part != parts.data()) spelled += '%';
    for (const char letter : part) {
      if (letter == '%' || letter == '_' || letter == '\\') spelled += '\\';
      spelled += letter;
    }
  }
  return fmt::format("{} LIKE {}", column, literal(spelled));
}

// " AND (one OR another)", or nothing if there are none.
template <class Condition>
std::string and_any(const std::vector<std::string>& names, const Condition& condition) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? " AND (" : " OR ") + condition(name);
  return text.empty() ? text : text + ")";
}

std::string in_cgroup(std::string pattern) {
  if (!pattern.starts_with('/') && !pattern.starts_with('*')) pattern.insert(0, "/");
  if (pattern.ends_with('/')) pattern.pop_back();
  return fmt::format("(cgroup != '' AND ({} OR {}))", like("cgroup", pattern),
                     like("cgroup", pattern + "/*"));
}

std::string in_container(const std::string& pattern) {
  std::string ways = fmt::format("arrayExists(part -> {}, splitByChar('/', container)) OR {} OR {} OR {}",
                                 like("part", pattern), like("concat('/', container)", "*/" + pattern),
                                 like("container", pattern + "/*"), like("container", pattern + ".service"));
  if (pattern.size() >= CgroupPath::kShortId)
    ways += " OR " + like("extract(cgroup, '.*[-/:]([0-9a-f]{64})')", pattern + "*");
  return fmt::format("(container != '' AND ({}))", ways);
}

}  // namespace

std::string label_value(std::string_view key) {
  return key == kHostLabel ? "host" : fmt::format("label_values[indexOf(label_keys, {})]", literal(key));
}

std::string condition_for(const Labels& labels) {
  std::map<std::string, std::vector<std::string>> by_key;
  for (const auto& [key, value] : labels) by_key[key].push_back(value);
  std::string text = "end_ns != 0";  // It has not been withdrawn.
  for (const auto& [key, values] : by_key)
    text += and_any(values,
                    [column = label_value(key)](const std::string& value) { return like(column, value); });
  return text;
}

std::string condition_for(const Filter& filter) {
  const auto in_binary = [](const std::string& name) {
    return fmt::format("dso = {0} OR splitByChar('/', dso)[-1] = {0}", literal(name));
  };
  return "1" + and_any(filter.comms, [](const std::string& name) { return "comm = " + literal(name); }) +
         and_any(filter.dsos, in_binary) +
         and_any(filter.symbols,
                 [](const std::string& pattern) {
                   return fmt::format("{} OR ({} AND NOT ({}))", like("symbol", pattern),
                                      like("symbol", pattern + "@*"), like("symbol", "*@plt"));
                 }) +
         and_any(filter.cgroups, in_cgroup) + and_any(filter.containers, in_container);
}

std::string condition_for_doubtful(const Filter& filter) {
  return fmt::format(
      "symbol = {0} AND NOT ({1}) AND (dso = '' OR ({2})) AND (comm = {0} OR ({3})) AND (cgroup = {0} OR "
      "({4}))",
      literal(kRareCode), condition_for(filter), condition_for(Filter{.dsos = filter.dsos}),
      condition_for(Filter{.comms = filter.comms}),
      condition_for(Filter{.cgroups = filter.cgroups, .containers = filter.containers}));
}

}  // namespace tracepipe::clickhouse
