#include <fmt/core.h>

#include <map>
#include <set>

#include "base/names.hpp"
#include "base/units.hpp"
#include "cli/checks/checks.hpp"
#include "cli/checks/watcher.hpp"
#include "sinks/analysis/history/history_input.hpp"
#include "sinks/analysis/phrases.hpp"
#include "sinks/analysis/table_header.hpp"
#include "store/stored_extent.hpp"

namespace tracepipe {
namespace {

using Names = std::set<std::string, std::less<>>;

constexpr std::size_t kMostNames = 4096;
constexpr std::size_t kMostListed = 8;
// Names are gathered only from so many items, as a filter may wait for days for its first match.
constexpr std::uint64_t kMostLookups = 1'000'000;

constexpr const char* kNoSampleMatchesAll =
    "each filter matches some samples, but no sample matches them all";

// One option's part of a filter. The last of a list is the whole filter.
struct Criterion {
  std::string option;
  std::vector<std::string> typed;
  Filter filter;
};

std::vector<Criterion> criteria_of(const Filter& whole) {
  std::vector<Criterion> criteria;
  const auto add = [&]<class Item>(const char* option, std::vector<Item> Filter::* list) {
    if ((whole.*list).empty()) return;
    Criterion& criterion = criteria.emplace_back(Criterion{.option = option});
    criterion.filter.*list = whole.*list;
    for (const Item& item : whole.*list) {
      if constexpr (std::is_enum_v<Item>) {
        criterion.typed.push_back(std::to_string(raw(item)));
      } else {
        criterion.typed.push_back(item);
      }
    }
  };
  add("--pid", &Filter::pids);
  add("--tid", &Filter::tids);
  add("--cpu", &Filter::cpus);
  add("--comm", &Filter::comms);
  add("--dso", &Filter::dsos);
  add("--symbols", &Filter::symbols);
  add("--cgroup", &Filter::cgroups);
  add("--container", &Filter::containers);
  if (whole.from != Time{} || whole.to != kEndOfTime)
    criteria.push_back({"--time", {}, {.from = whole.from, .to = whole.to}});
  if (criteria.size() != 1) criteria.push_back({.filter = whole});
  return criteria;
}

class MatchSink final : public Sink {
 public:
  explicit MatchSink(std::function<void()> on_match) : on_match_(std::move(on_match)) {}

  [[nodiscard]] bool takes_marks() const override { return true; }
  void consume(const Batch& batch, const Span& span) override {
    if (span.kind == ItemKind::run || span.kind == ItemKind::kept || batch.samples_in(span) != 0) on_match_();
  }

 private:
  std::function<void()> on_match_;
};

// It does nothing more once a sample has passed the whole filter.
class Matches {
 public:
  explicit Matches(const std::vector<Criterion>& criteria) : criteria_(criteria), matched_(criteria.size()) {}
  Matches(const Matches& other)
      : criteria_(other.criteria_),
        matched_(other.matched_),
        names_(other.names_),
        first_(other.first_),
        last_(other.last_) {}
  Matches& operator=(const Matches&) = delete;
  ~Matches() = default;

  [[nodiscard]] bool takes_marks() const {
    return filtered(criteria_.back().filter, std::make_unique<MatchSink>(nullptr))->takes_marks();
  }

  void look(const Batch& batch, const Span& span) {
    if (any() || span.kind == ItemKind::gap || span.kind == ItemKind::task) return;
    while (probes_.size() < criteria_.size()) {
      const std::size_t index = probes_.size();
      probes_.push_back(filtered(criteria_[index].filter,
                                 std::make_unique<MatchSink>([this, index] { matched_[index] = true; })));
    }
    const bool new_batch = std::exchange(batch_, batch.serial) != batch.serial;
    for (std::size_t index = 0; index < criteria_.size(); ++index) {
      if (!matched_[index]) probes_[index]->consume(batch, span);
      if (!matched_[index]) note_names(criteria_[index].option, batch, span, new_batch);
    }
    if (const Time time = batch.time_of(span.kind, span.begin); time != kNoTime)
      first_ = std::min(first_, time);
    last_ = std::max(last_, batch.time_of(span.kind, span.end - 1));
  }

  void add(const Matches& other) {
    for (std::size_t index = 0; index < matched_.size(); ++index)
      matched_[index] = matched_[index] || other.matched_[index];
    for (const auto& [option, names] : other.names_) {
      for (const std::string& name : names) note(option, name);
    }
    first_ = std::min(first_, other.first_);
    last_ = std::max(last_, other.last_);
  }

  [[nodiscard]] bool any() const { return matched_.back(); }
  [[nodiscard]] const std::vector<Criterion>& criteria() const { return criteria_; }
  [[nodiscard]] bool matched(const Criterion& criterion) const {
    return matched_[static_cast<std::size_t>(&criterion - criteria_.data())];
  }
  [[nodiscard]] const Names& names(const std::string& option) { return names_[option]; }
  [[nodiscard]] TimeCovered time() const {
    return last_ == kNoTime ? TimeCovered{} : TimeCovered{first_, last_};
  }

 private:
  void note(const std::string& option, std::string_view name) {
    Names& names = names_[option];
    if (!name.empty() && name != "-1" && names.size() < kMostNames && !names.contains(name))
      names.emplace(name);
  }

  void note_names(const std::string& option, const Batch& batch, const Span& span, bool new_batch) {
    if (lookups_ >= kMostLookups) return;
    lookups_ += span.end - span.begin;
    if (option == "--symbols") {
      const Symbol* previous = nullptr;
      for_each_place(batch, span, [&](Location place) {
        ++lookups_;
        const Symbol* symbol = batch.symbol_at(place);
        if (symbol != nullptr && std::exchange(previous, symbol) != symbol) note(option, symbol->name);
      });
    }
    if (option == "--dso" && new_batch) {
      for (const MappingPtr& mapping : batch.mappings) note(option, file_name_of(mapping->binary->path()));
    }
    const bool of_threads =
        option != "--symbols" && option != "--dso" && option != "--time" && !option.empty();
    if (!of_threads) return;
    // A batch's origins also hold threads that only forked or switched.
    std::set<OriginIndex> sampled;
    const auto add_origins = [&](const auto& items) {
      std::optional<OriginIndex> previous;
      for (const auto& item : span.of(items)) {
        if (std::exchange(previous, item.origin) != item.origin) sampled.insert(item.origin);
      }
    };
    if (span.kind == ItemKind::run) add_origins(batch.runs);
    if (span.kind == ItemKind::spe) add_origins(batch.spe);
    if (span.kind == ItemKind::sample) add_origins(batch.samples);
    for (const OriginIndex index : sampled) {
      const Origin& origin = batch[index];
      if (option == "--pid") note(option, std::to_string(raw(origin.pid)));
      if (option == "--tid") note(option, std::to_string(raw(origin.tid)));
      if (option == "--cpu") note(option, std::to_string(raw(origin.cpu)));
      if (option == "--comm") note(option, origin.comm);
      if (option == "--cgroup") note(option, origin.cgroup.path());
      if (option == "--container") note(option, origin.cgroup.container());
    }
  }

  std::vector<Criterion> criteria_;
  std::vector<bool> matched_;
  std::map<std::string, Names> names_;
  Time first_ = kEndOfTime;
  Time last_ = kNoTime;
  // A copy makes its own.
  std::vector<std::unique_ptr<Sink>> probes_;
  std::uint64_t batch_ = 0;
  std::uint64_t lookups_ = 0;
};

std::string what_there_is(const Criterion& criterion, const Names& names) {
  if (names.empty()) return "; the recording has no such names";
  const bool numbers =
      criterion.option == "--pid" || criterion.option == "--tid" || criterion.option == "--cpu";
  if (const std::string hint = numbers ? "" : did_you_mean(criterion.typed.front(), names); !hint.empty())
    return hint;
  std::vector<std::string> some(names.begin(), names.end());
  if (numbers) std::ranges::stable_sort(some, {}, &std::string::size);
  return "; the recording has " + some_of(std::move(some), kMostListed);
}

std::string mismatch(const Criterion& criterion, const Names& names) {
  return fmt::format("{} {} matches no sample{}", criterion.option, listed(criterion.typed),
                     what_there_is(criterion, names));
}

class FilterCheck final : public Watcher<Matches> {
 public:
  FilterCheck(const Filter& filter, const Options& options, const bool& summaries_answer)
      : Watcher(Matches(criteria_of(filter))),
        time_(options.time),
        inputs_(options.inputs),
        summaries_answer_(&summaries_answer) {}

  void finish(const Status& status) override {
    if (found.any() || *summaries_answer_) return;
    if (status.counters.samples == 0) return explain_stored_time();
    bool explained = false;
    for (const Criterion& criterion : found.criteria()) {
      if (found.matched(criterion) || criterion.option.empty()) continue;
      explained = true;
      if (criterion.option == "--time") {
        warn_of_time(found.time());
      } else {
        warn(mismatch(criterion, found.names(criterion.option)));
      }
    }
    if (!explained) warn(kNoSampleMatchesAll);
  }

 private:
  void warn_of_time(const TimeCovered& time) {
    const std::string range = time.text();
    warn(fmt::format(
        "--time {} matches no sample{}", time_,
        range.empty() ? "; `tracepipe info` shows what time there is" : "; the recording covers " + range));
  }

  // The reader of a stored input has skipped all that lies outside --time.
  void explain_stored_time() {
    if (time_.empty()) return;
    StoredExtent extent;
    for (const std::string& input : inputs_) {
      extent.add(input);
      if (!HistoryInput::is_at(input)) continue;
      for (const HistoryInput history(input, ""); const HistoryInput::Step& step : history.steps()) {
        const StepTimes& times = step.times;
        if (times.captured() != Time{}) extent.add(times.captured_from, times.captured_to, times.wall_offset);
      }
    }
    if (extent.last == kNoTime) return warn_of_time({});
    TimeCovered time{extent.first, extent.last, extent.wall};
    if (extent.wall) time.anchor = ClockAnchor{.time = extent.first, .wall = extent.wall->first};
    warn_of_time(time);
  }

  std::string time_;
  std::vector<std::string> inputs_;
  const bool* summaries_answer_;
};

}  // namespace

std::vector<std::string> why_no_summary_matches(const Profile& all, const Filter& filter) {
  std::vector<std::string> reasons;
  for (const Criterion& criterion : criteria_of(filter)) {
    Names names;
    const auto matches = [&, &one = criterion.filter](const Row& row) {
      const Context& context = all[row.key.context];
      const ModuleId module = all[row.key.site].module;
      const std::string_view path = module == kNoModule ? std::string_view() : all[module].path;
      const std::string_view function = all.function_name(row.key.site);
      if (!one.comms.empty()) names.emplace(context.comm);
      if (!one.dsos.empty()) names.emplace(file_name_of(path));
      if (!one.symbols.empty()) names.emplace(function);
      if (!one.cgroups.empty()) names.emplace(context.cgroup);
      if (!one.containers.empty()) names.emplace(context.container);
      return one.keeps_comm(context.comm) && one.keeps_binary(path) && one.keeps_symbol(function) &&
             one.keeps_cgroup(context.cgroup, context.container);
    };
    if (criterion.option.empty() || std::ranges::any_of(all.rows, matches)) continue;
    names.erase("");
    reasons.push_back(mismatch(criterion, names));
  }
  if (reasons.empty()) reasons.emplace_back(kNoSampleMatchesAll);
  return reasons;
}

std::unique_ptr<Sink> check_filter(const Filter& filter, const Options& options,
                                   const bool& summaries_answer) {
  if (filter.keeps_all() && options.time.empty()) return nullptr;
  return std::make_unique<FilterCheck>(filter, options, summaries_answer);
}

}  // namespace tracepipe
