#include "sinks/analysis/report_trees.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/names.hpp"
#include "sinks/analysis/profile_builder.hpp"
#include "sinks/analysis/report_ranking.hpp"

namespace tracepipe {
namespace {

constexpr double kUsualPercentLimit = 0.5;
// Deeper lines have their depth as a number, so that they stay short.
constexpr std::uint32_t kDeepestIndent = 24;

class FunctionTree {
 public:
  FunctionTree(TreeKind kind, const Profile& profile, EventId event, Measure weight,
               const ReportOptions& options, const TimeCovered& time)
      : kind_(kind),
        profile_(profile),
        event_(profile[event]),
        weight_(weight),
        options_(options),
        keys_(KeyColumns(profile, options, time).contexts_only()),
        nodes_(1),
        is_focus_(profile.sites.size()) {
    for (std::uint32_t site = 0; kind != TreeKind::whole && site < is_focus_.size(); ++site)
      is_focus_[site] = matches_function(focus(), profile.frame_name(SiteId{site}));
    for (const Row& row : profile.rows) {
      if (row.key.event != event) continue;
      whole_ += row.measures[weight];
      if (row.measures[weight] != 0 || row.measures[Measure::samples] != 0) add(row);
    }
  }

  ResultTable table() {
    ResultTable table = empty_table();
    std::vector<std::uint32_t> pending;
    const auto push_children = [&](const Node& parent) {
      const auto first =
          pending.insert(pending.end(), parent.shown_children.begin(), parent.shown_children.end());
      // The last is printed first.
      std::sort(first, pending.end(), [this](std::uint32_t left, std::uint32_t right) {
        return before(nodes_[right], nodes_[left]);
      });
    };
    const std::size_t hidden = choose_lines();
    for (push_children(nodes_.front()); !pending.empty();) {
      const Node& node = nodes_[pending.back()];
      pending.pop_back();
      table.add_row(cells_of(node));
      push_children(node);
    }
    if (hidden != 0) {
      table.add_remark(
          {}, fmt::format("({}; {} shows all)", counted(hidden, "smaller branch", "smaller branches"),
                          options_.limit.value_or(0) != 0 ? "--limit 0" : "--percent-limit 0"));
    }
    return table;
  }

 private:
  struct Node {
    std::uint32_t parent = 0;
    std::uint32_t depth = 0;  // 1 for a root. The first node is the parent of all roots.
    ContextId context{};
    SiteId site{};
    std::uint64_t weight = 0;
    std::uint64_t self = 0;  // Of the stacks whose innermost function this is.
    std::uint64_t samples = 0;
    std::vector<std::uint32_t> shown_children;
  };

  [[nodiscard]] const std::string& focus() const {
    return kind_ == TreeKind::callers ? options_.callers : options_.callees;
  }

  // A stack counts once, from the first frame of the function in the tree's own direction.
  void add(const Row& row) {
    std::vector<SiteId> frames = profile_.frames_of(row);
    frames.erase(std::unique(frames.begin(), frames.end()), frames.end());  // Recursion.
    if (kind_ == TreeKind::callers) std::ranges::reverse(frames);
    const auto first = std::ranges::find_if(
        frames, [this](SiteId site) { return kind_ == TreeKind::whole || is_focus_[raw(site)]; });
    std::uint32_t at = 0;
    for (auto frame = first; frame != frames.end(); ++frame) {
      const auto [entry, added] = positions_.try_emplace({word_of(at, *frame), raw(row.key.context)},
                                                         static_cast<std::uint32_t>(nodes_.size()));
      if (added)
        nodes_.push_back(
            {.parent = at, .depth = nodes_[at].depth + 1, .context = row.key.context, .site = *frame});
      at = entry->second;
      nodes_[at].weight += row.measures[weight_];
      nodes_[at].samples += row.measures[Measure::samples];
      const bool own =
          kind_ == TreeKind::callers ? first == frames.begin() : std::next(frame) == frames.end();
      if (own) nodes_[at].self += row.measures[weight_];
    }
  }

  // Links the heaviest nodes to their parents, which weigh no less. Returns how many are left out.
  std::size_t choose_lines() {
    const bool limited = options_.format == TableFormat::text && !options_.limit;
    const double percent = options_.percent_limit.value_or(limited ? kUsualPercentLimit : 0);
    std::uint64_t roots = 0;
    for (const Node& node : nodes_) roots += node.depth == 1 ? node.weight : 0;
    std::vector<std::uint32_t> chosen;
    for (std::uint32_t index = 1; index < nodes_.size(); ++index) {
      if (reaches_percent(nodes_[index].weight, roots, percent)) chosen.push_back(index);
    }
    if (const std::uint32_t limit = options_.limit.value_or(0); limit != 0 && chosen.size() > limit) {
      std::ranges::stable_sort(chosen, std::greater{},
                               [this](std::uint32_t index) { return nodes_[index].weight; });
      chosen.resize(limit);
    }
    for (const std::uint32_t index : chosen) nodes_[nodes_[index].parent].shown_children.push_back(index);
    return nodes_.size() - 1 - chosen.size();
  }

  [[nodiscard]] bool before(const Node& left, const Node& right) const {
    const Time left_time = profile_[left.context].time;
    const Time right_time = profile_[right.context].time;
    if (left_time != right_time) return left_time < right_time;
    return left.weight != right.weight ? left.weight > right.weight
                                       : keys_.frame_name(left.site) < keys_.frame_name(right.site);
  }

  [[nodiscard]] ResultTable empty_table() const {
    const bool callers = kind_ == TreeKind::callers;
    ResultTable table =
        kind_ == TreeKind::whole
            ? ResultTable("call_tree",
                          "Call tree: each function is called by the one above it and to the left")
            : ResultTable(
                  callers ? "callers" : "callees",
                  fmt::format("{} of {} ({})", callers ? "Callers" : "Callees", focus(), event_.name));
    std::vector<ResultColumn> columns{{"", "Inclusive", CellType::percent, 2},
                                      {"", "Self", CellType::percent, 2},
                                      {"", measure_title(weight_, event_), CellType::count}};
    append(columns, keys_.columns());
    append(columns, {{"symbol", "Function"},
                     {"event", ""},
                     {"samples", "", CellType::count},
                     {"inclusive", "", CellType::count},
                     {"self", "", CellType::count},
                     {"inclusive_share", "", CellType::percent},
                     {"dso", ""},
                     {"depth", "", CellType::id},
                     {"parent", ""}});
    for (ResultColumn& column : columns) table.add_column(std::move(column));
    return table;
  }

  [[nodiscard]] CellRow cells_of(const Node& node) const {
    const std::uint32_t depth = node.depth - 1;
    const std::string indent = std::string(std::size_t{2} * std::min(depth, kDeepestIndent), ' ') +
                               (depth > kDeepestIndent ? fmt::format("[{}] ", depth) : "");
    const Cell share = Cell::percent(node.weight, whole_);
    CellRow cells{share, Cell::percent(node.self, whole_), node.weight};
    append(cells, keys_.cells({.context = node.context}));
    append(cells, {Cell(profile_.frame_name(node.site)).shown_as(indent + keys_.frame_name(node.site)),
                   event_.name, node.samples, node.weight, node.self, share, keys_.module_name(node.site),
                   depth, depth == 0 ? Cell() : profile_.frame_name(nodes_[node.parent].site)});
    return cells;
  }

  TreeKind kind_;
  const Profile& profile_;
  const Event& event_;
  Measure weight_;
  const ReportOptions& options_;
  KeyColumns keys_;
  std::vector<Node> nodes_;  // A parent comes before its children.
  std::vector<bool> is_focus_;
  WordMap<2, std::uint32_t> positions_;
  std::uint64_t whole_ = 0;
};

}  // namespace

ResultTable tree_table(TreeKind kind, const Profile& profile, EventId event, Measure weight,
                       const ReportOptions& options, const TimeCovered& time) {
  return FunctionTree(kind, profile, event, weight, options, time).table();
}

}  // namespace tracepipe
