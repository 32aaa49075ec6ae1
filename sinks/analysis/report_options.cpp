#include "sinks/analysis/report_options.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/names.hpp"

namespace tracepipe {
namespace {

struct KeyName {
  SortKey key;
  std::string_view name;
  std::string_view alias;
  std::string_view title;
  CellType type = CellType::name;
};

constexpr auto kKeys = std::to_array<KeyName>({
    {SortKey::symbol, "symbol", "sym", "Symbol"},
    {SortKey::dso, "dso", "", "Object"},
    {SortKey::comm, "comm", "", "Command"},
    {SortKey::pid, "pid", "", "Pid", CellType::id},
    {SortKey::tid, "tid", "", "Tid", CellType::id},
    {SortKey::cpu, "cpu", "", "CPU", CellType::id},
    {SortKey::container, "container", "", "Container"},
    {SortKey::cgroup, "cgroup", "", "Cgroup"},
    {SortKey::host, "host", "", "Host"},
    {SortKey::time, "time", "", "Time", CellType::time},
    {SortKey::address, "address", "addr", "Address", CellType::address},
    {SortKey::srcline, "srcline", "line", "Source line"},
    {SortKey::cacheline, "cacheline", "dcacheline", "Cache line", CellType::address},
    {SortKey::page, "page", "", "Page", CellType::address},
    {SortKey::phys_cacheline, "phys_cacheline", "", "Physical line", CellType::address},
    {SortKey::data_sym, "data_sym", "symbol_daddr", "Data"},
});

struct OrderName {
  std::string_view name;
  Measure measure;
};

constexpr auto kOrders = std::to_array<OrderName>({
    {"samples", Measure::samples},
    {"instructions", Measure::instructions},
    {"calls", Measure::calls},
    {"branches", Measure::branches},
    {"mispredicted", Measure::mispredicted},
    {"latency", Measure::latency},
    {"l1d_misses", Measure::l1d_misses},
    {"llc_misses", Measure::llc_misses},
    {"tlb_misses", Measure::tlb_misses},
});

const KeyName* key_named(std::string_view word) {
  const auto* found = std::ranges::find_if(
      kKeys, [word](const KeyName& key) { return key.name == word || (key.alias == word && !word.empty()); });
  return found == kKeys.end() ? nullptr : found;
}

template <class Names>
std::string list(const Names& names) {
  std::string text;
  for (const auto& entry : names) text.append(" ").append(entry.name);
  return text;
}

constexpr std::string_view kLabelPrefix = "label:";

std::string label_named(const std::string& word) {
  return word.starts_with(kLabelPrefix) ? word.substr(kLabelPrefix.size()) : word;
}

bool is_data_key(SortKey key) { return key >= SortKey::cacheline; }

}  // namespace

ReportOptions ReportOptions::parse(const std::vector<std::string>& sort, bool has_labels) {
  ReportOptions options;
  std::vector<SortKey> keys;
  for (const std::string& typed : sort) {
    const std::string word = lower_case(typed);
    const auto* order = std::ranges::find(kOrders, word, &OrderName::name);
    if (const KeyName* key = key_named(word)) {
      if (std::ranges::count(keys, key->key) == 0) keys.push_back(key->key);
      options.typed_keys.push_back(word);
    } else if (order != kOrders.end()) {
      if (options.order) throw Error(ExitStatus::bad_usage, "--sort takes only one of" + list(kOrders));
      options.order = order->measure;
    } else if (word == "overhead" || word == "period") {
      continue;  // perf's words for the usual order.
    } else if (has_labels) {
      const std::string label = label_named(typed);
      if (std::ranges::count(options.labels, label) != 0) continue;
      if (options.labels.size() > raw(SortKey::last_label))
        throw Error(ExitStatus::bad_usage, "--sort takes at most 16 labels");
      keys.push_back(static_cast<SortKey>(options.labels.size()));
      options.labels.push_back(label);
      options.typed_keys.push_back(typed);
    } else if (word.starts_with(kLabelPrefix)) {
      throw Error(ExitStatus::bad_usage, "--sort " + typed + ": only -i clickhouse:URL has labels");
    } else {
      const std::string hint = did_you_mean(word, sort_words());
      throw Error(ExitStatus::bad_usage, "--sort: '" + typed + "' is not known" +
                                             (hint.empty() ? "." : hint) + " Group rows by" + list(kKeys) +
                                             "; order them by" + list(kOrders));
    }
  }
  if (std::count_if(keys.begin(), keys.end(), is_data_key) > 1) {
    throw Error(ExitStatus::bad_usage,
                "--sort takes only one of cacheline, page, phys_cacheline and data_sym");
  }
  if (!keys.empty()) options.keys = keys;
  return options;
}

bool ReportOptions::has(SortKey key) const { return std::find(keys.begin(), keys.end(), key) != keys.end(); }

ResultColumn ReportOptions::column_of(SortKey key) const {
  if (key <= SortKey::last_label) {
    const std::string& label = labels[raw(key)];
    const bool prefixed = std::ranges::count(typed_keys, std::string(kLabelPrefix) + label) != 0;
    return {prefixed ? std::string(kLabelPrefix) + label : label, label, CellType::name};
  }
  const KeyName& known = *std::ranges::find(kKeys, key, &KeyName::key);
  const auto typed = std::ranges::find(typed_keys, &known, key_named);
  return {typed == typed_keys.end() ? std::string(known.name) : *typed, std::string(known.title), known.type};
}

std::uint32_t ReportOptions::row_limit() const {
  return limit.value_or(format == TableFormat::text && !percent_limit ? kUsualLimit : 0);
}

Grouping ReportOptions::grouping(std::uint32_t stack_depth) const {
  Grouping grouping{.code = CodeKey::none,
                    .lines = has(SortKey::srcline),
                    .comm = has(SortKey::comm),
                    .pid = has(SortKey::pid),
                    .tid = has(SortKey::tid),
                    .cpu = has(SortKey::cpu),
                    .host = has(SortKey::host),
                    .cgroup = has(SortKey::cgroup),
                    .container = has(SortKey::container),
                    .labels = !labels.empty(),
                    .time_quantum = has(SortKey::time) ? time_quantum : Time{},
                    .stack_depth = stack_depth,
                    .edges = true};
  if (has(SortKey::dso) || has(SortKey::srcline)) grouping.code = CodeKey::module;
  if (has(SortKey::symbol) || !symbols.empty() || !callers.empty() || !callees.empty())
    grouping.code = CodeKey::function;
  if (has(SortKey::address)) grouping.code = CodeKey::instruction;
  if (has(SortKey::cacheline)) grouping.data = DataKey::cache_line;
  if (has(SortKey::page)) grouping.data = DataKey::page;
  if (has(SortKey::phys_cacheline)) grouping.data = DataKey::physical_cache_line;
  if (has(SortKey::data_sym)) grouping.data = DataKey::name;
  return grouping;
}

std::vector<std::string> sort_words() {
  std::vector<std::string> words;
  words.reserve(kKeys.size() + kOrders.size());
  for (const KeyName& key : kKeys) words.emplace_back(key.name);
  for (const OrderName& order : kOrders) words.emplace_back(order.name);
  return words;
}

}  // namespace tracepipe
