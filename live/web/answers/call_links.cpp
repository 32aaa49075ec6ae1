#include "live/web/answers/call_links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/printable.hpp"
#include "base/quoting.hpp"
#include "sinks/analysis/flame.hpp"
#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {
namespace {

struct OncePerRow {
  std::uint64_t weight = 0;
  const Row* last = nullptr;

  void add(const Row& row, Measure measure) {
    if (std::exchange(last, &row) != &row) weight += row.measures[measure];
  }
};

class LinkCounter {
 public:
  LinkCounter(const Profile& profile, Measure measure)
      : profile_(profile), measure_(measure), by_site_(profile.sites.size()) {}

  void add(const Row& row) {
    std::uint32_t callee = function_at(row.key.site, row);
    for (StackId at = row.key.callers; at != kEmptyStack; at = profile_[at].callers) {
      const std::uint32_t caller = function_at(profile_[at].site, row);
      links_[word_of(caller, callee)].add(row, measure_);
      callee = caller;
    }
  }

  [[nodiscard]] std::size_t size() const { return links_.size(); }

  void add_heaviest(std::size_t most, JsonList& answer) const {
    std::vector<std::pair<std::uint64_t, std::uint64_t>> order;
    order.reserve(links_.size());
    for (const auto& [ends, count] : links_) order.emplace_back(count.weight, ends);
    std::ranges::sort(order, std::greater{});
    order.resize(std::min(order.size(), most));

    JsonList functions = JsonList::array();
    std::map<std::uint32_t, std::size_t> positions;
    const auto position_of = [&](std::uint64_t id) {
      const auto [entry, is_new] = positions.try_emplace(static_cast<std::uint32_t>(id), positions.size());
      if (const auto& [site, count] = functions_[entry->first]; is_new) {
        functions.add(fmt::format("[{},{},{}]", json_string(printable(profile_.frame_name(site))),
                                  json_string(printable(profile_.module_name(site))), count.weight));
      }
      return entry->second;
    };
    answer.add("pairs", json_array(order, [&](const auto& link) {
                 const std::size_t caller = position_of(link.second >> 32U);
                 return fmt::format("[{},{},{}]", caller, position_of(link.second), link.first);
               }));
    answer.add("functions", functions.text());
  }

 private:
  std::uint32_t function_at(SiteId site, const Row& row) {
    std::optional<std::uint32_t>& known = by_site_[raw(site)];
    if (!known) {
      const auto [entry, is_new] =
          by_name_.try_emplace({profile_.frame_name(site), profile_.module_name(site)},
                               static_cast<std::uint32_t>(functions_.size()));
      if (is_new) functions_.emplace_back(site, OncePerRow{});
      known = entry->second;
    }
    functions_[*known].second.add(row, measure_);
    return *known;
  }

  const Profile& profile_;
  Measure measure_;
  std::vector<std::optional<std::uint32_t>> by_site_;
  std::map<std::pair<std::string, std::string_view>, std::uint32_t> by_name_;
  std::vector<std::pair<SiteId, OncePerRow>> functions_;
  tsl::robin_map<std::uint64_t, OncePerRow, WordHash> links_;
};

}  // namespace

std::string call_links_json(const Profile& profile, EventId event, std::size_t most) {
  const FlameWeight weight = counted_weight(profile[event]);
  LinkCounter counter(profile, weight.measure);
  std::uint64_t total = 0;
  for (const Row& row : profile.rows) {
    if (row.key.event != event) continue;
    total += row.measures[weight.measure];
    counter.add(row);
  }
  if (counter.size() == 0) return "null";
  JsonList answer = JsonList::object();
  answer.add("unit", json_string(weight.unit)).add("total", std::to_string(total));
  answer.add("cut", counter.size() > most ? "true" : "false");
  counter.add_heaviest(most, answer);
  return answer.text();
}

}  // namespace tracepipe
