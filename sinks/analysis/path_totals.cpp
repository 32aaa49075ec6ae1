#include "sinks/analysis/path_totals.hpp"

#include <map>
#include <utility>

#include "sinks/analysis/row_cells.hpp"

namespace tracepipe {
namespace {

// For groupings by function or coarser, where a path adds to only a row or two. What it adds is worked out
// once, so the cost does not depend on the number of CPUs or processes that run it.
class FunctionTotals final : public PathTotals {
 public:
  FunctionTotals(BlockCounter& blocks, const Mappings& mappings)
      : blocks_(&blocks), mappings_(&mappings), cells_(blocks.profile().builder) {}

  void add(ContextId context, std::span<const VisitedPath> paths, std::uint32_t /*steps*/) override {
    context = blocks_->profile().contexts.renewed(context);
    known_.resize(mappings_->size());
    Cells::View cells = cells_.view(context);
    for (const auto& [path, visits] : paths) {
      const Known& known = known_[raw(path)];
      if (known.shares == 0) [[unlikely]]
        learn(path);
      const auto [plain, by_call, by_jump] = visits;
      const std::uint64_t runs = std::uint64_t{plain} + by_call + by_jump;
      std::uint64_t arrivals = by_call + (std::uint64_t{by_jump} * known.starts_function);
      for (const Share& share : std::span(shares_).subspan(known.first_share, known.shares)) {
        if (!cells.holds(cells[share.site], share.site)) [[unlikely]] {
          cells_.claim({blocks_->rows().event(), context, share.site});
          cells = cells_.view(context);
        }
        Rows::Counts& counts = cells[share.site].counts;
        counts.instructions += runs * share.instructions;
        counts.branches += runs * share.branches;
        counts.calls += (runs * share.calls) + std::exchange(arrivals, 0);
      }
    }
  }

  void settle() override { cells_.settle(); }

 private:
  struct Rows {
    struct Counts {
      static constexpr std::size_t kAlignment = alignof(std::uint64_t);

      std::uint64_t instructions = 0;
      std::uint64_t branches = 0;
      std::uint64_t calls = 0;
    };

    explicit Rows(ProfileBuilder& into) : builder(&into) {}

    void add(std::uint32_t row, const Counts& counts) const {
      Measures& measures = builder->row_at(row);
      measures[Measure::instructions] += counts.instructions;
      measures[Measure::samples] += counts.branches;
      measures[Measure::branches] += counts.branches;
      measures[Measure::calls] += counts.calls;
    }

    ProfileBuilder* builder;
  };
  using Cells = RowCells<Rows>;

  // What one visit adds to one site. A path's first share is where it starts.
  struct Share {
    SiteId site{};
    std::uint32_t instructions = 0;
    std::uint16_t branches = 0;
    std::uint16_t calls = 0;
  };

  struct Known {
    std::uint32_t first_share = 0;
    std::uint32_t shares : 31 = 0;
    std::uint32_t starts_function : 1 = 0;
  };

  [[gnu::noinline]] void learn(PathId path) {
    const Mapping& mapping = *(*mappings_)[raw(path)];
    const std::size_t first = shares_.size();
    const auto share_of = [&](SiteId site) -> Share& {
      constexpr std::size_t kMostSearched = 8;
      for (std::size_t at = shares_.size(); at > first && shares_.size() - at < kMostSearched; --at) {
        if (shares_[at - 1].site == site) return shares_[at - 1];
      }
      return shares_.emplace_back(Share{.site = site});
    };
    const FlowTable& flow = blocks_->flow();
    flow.for_each_block(path, [&](BlockId id, const Block& /*block*/, bool taken) {
      const BlockRows::Known& block = blocks_->look_up(mapping, id);
      Share* last = nullptr;
      for (const BlockPart& part : blocks_->rows().parts_of(block)) {
        last = &share_of(part.site);
        last->instructions += part.instructions;
      }
      if (!taken || last == nullptr) return;
      ++last->branches;
      if (block.enters_function) ++share_of(block.callee).calls;
    });
    Known& known = known_[raw(path)];
    known.first_share = static_cast<std::uint32_t>(first);
    known.shares = (shares_.size() - first) & 0x7FFF'FFFFU;
    known.starts_function = blocks_->look_up(mapping, flow[path].first).starts_function ? 1 : 0;
  }

  BlockCounter* blocks_;
  const Mappings* mappings_;
  std::vector<Known> known_;  // By path.
  std::vector<Share> shares_;
  Cells cells_;
};

// For finer groupings, where a path adds to a dozen rows. It is expanded to its blocks only in settling.
//
// A path's cell counts for one context at a time. When another context runs the path, the cell's counts
// are parked in a list, so the array's size does not depend on the number of CPUs or processes.
class BlockTotals final : public PathTotals {
 public:
  BlockTotals(BlockCounter& blocks, const Mappings& mappings) : blocks_(&blocks), mappings_(&mappings) {}

  void add(ContextId context, std::span<const VisitedPath> paths, std::uint32_t steps) override {
    cells_.resize(mappings_->size());
    gather(context, paths);
    unsettled_steps_ += steps;
    if (parked_count_ >= kMostParked || unsettled_steps_ >= kMostUnsettledSteps) settle();
  }

  void settle() override {
    for (const PathId path : seen_) {
      park(path);
      cells_[raw(path)] = {};
    }
    seen_.clear();
    for (const auto& [context, paths] : std::exchange(parked_, {})) {
      // A path can have been parked many times.
      gather(context, paths);
      for (const PathId path : seen_) expand(path, std::exchange(cells_[raw(path)], {}).visits);
      seen_.clear();
      settle_blocks(blocks_->profile().contexts.renewed(context));
    }
    last_parked_ = nullptr;
    parked_count_ = 0;
    unsettled_steps_ = 0;
  }

 private:
  static constexpr std::size_t kMostParked = std::size_t{1} << 19U;
  // Keeps 32-bit counts from wrapping.
  static constexpr std::uint64_t kMostUnsettledSteps = std::uint64_t{1} << 30U;
  static constexpr ContextId kNobody{~std::uint32_t{0}};

  struct Cell {
    ContextId context = kNobody;
    PathVisits visits{};
  };
  using Parked = std::map<ContextId, std::vector<VisitedPath>>;

  void gather(ContextId context, std::span<const VisitedPath> paths) {
    for (const auto& [path, visits] : paths) {
      Cell& cell = cells_[raw(path)];
      if (cell.context != context) {
        cell.context == kNobody ? seen_.push_back(path) : park(path);
        cell = {.context = context};
      }
      for (std::size_t index = 0; index < visits.size(); ++index) cell.visits[index] += visits[index];
    }
  }

  void park(PathId path) {
    const Cell& cell = cells_[raw(path)];
    if (last_parked_ == nullptr || last_parked_->first != cell.context)
      last_parked_ = &*parked_.try_emplace(cell.context).first;
    last_parked_->second.push_back({path, cell.visits});
    ++parked_count_;
  }

  void expand(PathId path, const PathVisits& visits) {
    const Mapping* mapping = (*mappings_)[raw(path)];
    const auto [plain, by_call, by_jump] = visits;
    const std::uint64_t runs = std::uint64_t{plain} + by_call + by_jump;
    const FlowTable& flow = blocks_->flow();
    flow.for_each_block(path, [&](BlockId id, const Block& /*block*/, bool taken) {
      if (raw(id) >= block_tallies_.size()) block_tallies_.resize(std::size_t{raw(id)} + 1024);
      BlockTally& block = block_tallies_[raw(id)];
      if (block.runs == 0) tallied_blocks_.emplace_back(id, mapping);
      block.runs += runs;
      block.taken += taken ? runs : 0;
    });
    BlockTally& first = block_tallies_[raw(flow[path].first)];
    first.by_call += by_call;
    first.by_jump += by_jump;
  }

  void settle_blocks(ContextId context) {
    const ProfileParts& profile = blocks_->profile();
    BlockCounts deferred;
    if (profile.blocks != nullptr) deferred.reserve(tallied_blocks_.size());
    for (const auto& [id, mapping] : tallied_blocks_) {
      const BlockTally tally = std::exchange(block_tallies_[raw(id)], {});
      if (profile.blocks != nullptr) {
        deferred.add(*mapping, blocks_->flow()[id], tally);
      } else {
        blocks_->count({context}, *mapping, id, tally.runs, tally.taken);
        blocks_->count_arrivals({context}, *mapping, id, tally.by_call, tally.by_jump);
      }
    }
    tallied_blocks_.clear();
    if (profile.blocks == nullptr) return;
    profile.blocks->push_back(
        {profile.builder.profile()[context].time, std::make_shared<const BlockCounts>(std::move(deferred))});
  }

  BlockCounter* blocks_;
  const Mappings* mappings_;
  std::vector<Cell> cells_;  // By path.
  std::vector<PathId> seen_;
  Parked parked_;
  Parked::value_type* last_parked_ = nullptr;
  std::size_t parked_count_ = 0;
  std::uint64_t unsettled_steps_ = 0;
  std::vector<BlockTally> block_tallies_;
  std::vector<std::pair<BlockId, const Mapping*>> tallied_blocks_;
};

}  // namespace

std::unique_ptr<PathTotals> make_path_totals(BlockCounter& blocks, const PathTotals::Mappings& mappings) {
  const Grouping& grouping = blocks.profile().builder.grouping();
  if (grouping.code > CodeKey::function || grouping.lines)
    return std::make_unique<BlockTotals>(blocks, mappings);
  return std::make_unique<FunctionTotals>(blocks, mappings);
}

}  // namespace tracepipe
