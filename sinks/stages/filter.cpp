#include "sinks/stages/filter.hpp"

#include <algorithm>
#include <bit>

#include "base/hash.hpp"
#include "base/names.hpp"
#include "decode/binaries/containers/cgroup_path.hpp"
#include "sinks/stages/derived_batch.hpp"
#include "sinks/stages/forwarding_sink.hpp"
#include "sinks/stages/gap_scope.hpp"
#include "sinks/stages/symbol_cutter.hpp"

namespace tracepipe {
namespace {

template <class Item>
bool allows(const std::vector<Item>& list, const Item& item) {
  return list.empty() || std::ranges::find(list, item) != list.end();
}

bool is_within(std::string pattern, std::string_view path) {
  if (path.empty()) return false;
  // perf's -G takes a path without the first slash.
  if (!pattern.starts_with('/') && !pattern.starts_with('*')) pattern.insert(0, "/");
  if (pattern.ends_with('/')) pattern.pop_back();
  return matches_pattern(pattern, path) || matches_pattern(pattern + "/*", path);
}

bool names_container(const std::string& pattern, std::string_view path, std::string_view container) {
  if (container.empty()) return false;
  for (std::string_view rest = container; !rest.empty();) {
    const std::string_view part = rest.substr(0, rest.find('/'));
    if (matches_pattern(pattern, part) || matches_pattern(pattern, rest)) return true;
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  }
  return matches_pattern(pattern + "/*", container) || matches_pattern(pattern + ".service", container) ||
         (pattern.size() >= CgroupPath::kShortId && CgroupPath(path).container_id.starts_with(pattern));
}

class FilterSink final : public ForwardingSink {
 public:
  FilterSink(Filter filter, std::unique_ptr<Sink> next)
      : ForwardingSink(std::move(next)), filter_(std::move(filter)) {
    if (!filter_.symbols.empty()) symbols_.emplace(filter_.symbols);
  }

  [[nodiscard]] bool takes_marks() const override {
    return !cuts_code() && !cuts_time() && next().takes_marks();
  }

  [[nodiscard]] ShardMaker shard_maker() override {
    ShardMaker make = next().shard_maker();
    if (!make) return {};
    return [filter = filter_, make = std::move(make)] { return filtered(filter, make()); };
  }

  void consume(const Batch& batch, const Span& span) override {
    switch (span.kind) {
      case ItemKind::run:
        if (cuts_code()) return cut_runs(batch, span);
        return consume_if(batch, span, batch.runs, [&](const Run& run) { return keeps(batch, run); });
      case ItemKind::spe:
        return filter_records(batch, span);
      case ItemKind::sample:
        return consume_if(batch, span, batch.samples, [&](const Sample& sample) {
          return keeps(batch, sample) && keeps_code(batch, sample.ip);
        });
      case ItemKind::gap:
        return consume_if(batch, span, batch.gaps,
                          [&](const Gap& gap) { return concerns(batch[gap.origin], gap); });
      case ItemKind::task:
        return consume_if(batch, span, batch.tasks,
                          [&](const TaskEvent& event) { return keeps_task(batch, event); });
      case ItemKind::kept:
        return consume_if(batch, span, batch.kept,
                          [&](const KeptTrace& kept) { return may_hold(kept.piece); });
    }
  }

 private:
  [[nodiscard]] bool keeps_time(Time time) const { return filter_.from <= time && time <= filter_.to; }
  [[nodiscard]] bool keeps_thread(const Origin& origin) const {
    if (filter_.left_out && std::ranges::count(*filter_.left_out, origin.pid) != 0) return false;
    return allows(filter_.pids, origin.pid) && allows(filter_.tids, origin.tid);
  }

  [[nodiscard]] bool keeps_names(const Origin& origin) const {
    if (!filter_.keeps_comm(origin.comm)) return false;
    if (filter_.cgroups.empty() && filter_.containers.empty()) return true;
    const Cgroup& cgroup = origin.cgroup;
    auto& [known, kept] = recent_cgroups_[mix(std::bit_cast<std::uintptr_t>(cgroup.path().data())) % kRecent];
    if (known != cgroup) {
      known = cgroup;
      kept = filter_.keeps_cgroup(cgroup.path(), cgroup.container());
    }
    return kept;
  }

  [[nodiscard]] bool keeps_origin(const Origin& origin) const {
    return keeps_thread(origin) && allows(filter_.cpus, origin.cpu) && keeps_names(origin);
  }

  template <class Item>
  [[nodiscard]] bool keeps(const Batch& batch, const Item& item) const {
    return keeps_time(item.time) && keeps_origin(batch[item.origin]);
  }

  // Records come in long stretches of one origin, which is judged once.
  void filter_records(const Batch& batch, const Span& span) {
    const bool by_origin_alone = !cuts_code() && !cuts_time();
    if (by_origin_alone && std::size_t{span.end - span.begin} > batch.origins.size() &&
        std::ranges::all_of(batch.origins, [this](const Origin& origin) { return keeps_origin(origin); }))
      return next().consume(batch, span);
    std::optional<OriginIndex> judged;
    bool kept = false;
    consume_if(batch, span, batch.spe, [&](const SpeSample& record) {
      if (std::exchange(judged, record.origin) != record.origin) kept = keeps_origin(batch[record.origin]);
      return kept && (by_origin_alone ||
                      (keeps_time(record.time) && keeps_code(batch, {record.pc(), record.pc_mapping})));
    });
  }

  [[nodiscard]] bool cuts_time() const { return filter_.from != Time{} || filter_.to != kEndOfTime; }
  [[nodiscard]] bool cuts_code() const { return !filter_.dsos.empty() || symbols_; }

  bool keeps_code(const Batch& batch, Location place) {
    const Mapping* mapping = batch[place.mapping];
    return keeps_binary(mapping) &&
           (!symbols_ ||
            (mapping != nullptr && symbols_->keeps(*mapping->binary, mapping->offset_of(place.address))));
  }

  bool keeps_binary(const Mapping* mapping) {
    if (filter_.dsos.empty()) return true;
    if (mapping == nullptr) return false;
    if (mapping->binary->serial() != last_binary_) {
      last_binary_ = mapping->binary->serial();
      last_binary_kept_ = filter_.keeps_binary(mapping->binary->path());
    }
    return last_binary_kept_;
  }

  [[nodiscard]] bool concerns(const Origin& origin, const Gap& gap) const {
    if (gap.time != kNoTime && !keeps_time(gap.time)) return false;
    if (origin.cpu != kNoCpu && !allows(filter_.cpus, origin.cpu)) return false;
    if (!concerns_one_thread(gap.cause) || origin.tid == kNoTid) return true;
    return keeps_thread(origin) && keeps_names(origin);
  }

  // A thread's exec or exit matters whatever CPU it happens on, and whatever the name has become.
  [[nodiscard]] bool keeps_task(const Batch& batch, const TaskEvent& event) const {
    if (event.kind >= TaskEvent::Kind::switch_in) return keeps(batch, event);
    return keeps_time(event.time) && keeps_thread(batch[event.origin]);
  }

  [[nodiscard]] bool may_hold(const EtmPiece& piece) const {
    if (piece.cpu != kNoCpu && !allows(filter_.cpus, piece.cpu)) return false;
    return !piece.timed || (piece.begin <= filter_.to && piece.end >= filter_.from);
  }

  void cut_runs(const Batch& batch, const Span& span) {
    DerivedBatch cut;
    cut.batch.flow = symbols_ ? symbols_->table() : batch.flow;
    for (const Run& run : span.of(batch.runs)) {
      if (keeps(batch, run)) cut_run(batch, run, cut);
    }
    if (cut.batch.runs.empty()) return;
    ForwardingSink::consume(cut.batch, cut.close(span, ItemKind::run, cut.batch.runs.size()));
  }

  // Each stretch of steps in the wanted code becomes a run. The branch that leaves keeps its target.
  void cut_run(const Batch& batch, const Run& run, DerivedBatch& cut) {
    std::vector<Run>& pieces = cut.batch.runs;
    bool open = false;
    const auto open_piece = [&](bool first) {
      pieces.push_back({.time = run.time,
                        .origin = cut.index_of(batch[run.origin]),
                        .first_step = static_cast<std::uint32_t>(cut.batch.steps.size()),
                        .exception_level = run.exception_level,
                        .begins = first && run.begins});
      open = true;
    };
    const std::span<const Step> steps = batch.steps_of(run);
    const auto take = [&](const Step& step, PathId kept, FileOffset start, bool first) {
      const MappingPtr& mapping = batch.mappings[raw(step.mapping)];
      if (kept == kNoPath) {
        if (std::exchange(open, false))
          pieces.back().next = cut.copy(batch, {mapping->address_of(start), step.mapping});
        return;
      }
      if (!open) open_piece(first);
      const Path& path = (*cut.batch.flow)[kept];
      cut.batch.steps.push_back({kept, cut.index_of(mapping)});
      ++pieces.back().steps;
      pieces.back().instructions += path.instructions;
      pieces.back().branches += static_cast<std::uint32_t>(std::popcount(path.taken));
    };
    for (const Step& step : steps) {
      const bool in_binary = keeps_binary(batch[step.mapping]);
      bool first = &step == steps.data();
      if (in_binary && symbols_) {
        for (const auto& [path, start] : symbols_->stretches_of(batch, step))
          take(step, path, start, std::exchange(first, false));
      } else {
        take(step, in_binary ? step.path : kNoPath, (*batch.flow)[(*batch.flow)[step.path].first].start,
             first);
      }
    }

    const bool has_exception = run.exception != ExceptionKind::none;
    const bool keeps_exception = has_exception && keeps_code(batch, run.next);
    if (!open && !keeps_exception) return;
    if (!open) open_piece(steps.empty());
    Run& last = pieces.back();
    last.next = cut.copy(batch, run.next);
    if (last.instructions == run.instructions) last.cycles = run.cycles;
    if (last.steps != 0) last.returns = run.returns;
    if (has_exception && !keeps_exception) return;
    last.exception = run.exception;
    last.exception_number = run.exception_number;
    last.handler = cut.copy(batch, run.handler);
    last.ends = run.ends;
  }

  static constexpr std::size_t kRecent = 64;

  Filter filter_;
  std::optional<SymbolCutter> symbols_;
  mutable std::array<std::pair<Cgroup, bool>, kRecent> recent_cgroups_{};
  std::uint64_t last_binary_ = 0;
  bool last_binary_kept_ = false;
};

}  // namespace

bool Filter::keeps_all() const {
  return !left_out && pids.empty() && tids.empty() && cpus.empty() && comms.empty() && dsos.empty() &&
         symbols.empty() && cgroups.empty() && containers.empty() && from == Time{} && to == kEndOfTime;
}

bool Filter::keeps_comm(const std::string& comm) const { return allows(comms, comm); }

bool Filter::keeps_binary(std::string_view path) const {
  const std::string_view name = file_name_of(path);
  return dsos.empty() ||
         std::ranges::any_of(dsos, [&](const std::string& dso) { return dso == path || dso == name; });
}

bool Filter::keeps_symbol(std::string_view name) const {
  return symbols.empty() || std::ranges::any_of(symbols, [name](const std::string& each) {
           return matches_function(each, name);
         });
}

bool Filter::keeps_cgroup(std::string_view path, std::string_view container) const {
  const auto within = [&](const std::string& pattern) { return is_within(pattern, path); };
  const auto named = [&](const std::string& pattern) { return names_container(pattern, path, container); };
  return (cgroups.empty() || std::ranges::any_of(cgroups, within)) &&
         (containers.empty() || std::ranges::any_of(containers, named));
}

std::unique_ptr<Sink> filtered(Filter filter, std::unique_ptr<Sink> next) {
  if (filter.keeps_all()) return next;
  return std::make_unique<FilterSink>(std::move(filter), std::move(next));
}

}  // namespace tracepipe
