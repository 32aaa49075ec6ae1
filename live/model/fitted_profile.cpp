#include "live/model/fitted_profile.hpp"

#include <algorithm>

#include "live/model/seconds.hpp"

namespace tracepipe {
namespace {

template <class Item>
std::size_t memory_of(const std::vector<Item>& items) {
  return items.capacity() * sizeof(Item);
}

// Moves the lighter half of `rows` to their end, and returns it.
std::span<Row> rarer_half(std::span<Row> rows) {
  const auto weight = [](const Row& row) {
    return std::max(row.measures[Measure::samples], row.measures[Measure::instructions]);
  };
  std::ranges::nth_element(rows, rows.begin() + (std::ssize(rows) / 2), std::greater{}, weight);
  return rows.subspan(rows.size() / 2);
}

// These three return false if there is nothing left for them to forget.

bool join_old_seconds(Profile& profile) {
  bool any = false;
  for (Context& context : profile.contexts) {
    if (context.time == kNoTime || is_recent(context.time, profile.last_time)) continue;
    context.time = kNoTime;
    any = true;
  }
  return any;
}

bool drop_rare_callers(Profile& profile) {
  const auto with_callers =
      std::ranges::partition(profile.rows, [](const Row& row) { return row.key.callers == kEmptyStack; });
  for (Row& row : rarer_half(with_callers)) row.key.callers = kEmptyStack;
  return !with_callers.empty();
}

bool fold_rare_code(Profile& profile) {
  // Each event keeps a row of its own.
  if (profile.rows.size() <= 4 * (profile.events.size() + 1)) return false;
  const auto append = [](auto& table, auto item) {
    table.push_back(std::move(item));
    return static_cast<std::uint32_t>(table.size() - 1);
  };
  const ModuleId module{append(profile.modules, Module{.path = std::string(kOtherCode)})};
  const FunctionId function{
      append(profile.functions, Function{.module = module, .name = std::string(kOtherCode)})};
  const SiteId site{append(profile.sites, Site{.module = module, .function = function})};
  const ContextId nobody{append(profile.contexts, Context{.time = profile.last_time})};
  for (Row& row : rarer_half(profile.rows))
    row.key = {.event = row.key.event, .context = nobody, .site = site};
  return true;
}

// What it changes takes effect once the profile is regrouped.
bool forget_a_detail(Profile& profile, Grouping& grouping) {
  if (join_old_seconds(profile)) return true;
  if (grouping.pid) {
    grouping.pid = false;
  } else if (grouping.cpu) {
    grouping.cpu = false;
  } else if (drop_rare_callers(profile)) {
    return true;
  } else if (grouping.comm) {
    grouping.comm = false;
  } else if (grouping.cgroup) {
    grouping.cgroup = false;
  } else if (grouping.code > CodeKey::function) {
    grouping.code = CodeKey::function;
  } else {
    return fold_rare_code(profile);
  }
  return true;
}

}  // namespace

std::size_t memory_of(const Profile& profile) {
  constexpr std::size_t kPerBlock = 16;  // Of the heap.
  std::size_t bytes = memory_of(profile.rows) + memory_of(profile.contexts) + memory_of(profile.modules) +
                      memory_of(profile.functions) + memory_of(profile.sites) + memory_of(profile.stacks);
  for (const Row& row : profile.rows) {
    for (const SparseCounts* counts : {&row.measures.latencies, &row.measures.data_sources})
      bytes += counts->entries().empty() ? 0 : kPerBlock + memory_of(counts->entries());
  }
  for (const Function& function : profile.functions) bytes += kPerBlock + function.name.size();
  for (const Context& context : profile.contexts) bytes += context.cgroup.size() + context.container.size();
  for (const Module& module : profile.modules)
    bytes += (3 * kPerBlock) + module.path.size() + module.build_id.size() + memory_of(module.segments);
  return bytes;
}

Profile fitted(Profile profile, std::size_t bytes) {
  const Grouping wanted = profile.grouping;
  for (Grouping coarser = wanted;; profile = regrouped(profile, coarser)) {
    profile.rows.shrink_to_fit();
    if (memory_of(profile) <= bytes || !forget_a_detail(profile, coarser)) break;
  }
  // What is added to it later can have all its details.
  profile.grouping = wanted;
  return profile;
}

}  // namespace tracepipe
