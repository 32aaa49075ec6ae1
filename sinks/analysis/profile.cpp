#include "sinks/analysis/profile.hpp"

#include <algorithm>

#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {
namespace {

constexpr std::string_view kUnknown = "[unknown]";

// Copies one profile into a builder. Table entries are translated when a row first needs them.
class Merger {
 public:
  Merger(const Profile& from, ProfileBuilder& into)
      : from_(from),
        into_(into),
        sites_(from.sites.size()),
        stacks_(from.stacks.size()),
        contexts_(from.contexts.size()) {
    for (const Event& event : from.events) events_.push_back(into.event(event.kind, event.name));
    modules_.resize(from.modules.size());
    for (const std::string& name : from.data_sources) data_sources_.push_back(into.data_source(name));
    into.note_time(from.first_time);
    into.note_time(from.last_time);
  }

  void run() {
    for (const Row& row : from_.rows) add(row);
    if (into_.grouping().edges) {
      for (const Edge& edge : from_.edges) add(edge);
    }
    for (std::size_t cause = 0; cause < kGapCauses; ++cause) {
      into_.note_gaps(static_cast<GapCause>(cause), from_.gaps[cause]);
    }
  }

  void add(const Row& row) {
    const Grouping& grouping = into_.grouping();
    Address data = data_key(grouping.data, row.key.data);
    if (grouping.data == DataKey::name && data < from_.data_names.size())
      data = into_.data_name(from_.data_names[data]);
    const bool stacks =
        grouping.stack_depth != 0 && (grouping.etm_stacks || from_[row.key.event].kind != Event::Kind::etm);
    Measures& sum = into_.row({.event = events_[raw(row.key.event)],
                               .context = context(row.key.context, is_private_data(grouping.data, data)),
                               .site = site(row.key.site),
                               .callers = stacks ? stack(row.key.callers) : kEmptyStack,
                               .data = data});
    for (std::size_t index = 0; index < kMeasures; ++index) sum.counts[index] += row.measures.counts[index];
    sum.latencies += row.measures.latencies;
    sum.writers += row.measures.writers;
    for (const SparseCounts::Entry& entry : row.measures.data_sources.entries()) {
      sum.data_sources.add(data_sources_[entry.key], entry.count);
    }
  }

 private:
  void add(const Edge& edge) {
    into_.add_edge({.event = events_[raw(edge.event)],
                    .context = context(edge.context, false),
                    .from = into_.exact_site(translated(from_[edge.from])),
                    .to = into_.exact_site(translated(from_[edge.to])),
                    .system_call = edge.system_call,
                    .count = edge.count,
                    .mispredicted = edge.mispredicted,
                    .predictions = edge.predictions,
                    .cycles = edge.cycles,
                    .timed = edge.timed});
  }

  ContextId context(ContextId id, bool with_pid) {
    std::optional<ContextId>& known = contexts_[raw(id)][with_pid ? 1 : 0];
    if (!known) known = into_.context(coarsened(from_[id], into_.grouping(), with_pid));
    return *known;
  }

  Site translated(Site site) {
    if (site.module != kNoModule) {
      std::optional<ModuleId>& known = modules_[raw(site.module)];
      if (!known) known = into_.module(from_[site.module]);
      site.module = *known;
    }
    if (site.function != kNoFunction) {
      site.function = into_.function(site.module, from_[site.function].start, from_[site.function].name);
    }
    if (site.file != kNoSourceFile) site.file = into_.source_file(from_[site.file]);
    return site;
  }

  SiteId site(SiteId id) {
    std::optional<SiteId>& known = sites_[raw(id)];
    if (!known) known = into_.site(translated(from_[id]));
    return *known;
  }

  StackId stack(StackId id) {
    std::vector<StackId> untranslated;
    for (; id != kEmptyStack && !stacks_[raw(id)]; id = from_[id].callers) untranslated.push_back(id);
    StackId result = id == kEmptyStack ? kEmptyStack : *stacks_[raw(id)];
    for (; !untranslated.empty(); untranslated.pop_back()) {
      result = into_.stack(site(from_[untranslated.back()].site), result);
      stacks_[raw(untranslated.back())] = result;
    }
    return result;
  }

  const Profile& from_;
  ProfileBuilder& into_;
  std::vector<EventId> events_;
  std::vector<std::optional<ModuleId>> modules_;
  std::vector<std::uint16_t> data_sources_;
  std::vector<std::optional<SiteId>> sites_;
  std::vector<std::optional<StackId>> stacks_;
  std::vector<std::array<std::optional<ContextId>, 2>> contexts_;
};

}  // namespace

void Edge::add_counts(const Edge& other) {
  count += other.count;
  mispredicted += other.mispredicted;
  predictions += other.predictions;
  cycles += other.cycles;
  timed += other.timed;
}

Measures Profile::total(EventId event) const {
  Measures sum;
  for (const Row& row : rows) {
    if (row.key.event == event) sum += row.measures;
  }
  return sum;
}

Measures Profile::total() const {
  Measures sum;
  for (const Row& row : rows) sum += row.measures;
  return sum;
}

std::string_view Profile::function_name(SiteId site) const {
  const FunctionId function = (*this)[site].function;
  return function == kNoFunction ? kUnknown : std::string_view((*this)[function].name);
}

std::string_view Profile::module_name(SiteId site) const {
  const ModuleId module = (*this)[site].module;
  return module == kNoModule ? kUnknown : file_name_of((*this)[module].path);
}

std::string Profile::frame_name(SiteId site) const {
  if ((*this)[site].function != kNoFunction) return std::string(function_name(site));
  const std::string module(module_name(site));
  return module.starts_with('[') ? module : '[' + module + ']';
}

std::vector<SiteId> Profile::frames_of(const Row& row) const {
  std::vector<SiteId> frames{row.key.site};
  for (StackId at = row.key.callers; at != kEmptyStack; at = (*this)[at].callers) {
    frames.push_back((*this)[at].site);
  }
  std::reverse(frames.begin(), frames.end());
  return frames;
}

std::vector<EventId> events_in_order(const Profile& profile) {
  std::vector<std::optional<std::uint64_t>> samples(profile.events.size());
  std::vector<EventId> events;
  for (const Row& row : profile.rows) {
    std::optional<std::uint64_t>& sum = samples[raw(row.key.event)];
    if (!sum) events.push_back(row.key.event);
    sum = sum.value_or(0) + row.measures[Measure::samples];
  }
  std::sort(events.begin(), events.end(), [&](EventId left, EventId right) {
    return std::tie(profile[left].kind, samples[raw(right)], profile[left].name) <
           std::tie(profile[right].kind, samples[raw(left)], profile[right].name);
  });
  return events;
}

Measure main_measure(const Event& event, const Measures& total) {
  if (event.kind == Event::Kind::etm) return Measure::instructions;
  return total[Measure::period] != 0 ? Measure::period : Measure::samples;
}

std::vector<std::string> build_marks(const Profile& profile) {
  constexpr std::size_t kShownDigits = 8;
  tsl::robin_map<std::string_view, unsigned> uses;
  for (const Module& module : profile.modules) ++uses[file_name_of(module.path)];
  std::vector<std::string> marks;
  for (const Module& module : profile.modules) {
    const std::string mark = module.build_id.empty() ? module.path : module.build_id.substr(0, kShownDigits);
    marks.push_back(uses[file_name_of(module.path)] > 1 ? " (" + mark + ")" : "");
  }
  return marks;
}

Profile merged(std::span<const Profile* const> parts, const Grouping& grouping) {
  ProfileBuilder builder(grouping);
  for (const Profile* part : parts) Merger(*part, builder).run();
  return builder.take();
}

Profile excerpt(const Profile& profile, std::span<const Row* const> rows, const Grouping& grouping) {
  ProfileBuilder builder(grouping);
  Merger merger(profile, builder);
  for (const Row* row : rows) merger.add(*row);
  return builder.take();
}

Profile regrouped(const Profile& profile, const Grouping& grouping) {
  const std::array parts{&profile};
  return merged(parts, grouping);
}

}  // namespace tracepipe
