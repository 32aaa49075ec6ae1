#include "sinks/analysis/flame.hpp"

#include <tsl/robin_map.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/printable.hpp"
#include "sinks/analysis/diff.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostWeights = 5;

std::vector<FlameWeight> weights_for(Event::Kind kind, const Measures& total) {
  if (kind == Event::Kind::etm) return {{"instructions", Measure::instructions}};
  std::vector<FlameWeight> weights{{"samples", Measure::samples},
                                   {"latency cycles", Measure::latency},
                                   {"L1 misses", Measure::l1d_misses},
                                   {"last-level misses", Measure::llc_misses},
                                   {"mispredictions", Measure::mispredicted}};
  if (kind == Event::Kind::pmu) weights[1] = {"events", Measure::period};
  std::erase_if(weights, [&](const FlameWeight& weight) { return total[weight.measure] == 0; });
  return weights;
}

class Tree {
 public:
  Tree(const Profile& profile, std::vector<FlameWeight> weights)
      : profile_(profile),
        weights_(std::move(weights)),
        labels_{{"all", ""}},
        nodes_(1),
        site_labels_(profile.sites.size()) {}

  void add(const Row& row, bool has_stacks) {
    std::uint32_t at = 0;
    const auto count = [&] {
      for (std::size_t index = 0; index < weights_.size(); ++index) {
        nodes_[at].weights[index] += row.measures[weights_[index].measure];
      }
    };
    const auto enter = [&](std::uint32_t label) {
      at = child(at, label);
      count();
    };
    count();
    const std::string& comm = profile_[row.key.context].comm;
    enter(label_for(comm.empty() ? "[unknown]" : comm, ""));
    if (!has_stacks) enter(label_for("in " + std::string(profile_.module_name(row.key.site)), ""));
    for (const SiteId site : profile_.frames_of(row)) {
      std::uint32_t& label = site_labels_[raw(site)];
      if (label == 0) label = label_for(profile_.frame_name(site), profile_.module_name(site));
      enter(label);
    }
  }

  [[nodiscard]] Flame widest(std::size_t most_nodes) const {
    // A parent is at least as wide as its child and was made earlier, so no kept node loses its parent.
    std::vector<std::pair<double, std::uint32_t>> order;
    order.reserve(nodes_.size());
    for (const Node& node : nodes_) order.emplace_back(-width_of(node), order.size());
    std::ranges::sort(order);
    order.resize(std::min(order.size(), most_nodes));

    std::vector<std::vector<std::uint32_t>> children(nodes_.size());
    for (const auto& [width, index] : order) {
      if (index != 0) children[nodes_[index].parent].push_back(index);
    }
    Flame flame{.weights = weights_};
    std::vector<std::pair<std::uint32_t, std::uint32_t>> pending{{0, 0}};
    while (!pending.empty()) {
      const auto [index, depth] = pending.back();
      pending.pop_back();
      const Node& node = nodes_[index];
      const auto& [name, binary] = labels_[node.label];
      flame.nodes.push_back({depth,
                             printable(name),
                             printable(binary),
                             {node.weights.begin(), node.weights.begin() + std::ssize(weights_)}});
      std::ranges::sort(children[index], [&](std::uint32_t a, std::uint32_t b) {
        return labels_[nodes_[a].label] > labels_[nodes_[b].label];
      });
      for (const std::uint32_t next : children[index]) pending.emplace_back(next, depth + 1);
    }
    return flame;
  }

 private:
  struct Node {
    std::uint32_t parent = 0;
    std::uint32_t label = 0;
    std::array<std::uint64_t, kMostWeights> weights{};
  };

  std::uint32_t label_for(const std::string& name, std::string_view binary) {
    std::string key = name + '\0';
    key += binary;
    const auto [entry, is_new] =
        label_ids_.try_emplace(std::move(key), static_cast<std::uint32_t>(labels_.size()));
    if (is_new) labels_.emplace_back(name, binary);
    return entry->second;
  }

  std::uint32_t child(std::uint32_t parent, std::uint32_t label) {
    const auto [entry, is_new] = node_ids_.try_emplace((std::uint64_t{parent} << 32U) | label,
                                                       static_cast<std::uint32_t>(nodes_.size()));
    if (is_new) nodes_.push_back({parent, label});
    return entry->second;
  }

  [[nodiscard]] double width_of(const Node& node) const {
    double width = 0;
    for (std::size_t index = 0; index < weights_.size(); ++index) {
      const auto whole = static_cast<double>(std::max<std::uint64_t>(nodes_[0].weights[index], 1));
      width = std::max(width, static_cast<double>(node.weights[index]) / whole);
    }
    return width;
  }

  const Profile& profile_;
  std::vector<FlameWeight> weights_;
  std::vector<std::pair<std::string, std::string>> labels_;  // A name and its binary.
  std::vector<Node> nodes_;
  std::vector<std::uint32_t> site_labels_;
  tsl::robin_map<std::string, std::uint32_t> label_ids_;
  tsl::robin_map<std::uint64_t, std::uint32_t, WordHash> node_ids_;
};

}  // namespace

FlameWeight counted_weight(const Event& event) {
  return event.kind == Event::Kind::etm ? FlameWeight{"instructions", Measure::instructions}
                                        : FlameWeight{"samples", Measure::samples};
}

Profile both_sides(const Comparison& comparison) {
  Profile both = comparison.after();
  for (std::size_t index = 0; index < both.rows.size(); ++index) {
    const Row& before = comparison.before().rows[index];
    both.rows[index].measures[kBaseline] = before.measures[counted_weight(both[before.key.event]).measure];
  }
  return both;
}

Flame make_flame(const Profile& profile, EventId event, std::size_t most_nodes) {
  return make_flame(profile, event, weights_for(profile[event].kind, profile.total(event)), most_nodes);
}

Flame make_flame(const Profile& profile, EventId event, std::vector<FlameWeight> weights,
                 std::size_t most_nodes) {
  const bool has_stacks = std::ranges::any_of(
      profile.rows, [&](const Row& row) { return row.key.event == event && row.key.callers != kEmptyStack; });
  Tree tree(profile, std::move(weights));
  for (const Row& row : profile.rows) {
    if (row.key.event == event) tree.add(row, has_stacks);
  }
  return tree.widest(most_nodes);
}

}  // namespace tracepipe
