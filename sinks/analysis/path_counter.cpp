// Counts steps in a flat array by path, and expands paths to blocks only when it settles.
//
// A path's cell counts for one context at a time. When another context runs the path, the cell's counts
// are parked in a hash map, so the array's size does not depend on the number of CPUs or processes.
#include <algorithm>
#include <utility>

#include "decode/model/per_flow_table.hpp"
#include "sinks/analysis/flow_counter.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostParked = std::size_t{1} << 18U;
constexpr std::uint64_t kMostUnsettledSteps = std::uint64_t{1} << 30U;  // Keeps 32-bit counts from wrapping.

// By Arrival: plain, by_call, by_jump.
using Visits = std::array<std::uint32_t, 3>;

// The counts of one flow table.
class TableCounts {
 public:
  TableCounts(const ProfileParts& parts, std::shared_ptr<const FlowTable> flow)
      : parts_(parts), blocks_(parts, std::move(flow)) {}

  [[nodiscard]] const FlowTable& flow() const { return blocks_.flow(); }

  void count(const Batch& batch, const Run& run, ContextId context) {
    const std::span<const Step> steps = batch.steps_of(run);
    const std::uint32_t owner = owner_of(context);
    Arrival arrival = Arrival::plain;
    for (const Step& step : steps) {
      if (raw(step.path) >= cells_.size()) [[unlikely]] {
        grow(step.path);
      }
      Cell& cell = cells_[raw(step.path)];
      if ((cell.tag & ~kArrivalBits) != owner) [[unlikely]] {
        claim(batch, step, owner);
      }
      ++cell.visits[raw(arrival)];
      arrival = static_cast<Arrival>(cell.tag & kArrivalBits);
      if (arrival == Arrival::by_unknown_jump) [[unlikely]] {
        arrival = arrival_from(*batch[step.mapping], flow()[flow()[step.path].last].last(), batch,
                               &step == &steps.back() ? run.next : batch.start_of(*std::next(&step)));
      }
    }
    if (arrival != Arrival::plain) count_arrival(parts_, {context}, arrival, batch, run.next);
    unsettled_steps_ += steps.size();
    if (parked_.size() >= kMostParked || unsettled_steps_ >= kMostUnsettledSteps) settle();
  }

  void settle() {
    std::vector<Tally> tallies;
    tallies.reserve(parked_.size() + seen_.size());
    for (const auto& [key, visits] : parked_) tallies.push_back({key, visits});
    parked_.clear();
    for (const PathId path : seen_) {
      Cell& cell = cells_[raw(path)];
      if (cell.visits != Visits{}) tallies.push_back({key_of(cell, path), std::exchange(cell.visits, {})});
    }
    unsettled_steps_ = 0;

    std::sort(tallies.begin(), tallies.end(),
              [](const Tally& left, const Tally& right) { return left.context() < right.context(); });
    for (auto tally = tallies.begin(); tally != tallies.end();) {
      const ContextId counted = tally->context();
      const ContextId context = parts_.contexts.renewed(counted);
      for (; tally != tallies.end() && tally->context() == counted; ++tally) expand(*tally, context);
      settle_blocks(context);
    }
  }

 private:
  static constexpr std::uint32_t kArrivalBits = 3;

  struct Cell {
    // owner_of() the context that it counts for, or 0, above the Arrival that follows the path.
    std::uint32_t tag = 0;
    Visits visits{};
  };

  struct Tally {
    std::uint64_t key;
    Visits visits;

    [[nodiscard]] ContextId context() const { return ContextId{static_cast<std::uint32_t>(key >> 32U)}; }
    [[nodiscard]] PathId path() const { return PathId{static_cast<std::uint32_t>(key)}; }
  };

  struct BlockTally {
    std::uint64_t runs = 0;
    std::uint64_t taken = 0;
  };

  static std::uint32_t owner_of(ContextId context) { return (raw(context) + 1) << 2U; }
  static std::uint64_t key_of(const Cell& cell, PathId path) { return word_of((cell.tag >> 2U) - 1, path); }

  [[gnu::noinline]] void grow(PathId path) {
    cells_.resize(std::size_t{raw(path)} + 1024);
    mappings_.resize(cells_.size());
  }

  [[gnu::noinline]] void claim(const Batch& batch, const Step& step, std::uint32_t owner) {
    Cell& cell = cells_[raw(step.path)];
    if (cell.tag == 0) {
      const Mapping& mapping = blocks_.hold(batch.mappings[raw(step.mapping)]);
      const Path& path = flow()[step.path];
      cell.tag = raw(arrival_after(mapping, flow()[path.last], path.ends_taken()));
      mappings_[raw(step.path)] = &mapping;
      seen_.push_back(step.path);
    } else if (cell.visits != Visits{}) {
      Visits& parked = parked_[key_of(cell, step.path)];
      for (std::size_t index = 0; index < parked.size(); ++index) parked[index] += cell.visits[index];
    }
    cell = {.tag = owner | (cell.tag & kArrivalBits)};
  }

  void expand(const Tally& tally, ContextId context) {
    const Mapping* mapping = mappings_[raw(tally.path())];
    const auto [plain, by_call, by_jump] = tally.visits;
    const std::uint64_t runs = std::uint64_t{plain} + by_call + by_jump;
    blocks_.count_arrivals({context}, *mapping, flow()[tally.path()].first, by_call, by_jump);
    flow().for_each_block(tally.path(), [&](BlockId id, const Block& /*block*/, bool taken) {
      if (raw(id) >= block_tallies_.size()) block_tallies_.resize(std::size_t{raw(id)} + 1024);
      BlockTally& block = block_tallies_[raw(id)];
      if (block.runs == 0) tallied_blocks_.emplace_back(id, mapping);
      block.runs += runs;
      block.taken += taken ? runs : 0;
    });
  }

  void settle_blocks(ContextId context) {
    for (const auto& [id, mapping] : tallied_blocks_) {
      const BlockTally tally = std::exchange(block_tallies_[raw(id)], {});
      blocks_.count({context}, *mapping, id, tally.runs, tally.taken);
    }
    tallied_blocks_.clear();
  }

  ProfileParts parts_;
  BlockCounter blocks_;
  std::vector<Cell> cells_;               // By path.
  std::vector<const Mapping*> mappings_;  // By path.
  std::vector<PathId> seen_;
  tsl::robin_map<std::uint64_t, Visits, WordHash> parked_;
  std::uint64_t unsettled_steps_ = 0;
  std::vector<BlockTally> block_tallies_;
  std::vector<std::pair<BlockId, const Mapping*>> tallied_blocks_;
};

class PathCounter final : public FlowCounter {
 public:
  explicit PathCounter(const ProfileParts& parts) : parts_(parts) {}

  void consume(const Batch& batch, const Span& span) override {
    if (span.kind != ItemKind::run) return;
    for (const Run& run : span.of(batch.runs)) {
      if (run.steps != 0)
        counts_for(batch.flow).count(batch, run, parts_.contexts.of(batch, run.origin, run.time));
    }
  }

  void settle() override { tables_.clear(settle_table); }

 private:
  static void settle_table(TableCounts& table) { table.settle(); }

  TableCounts& counts_for(const std::shared_ptr<const FlowTable>& flow) {
    if (TableCounts* known = tables_.find(*flow)) return *known;
    return tables_.add(flow, std::make_unique<TableCounts>(parts_, flow), settle_table);
  }

  ProfileParts parts_;
  PerFlowTable<TableCounts, 1> tables_;
};

}  // namespace

std::unique_ptr<FlowCounter> make_path_counter(const ProfileParts& parts) {
  return std::make_unique<PathCounter>(parts);
}

}  // namespace tracepipe
