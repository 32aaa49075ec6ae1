// Counts steps in a flat array by path for as long as one context runs, and then adds the paths that it
// visited to each profile's totals. So a step costs the same for any grouping, and for two profiles as for
// one.
#include <algorithm>
#include <bit>
#include <deque>
#include <utility>

#include "base/vector16.hpp"
#include "decode/model/per_flow_table.hpp"
#include "sinks/analysis/flow_counter.hpp"
#include "sinks/analysis/path_totals.hpp"

namespace tracepipe {
namespace {

// Adding to it takes two stores, and neither a load nor a branch.
class PathSet {
 public:
  struct Adder {
    std::uint8_t* paths;
    std::uint8_t* groups;

    void add(PathId path) const { paths[raw(path)] = groups[raw(path) / kGroup] = 1; }
  };

  void resize(std::size_t paths) {
    groups_.resize(((paths / kGroup / kGroup) + 1) * kGroup);
    paths_.resize(groups_.size() * kGroup);
  }

  // Valid until the next resize().
  [[nodiscard]] Adder adder() { return {paths_.data(), groups_.data()}; }

  // In rising order, which suits the cache. Leaves the set empty.
  template <class Visit>
  void take_each(Visit visit) {
    for (std::size_t first = 0; first < groups_.size(); first += kGroup) {
      for (std::uint64_t groups = take_bits(&groups_[first]); groups != 0; groups &= groups - 1) {
        const std::size_t start = (first + static_cast<unsigned>(std::countr_zero(groups))) * kGroup;
        for (std::uint64_t paths = take_bits(&paths_[start]); paths != 0; paths &= paths - 1)
          visit(PathId{static_cast<std::uint32_t>(start + static_cast<unsigned>(std::countr_zero(paths)))});
      }
    }
  }

 private:
  static constexpr std::size_t kGroup = 64;

  static std::uint64_t take_bits(std::uint8_t* flags) {
    std::uint64_t bits = 0;
#pragma GCC unroll 4
    for (std::size_t at = 0; at < kGroup; at += sizeof(Vector16)) {
      bits |= std::uint64_t{low_bits(load16(flags + at))} << at;
      store16(flags + at, Vector16{});
    }
    return bits;
  }

  std::vector<std::uint8_t> paths_;
  std::vector<std::uint8_t> groups_;
};

// The counts of one flow table.
class TableCounts {
 public:
  TableCounts(std::span<const ProfileParts> profiles, const std::shared_ptr<const FlowTable>& flow) {
    for (const ProfileParts& parts : profiles) {
      Target& target = targets_.emplace_back(Target{.blocks = {parts, flow}});
      target.totals = make_path_totals(target.blocks, mappings_);
    }
  }

  // Adds the paths that are new to it to `learned`.
  void count(const Batch& batch, const Run& run, std::size_t& learned) {
    for (Target& target : targets_) {
      const ContextId context = target.blocks.profile().contexts.of(batch, run.origin, run.time);
      if (context != target.context) drain();
      target.context = context;
    }
    Arrival arrival = Arrival::plain;
    for (std::span<const Step> steps = batch.steps_of(run); !steps.empty();) {
      if (steps_ == kMostVisits) drain();
      const std::size_t counted =
          count_known(steps.first(std::min<std::size_t>(steps.size(), kMostVisits - steps_)), arrival);
      steps_ += static_cast<std::uint32_t>(counted);
      if (arrival == Arrival::by_unknown_jump) {
        const Step& jump = steps[counted - 1];
        arrival = arrival_from(*batch[jump.mapping], flow()[flow()[jump.path].last].last(), batch,
                               counted == steps.size() ? run.next : batch.start_of(steps[counted]));
      } else if (counted == 0) {
        learn(batch, steps.front());
        ++learned;
      }
      steps = steps.subspan(counted);
    }
    if (arrival == Arrival::plain) return;
    for (const Target& target : targets_)
      count_arrival(target.blocks.profile(), {target.context}, arrival, batch, run.next);
  }

  void settle() {
    drain();
    for (const Target& target : targets_) target.totals->settle();
  }

 private:
  // A cell has three counts of visits, by Arrival. Below them, it says at which bit the next step counts:
  // that is the place of the Arrival that follows the path, or one of the two values that no count has.
  using Cell = std::uint64_t;
  static constexpr unsigned kPlaceBits = 6;
  static constexpr unsigned kCountBits = 19;
  static constexpr Cell kPlace = (1U << kPlaceBits) - 1;
  static constexpr std::uint32_t kMostVisits = (1U << kCountBits) - 1;
  static constexpr Cell kNewPath = 0;
  static constexpr Cell kUnknownJump = 1;

  static constexpr Cell place_of(Arrival arrival) { return kPlaceBits + (Cell{kCountBits} * raw(arrival)); }

  struct Target {
    BlockCounter blocks;
    std::unique_ptr<PathTotals> totals;
    ContextId context{};  // Of the cells' counts.
  };

  [[nodiscard]] const FlowTable& flow() const { return targets_.front().blocks.flow(); }

  // Stops before a new path, or after an unknown jump. Returns how many steps it has counted.
  std::size_t count_known(std::span<const Step> steps, Arrival& arrival) {
    Cell* const cells = cells_.data();
    const std::size_t paths = cells_.size();
    const PathSet::Adder visited = visited_.adder();
    Cell last = place_of(arrival);
    const auto visit = [&](PathId path, Cell cell) {
      visited.add(path);
      cells[raw(path)] = cell + (Cell{1} << (last & kPlace));
      last = cell;
    };
    auto step = steps.begin();
    for (; step != steps.end() && raw(step->path) < paths; ++step) {
      const Cell cell = cells[raw(step->path)];
      if ((cell & kPlace & ~kUnknownJump) == 0) [[unlikely]] {
        if (cell != kNewPath) visit((step++)->path, cell);
        break;
      }
      visit(step->path, cell);
    }
    last &= kPlace;
    arrival = last == kUnknownJump ? Arrival::by_unknown_jump : static_cast<Arrival>(last / kCountBits);
    return static_cast<std::size_t>(step - steps.begin());
  }

  void learn(const Batch& batch, const Step& step) {
    if (raw(step.path) >= cells_.size()) {
      cells_.resize(std::size_t{raw(step.path)} + 1024);
      mappings_.resize(cells_.size());
      visited_.resize(cells_.size());
    }
    const Mapping& mapping = targets_.front().blocks.hold(batch.mappings[raw(step.mapping)]);
    const Path& path = flow()[step.path];
    const Arrival next = arrival_after(mapping, flow()[path.last], path.ends_taken());
    cells_[raw(step.path)] = next == Arrival::by_unknown_jump ? kUnknownJump : place_of(next);
    mappings_[raw(step.path)] = &mapping;
  }

  void drain() {
    if (steps_ == 0) return;
    if (const std::size_t most = std::min<std::size_t>(steps_, cells_.size()); drained_.size() < most)
      drained_.resize(most);
    VisitedPath* end = drained_.data();
    visited_.take_each([&](PathId path) {
      const Cell cell = cells_[raw(path)];
      cells_[raw(path)] = cell & kPlace;
      const auto visits = [cell](Arrival arrival) {
        return static_cast<std::uint32_t>(cell >> place_of(arrival)) & kMostVisits;
      };
      *end++ = {path, {visits(Arrival::plain), visits(Arrival::by_call), visits(Arrival::by_jump)}};
    });
    for (const Target& target : targets_) target.totals->add(target.context, {drained_.data(), end}, steps_);
    steps_ = 0;
  }

  std::vector<Cell> cells_;  // By path.
  PathTotals::Mappings mappings_;
  PathSet visited_;          // Those whose cells have counts.
  std::uint32_t steps_ = 0;  // In the cells.
  std::vector<VisitedPath> drained_;
  std::deque<Target> targets_;
};

class PathCounter final : public FlowCounter {
 public:
  explicit PathCounter(std::span<const ProfileParts> profiles)
      : profiles_(profiles.begin(), profiles.end()) {}

  void consume(const Batch& batch, const Span& span) override {
    if (span.kind != ItemKind::run) return;
    for (const Run& run : span.of(batch.runs)) {
      if (run.steps != 0) counts_for(batch.flow).count(batch, run, paths_);
    }
  }

  [[nodiscard]] std::size_t paths() const override { return paths_; }

  void settle() override {
    tables_.clear(settle_table);
    paths_ = 0;
  }

 private:
  static void settle_table(TableCounts& table) { table.settle(); }

  TableCounts& counts_for(const std::shared_ptr<const FlowTable>& flow) {
    if (TableCounts* known = tables_.find(*flow)) return *known;
    return tables_.add(flow, std::make_unique<TableCounts>(profiles_, flow), settle_table);
  }

  std::vector<ProfileParts> profiles_;
  PerFlowTable<TableCounts, 1> tables_;
  std::size_t paths_ = 0;
};

}  // namespace

std::unique_ptr<FlowCounter> make_path_counter(std::span<const ProfileParts> profiles) {
  return std::make_unique<PathCounter>(profiles);
}

}  // namespace tracepipe
