#include "sinks/export/compiler/branch_counter.hpp"

#include <algorithm>

namespace tracepipe {
namespace {

// Exceptions and their returns are no part of a program's control flow.
bool is_edge(const BranchEntry& entry) {
  using enum BranchType;
  const BranchType type = entry.plain_type();
  return type <= function_return || type == conditional_call || type == conditional_return;
}

bool is_return(const Batch& batch, const BranchEntry& entry) {
  using enum BranchType;
  const BranchType type = entry.plain_type();
  if (type != unknown) return type == function_return || type == conditional_return;
  return batch.symbol_at(entry.from) != batch.symbol_at(entry.to);
}

}  // namespace

BranchCounter::BranchCounter(BinaryChoice choice, bool spe_fall_throughs)
    : choice_(std::move(choice)), spe_fall_throughs_(spe_fall_throughs) {}

void BranchCounter::consume(const Batch& batch, const Span& span) {
  if (span.kind == ItemKind::run) {
    OpenRange& open = open_[span.lane];
    for (const Run& run : span.of(batch.runs)) follow(batch, run, open);
  } else if (span.kind == ItemKind::sample) {
    for (const Sample& sample : span.of(batch.samples)) count_stack(batch, sample);
  } else if (span.kind == ItemKind::spe) {
    for (const SpeSample& record : span.of(batch.spe)) count_record(batch, record);
  } else if (span.kind == ItemKind::gap) {
    span.lane == kNoCpu ? close_ranges() : close(open_[span.lane]);
  }
}

void BranchCounter::close_ranges() {
  for (auto entry = open_.begin(); entry != open_.end(); ++entry) close(entry.value());
}

void BranchCounter::close(OpenRange& open) {
  if (open.build != nullptr) open.build->count_range(open.first, open.last, open.after_return);
  open = {};
}

BranchCounts* BranchCounter::build_of(const Mapping* mapping) {
  constexpr std::size_t kMostCached = std::size_t{1} << 16U;
  if (mapping == nullptr) return nullptr;
  const std::array key{mapping->binary->serial()};
  if (const auto known = by_binary_.find(key); known != by_binary_.end()) return known->second;
  if (by_binary_.size() >= kMostCached) by_binary_.clear();
  return by_binary_[key] = find_build(mapping->binary->identity());
}

BranchCounts* BranchCounter::find_build(const BinaryIdentity& binary) {
  constexpr std::size_t kMostNamed = 12;
  if (choice_.match(binary) == BinaryChoice::Match::none) {
    if (choice_.is_other_build(binary)) other_build_id_ = binary.build_id;
    if (other_paths_.size() < kMostNamed) other_paths_.insert(binary.path);
    return nullptr;
  }
  for (const std::unique_ptr<BranchCounts>& build : builds_) {
    if (build->binary.build_id != binary.build_id) continue;
    if (binary.build_id.empty() && build->binary.path != binary.path) continue;
    if (build->binary.segments.empty()) build->binary.segments = binary.segments;
    if (choice_.match(binary) > choice_.match(build->binary)) build->binary.path = binary.path;
    return build.get();
  }
  return builds_.emplace_back(std::make_unique<BranchCounts>(binary)).get();
}

BranchCounter::PathPlan& BranchCounter::plan_of(Plans& plans, const Batch& batch, const Step& step) {
  if (raw(step.path) >= plans.paths.size()) plans.paths.resize(std::size_t{raw(step.path)} + 1);
  PathPlan& plan = plans.paths[raw(step.path)];
  if (plan.known) return plan;

  const FlowTable& flow = *batch.flow;
  plan = {.known = true,
          .build = build_of(batch[step.mapping]),
          .start = flow[flow[step.path].first].start,
          .first_position = static_cast<std::uint32_t>(plans.positions.size())};
  std::vector<std::uint32_t> ranges;
  unsigned left = flow[step.path].blocks;
  flow.for_each_block(step.path, [&](BlockId /*id*/, const Block& block, bool taken) {
    plan.last = block.last();
    plan.end = block.end();
    plan.leaves_by = taken ? block.kind : BranchKind::none;
    --left;
    if (!taken || plan.build == nullptr) return;
    if (plan.any_taken) {
      ranges.push_back(plan.build->range(plan.tail_start, block.last(), false));
    } else {
      plan.first_taken = block.last();
    }
    plan.any_taken = true;
    if (left == 0) return;
    plan.tail_start = block.target();
    plans.positions.push_back(plan.build->edge(block.last(), block.target()));
    ++plan.edges;
  });
  plan.ranges = static_cast<std::uint8_t>(ranges.size());
  plans.positions.insert(plans.positions.end(), ranges.begin(), ranges.end());
  return plan;
}

void BranchCounter::count_inside(const Plans& plans, PathPlan& plan, OpenRange& open) {
  BranchCounts& build = *plan.build;
  if (open.build == nullptr) open.first = plan.start;
  if (plan.any_taken) {
    if (plan.last_range == kNoPosition || build.ranges[plan.last_range].first != open.first ||
        build.ranges[plan.last_range].after_return != open.after_return) {
      plan.last_range = build.range(open.first, plan.first_taken, open.after_return);
    }
    ++build.ranges[plan.last_range].count;
    const std::uint32_t* position = plans.positions.data() + plan.first_position;
    for (unsigned left = plan.edges; left != 0; --left) ++build.edges[*position++].count;
    for (unsigned left = plan.ranges; left != 0; --left) ++build.ranges[*position++].count;
    open = {.first = plan.tail_start};
  }
  open.build = &build;
  open.last = plan.last;
  open.next = plan.end;
}

void BranchCounter::count_exit(PathPlan& plan, FileOffset to) {
  BranchCounts& build = *plan.build;
  if (plan.last_edge == kNoPosition || build.edges[plan.last_edge].to != to)
    plan.last_edge = build.edge(plan.last, to);
  ++build.edges[plan.last_edge].count;
}

void BranchCounter::follow(const Batch& batch, const Run& run, OpenRange& open) {
  branches_seen_ += run.branches;
  const Tid tid = batch[run.origin].tid;
  if (run.begins || tid != open.tid) close(open);
  const std::span<const Step> steps = batch.steps_of(run);
  Plans* plans = steps.empty() ? nullptr : &plans_[batch.flow];

  // The path before, if it ended in an edge.
  const Step* leaving = nullptr;
  const auto source_of = [&](const Step& step) {
    return Location{batch[step.mapping]->address_of(plans->paths[raw(step.path)].last), step.mapping};
  };
  for (const Step& step : steps) {
    PathPlan& plan = plan_of(*plans, batch, step);
    if (leaving != nullptr) {
      PathPlan& before = plans->paths[raw(leaving->path)];
      if (before.build != plan.build) {
        count_edge(batch, source_of(*leaving), batch.start_of(step), false);
      } else if (plan.build != nullptr) {
        count_exit(before, plan.start);
      }
      leaving = nullptr;
    }
    if (open.build != nullptr && (open.build != plan.build || open.next != plan.start)) close(open);
    if (plan.build != nullptr) count_inside(*plans, plan, open);
    if (plan.leaves_by == BranchKind::none) continue;
    open = {.after_return = plan.leaves_by == BranchKind::function_return};
    if (plan.leaves_by != BranchKind::exception_return) leaving = &step;
  }
  if (leaving != nullptr) count_edge(batch, source_of(*leaving), run.next, false);
  if (run.ends || run.exception != ExceptionKind::none) close(open);
  open.tid = tid;
}

void BranchCounter::count_edge(const Batch& batch, Location from, Location to, bool mispredicted) {
  BranchCounts* source = build_of(batch[from.mapping]);
  BranchCounts* target = build_of(batch[to.mapping]);
  if (from.address == 0 || to.address == 0) return;
  const auto offset_in = [&](const BranchCounts* build, const BranchCounts* owner, Location end) {
    return build == owner ? batch[end.mapping]->offset_of(end.address) : EdgeCount::kOutside;
  };
  for (BranchCounts* build : {source, target == source ? nullptr : target}) {
    if (build != nullptr)
      build->count_edge(offset_in(build, source, from), offset_in(build, target, to), mispredicted);
  }
}

void BranchCounter::count_range(const Batch& batch, Location first, Location last, bool after_return) {
  const Mapping* mapping = batch[last.mapping];
  BranchCounts* build = build_of(mapping);
  if (build == nullptr || !mapping->contains(first.address) || first.address == 0 ||
      first.address > last.address)
    return;
  build->count_range(mapping->offset_of(first.address), mapping->offset_of(last.address), after_return);
}

void BranchCounter::count_stack(const Batch& batch, const Sample& sample) {
  const BranchEntry* newer = nullptr;
  for (const BranchEntry& entry : batch.branches_of(sample)) {
    if (entry.not_taken()) continue;
    ++branches_seen_;
    if (is_edge(entry)) count_edge(batch, entry.from, entry.to, entry.mispredicted());
    if (newer != nullptr && sample.has(SampleField::unfiltered_branches) &&
        build_of(batch[entry.to.mapping]) != nullptr) {
      count_range(batch, entry.to, newer->from, is_return(batch, entry));
    }
    newer = &entry;
  }
}

void BranchCounter::count_record(const Batch& batch, const SpeSample& record) {
  if (record.operation_class != SpeClass::branch || !record.has(SpeField::pc)) return;
  ++branches_seen_;
  const Location branch{record.pc(), record.pc_mapping};
  const bool has_range = record.has(SpeField::previous_target);
  if (record.has(SpeEvent::not_taken)) {
    // Without ranges, nothing else tells a branch that is seldom taken from one that always is.
    if (spe_fall_throughs_ && !has_range)
      count_range(batch, branch, {branch.address + 4, branch.mapping}, false);
    return;
  }
  const bool changes_level = (record.target_payload >> 61U & 3U) != record.exception_level();
  if (record.has(SpeField::target) && !changes_level && !record.has(SpeEvent::exception)) {
    count_edge(batch, branch, {record.target(), record.target_mapping}, record.has(SpeEvent::mispredicted));
  }
  if (has_range) count_range(batch, {.address = record.previous_target()}, branch, false);
}

}  // namespace tracepipe
