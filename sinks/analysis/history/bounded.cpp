// Each way of making a step smaller gives some rows coarser keys, and leaves the adding up to regrouped().
#include <bit>
#include <numeric>

#include "sinks/analysis/history/summary.hpp"
#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kHottestInstructions = 64;

template <class Id, class Entry>
Id append(std::vector<Entry>& table, Entry entry) {
  table.push_back(std::move(entry));
  return Id{static_cast<std::uint32_t>(table.size() - 1)};
}

// Each row's share of its event. A row of a branch stack's source can have no samples.
std::vector<double> shares_of(const Profile& profile) {
  std::vector<double> totals(profile.events.size());
  std::vector<double> shares;
  shares.reserve(profile.rows.size());
  for (const auto& [key, counts] : profile.rows) {
    const std::uint64_t weight =
        std::max({counts[Measure::samples], counts[Measure::instructions], counts[Measure::branches]});
    totals[raw(key.event)] += shares.emplace_back(static_cast<double>(weight));
  }
  for (std::size_t row = 0; row < shares.size(); ++row)
    shares[row] /= std::max(1.0, totals[raw(profile.rows[row].key.event)]);
  return shares;
}

// Which of `weights` are among the `count` greatest.
std::vector<bool> greatest(const std::vector<double>& weights, std::size_t count) {
  std::vector<std::size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, order.size());
  std::ranges::nth_element(order, order.begin() + static_cast<std::ptrdiff_t>(count), {},
                           [&](std::size_t index) { return std::pair(-weights[index], index); });
  std::vector<bool> chosen(weights.size());
  for (const std::size_t index : std::span(order).first(count)) chosen[index] = weights[index] > 0;
  return chosen;
}

Profile with_hottest_instructions(Profile profile) {
  std::vector<double> by_site(profile.sites.size());
  const std::vector<double> shares = shares_of(profile);
  for (std::size_t row = 0; row < shares.size(); ++row) {
    const SiteId site = profile.rows[row].key.site;
    if (profile[site].offset != 0) by_site[raw(site)] += shares[row];
  }
  const std::vector<bool> hot = greatest(by_site, kHottestInstructions * profile.events.size());
  std::vector<SiteId> exact(hot.size());
  // One site for the rest of each function spares regrouped() a search for every instruction.
  IdMap<std::uint64_t, SiteId> rests;
  for (std::uint32_t site = 0; site < hot.size(); ++site) {
    const Site place = profile.sites[site];
    exact[site] = hot[site]
                      ? append<SiteId>(profile.sites, place)
                      : rests.try_emplace(word_of(place.module, place.function), SiteId{site}).first->second;
    profile.sites[site].offset = 0;
  }
  for (Row& row : profile.rows) row.key.site = exact[raw(row.key.site)];
  return regrouped(profile, kStepGrouping);
}

// What the rare rows are added up under.
enum class Fold : std::uint8_t { binary, container, event };

Profile folded(Profile profile, const std::vector<bool>& kept, Fold fold) {
  const auto rare_site = [&profile](ModuleId module) {
    return append<SiteId>(
        profile.sites,
        Site{module, append<FunctionId>(profile.functions, Function{module, 0, std::string(kRareCode)})});
  };
  const SiteId nowhere = rare_site(kNoModule);
  std::vector<SiteId> by_module;
  by_module.reserve(profile.modules.size());
  for (std::uint32_t module = 0; module < profile.modules.size(); ++module)
    by_module.push_back(rare_site(ModuleId{module}));
  const std::size_t contexts = profile.contexts.size();
  for (std::size_t index = 0; index < contexts; ++index) {
    Context context = profile.contexts[index];
    if (fold >= Fold::container) context.comm = kRareCode;
    if (fold == Fold::event) context.cgroup = context.container = kRareCode;
    profile.contexts.push_back(std::move(context));
  }
  for (std::size_t row = 0; row < kept.size(); ++row) {
    if (kept[row]) continue;
    RowKey& key = profile.rows[row].key;
    const ModuleId module = profile[key.site].module;
    key = {.event = key.event,
           .context = ContextId{raw(key.context) + static_cast<std::uint32_t>(contexts)},
           .site = fold == Fold::binary && module != kNoModule ? by_module[raw(module)] : nowhere};
  }
  return regrouped(profile, kStepGrouping);
}

Profile with_fewer_rows(const Profile& profile, std::size_t most_rows) {
  const std::vector<double> shares = shares_of(profile);
  // Whose samples they are matters more than which code's, so containers are given up last.
  for (const Fold fold : {Fold::binary, Fold::container}) {
    for (const std::size_t kept : {most_rows * 3 / 4, most_rows / 4}) {
      if (Profile fewer = folded(profile, greatest(shares, kept), fold); fewer.rows.size() <= most_rows)
        return fewer;
    }
  }
  Profile by_container = folded(profile, std::vector<bool>(shares.size()), Fold::container);
  if (by_container.rows.size() <= most_rows) return by_container;
  return folded(by_container, greatest(shares_of(by_container), most_rows / 2), Fold::event);
}

// Rounds up as latency_bucket() does, so that each wide bucket is made of whole narrow ones.
void widen_latency_buckets(Profile& profile, unsigned bits) {
  for (Row& row : profile.rows) {
    SparseCounts wider;
    for (const SparseCounts::Entry& entry : row.measures.latencies.entries()) {
      const auto cycles = static_cast<unsigned>(entry.key);
      const unsigned dropped =
          (1U << (std::max(static_cast<unsigned>(std::bit_width(cycles)), bits) - bits)) - 1;
      wider.add(static_cast<std::uint16_t>(std::min((cycles + dropped) & ~dropped, 0xFFFFU)), entry.count);
    }
    row.measures.latencies = std::move(wider);
  }
}

std::size_t latency_buckets(const Profile& profile) {
  std::size_t buckets = 0;
  for (const Row& row : profile.rows) buckets += row.measures.latencies.entries().size();
  return buckets;
}

}  // namespace

StepSummary bounded(StepSummary step, std::size_t most_rows) {
  constexpr std::uint8_t kLeastLatencyBits = 3;
  step.profile = with_hottest_instructions(std::move(step.profile));
  if (step.profile.rows.size() > most_rows) step.profile = with_fewer_rows(step.profile, most_rows);
  while (step.latency_bits > kLeastLatencyBits && latency_buckets(step.profile) > most_rows)
    widen_latency_buckets(step.profile, --step.latency_bits);
  return step;
}

}  // namespace tracepipe
