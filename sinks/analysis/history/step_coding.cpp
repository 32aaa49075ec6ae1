#include "sinks/analysis/history/step_coding.hpp"

#include "base/names.hpp"

namespace tracepipe {
namespace {

using history::Counts;
using history::Id;
using history::Names;

// Files store the measures in this order, so new ones go at the end.
constexpr auto kStoredMeasures = [] {
  using enum Measure;
  return std::to_array({samples, period, instructions, calls, branches, mispredicted, predictions, cycles,
                        loads, stores, l1d_accesses, l1d_misses, llc_accesses, llc_misses, tlb_accesses,
                        tlb_misses, remote_accesses, latency});
}();
static_assert(kStoredMeasures.size() == kMeasures);

// Gives the entries of a profile their numbers in a segment, as rows need them.
class Numbering {
 public:
  Numbering(const Profile& profile, history::SegmentWriter& segment)
      : profile_(profile),
        segment_(segment),
        functions_(profile.sites.size()),
        frames_(profile.stacks.size()) {}

  Id key_of(const RowKey& key) {
    const auto [owner, added] = owners_.try_emplace(word_of(key.event, key.context));
    if (added) {
      const Event& event = profile_[key.event];
      const Context& context = profile_[key.context];
      owner.value() = segment_.owner({raw(event.kind), segment_.text(event.name), segment_.text(context.comm),
                                      segment_.text(context.cgroup), segment_.text(context.container)});
    }
    const Id caller = frame_of(key.callers);
    return segment_.key(
        {owner->second, segment_.frame({function_of(key.site), caller}), profile_[key.site].offset});
  }

 private:
  Id file_of(ModuleId id) {
    if (id == kNoModule) return 0;
    const auto [file, added] = files_.try_emplace(id);
    const Module& module = profile_[id];
    if (added)
      file.value() = segment_.file(
          {segment_.text(module.path), segment_.text(module.build_id), module.kernel, module.segments});
    return file->second;
  }

  Id function_of(SiteId id) {
    Id& known = functions_[raw(id)];
    if (known != 0) return known;
    const Site& site = profile_[id];
    Names::Function function{.file = file_of(site.module)};
    if (site.function != kNoFunction) {
      function.name = segment_.text(profile_[site.function].name);
      function.start = profile_[site.function].start;
    }
    return known = segment_.function(function);
  }

  Id frame_of(StackId id) {
    if (id == kEmptyStack) return 0;
    if (frames_[raw(id)] == 0) {
      const Id caller = frame_of(profile_[id].callers);
      frames_[raw(id)] = segment_.frame({function_of(profile_[id].site), caller});
    }
    return frames_[raw(id)];
  }

  const Profile& profile_;
  history::SegmentWriter& segment_;
  IdMap<std::uint64_t, Id> owners_;
  IdMap<ModuleId, Id> files_;
  std::vector<Id> functions_;  // By site.
  std::vector<Id> frames_;     // By stack.
};

}  // namespace

std::optional<std::string> spell(const StepSummary& step, history::SegmentWriter& segment) {
  const Profile& profile = step.profile;
  Numbering numbering(profile, segment);
  std::vector<std::pair<Id, const Measures*>> rows;
  rows.reserve(profile.rows.size());
  for (const Row& row : profile.rows) rows.emplace_back(numbering.key_of(row.key), &row.measures);
  std::ranges::sort(rows);

  Counts counts{.lost_records = step.lost_records,
                .lost_samples = step.lost_samples,
                .latency_bits = step.latency_bits};
  counts.measures.resize(kStoredMeasures.size());
  for (std::uint32_t row = 0; row < rows.size(); ++row) {
    const auto& [key, measures] = rows[row];
    counts.keys.push_back(key);
    for (std::size_t column = 0; column < kStoredMeasures.size(); ++column) {
      const std::uint64_t value = (*measures)[kStoredMeasures[column]];
      if (value == 0) continue;
      counts.measures[column].resize(rows.size());
      counts.measures[column][row] = value;
    }
    for (const SparseCounts::Entry& entry : measures->latencies.entries())
      counts.latencies.push_back({row, static_cast<std::uint32_t>(entry.key), entry.count});
    for (const SparseCounts::Entry& entry : measures->data_sources.entries())
      counts.sources.push_back({row, segment.text(profile.data_sources[entry.key]), entry.count});
  }
  std::ranges::sort(counts.sources, {},
                    [](const Counts::Share& share) { return word_of(share.row, share.what); });
  while (!counts.measures.empty() && counts.measures.back().empty()) counts.measures.pop_back();
  for (std::uint32_t cause = 0; cause < kGapCauses; ++cause) {
    if (profile.gaps[cause] != 0) counts.gaps.push_back({0, cause, profile.gaps[cause]});
  }
  return segment.step(step.times, counts);
}

void StepSum::add(const Counts& counts) {
  places_.resize(names_->keys.size());
  rows_.clear();
  for (const Id key : counts.keys) {
    if (places_[key] == 0) {
      keys_.push_back(key);
      sums_.emplace_back();
      places_[key] = static_cast<std::uint32_t>(keys_.size());
    }
    rows_.push_back(places_[key] - 1);
  }
  for (std::size_t column = 0; column < std::min(counts.measures.size(), kStoredMeasures.size()); ++column) {
    const std::vector<std::uint64_t>& values = counts.measures[column];
    for (std::size_t row = 0; row < values.size(); ++row)
      sums_[rows_[row]][kStoredMeasures[column]] += values[row];
  }
  for (const Counts::Share& share : counts.latencies)
    sums_[rows_[share.row]].latencies.add(latency_bucket(static_cast<std::uint16_t>(share.what)),
                                          share.count);
  for (const Counts::Share& share : counts.sources) {
    constexpr std::size_t kMostSources = 1024;
    auto source = std::ranges::find(sources_, share.what);
    if (source == sources_.end())
      source = sources_.size() < kMostSources ? sources_.insert(source, share.what) : source - 1;
    sums_[rows_[share.row]].data_sources.add(static_cast<std::uint16_t>(source - sources_.begin()),
                                             share.count);
  }
  // A later release can have written a cause that this one does not know.
  for (const Counts::Share& gap : counts.gaps)
    gaps_[gap.what < kGapCauses ? gap.what : raw(GapCause::damaged_frame)] += gap.count;
  lost_records_ += counts.lost_records;
  lost_samples_ += counts.lost_samples;
  if (!counts.latencies.empty()) latency_bits_ = std::min(latency_bits_, counts.latency_bits);
}

bool StepSum::keeps(const Names::Key& key) const {
  const std::vector<std::string>& texts = names_->texts;
  const Names::Owner& owner = names_->owners[key.owner];
  const Names::Function& function = names_->functions[names_->frames[key.frame].function];
  return filter_.keeps_symbol(texts[function.name]) && filter_.keeps_comm(texts[owner.comm]) &&
         filter_.keeps_cgroup(texts[owner.cgroup], texts[owner.container]) &&
         filter_.keeps_binary(texts[names_->files[function.file].path]);
}

// A row of rare code has lost its function, and perhaps its binary, thread name and cgroup too.
bool StepSum::may_hide_matches(const Names::Key& key) const {
  const std::vector<std::string>& texts = names_->texts;
  const Names::Owner& owner = names_->owners[key.owner];
  const Names::Function& function = names_->functions[names_->frames[key.frame].function];
  return texts[function.name] == kRareCode &&
         (function.file == 0 || filter_.keeps_binary(texts[names_->files[function.file].path])) &&
         (texts[owner.comm] == kRareCode || filter_.keeps_comm(texts[owner.comm])) &&
         (texts[owner.cgroup] == kRareCode ||
          filter_.keeps_cgroup(texts[owner.cgroup], texts[owner.container]));
}

Site StepSum::site_of(Id id, ProfileBuilder& into) {
  if (sites_[id]) return *sites_[id];
  const std::vector<std::string>& texts = names_->texts;
  const Names::Function& function = names_->functions[id];
  Site site;
  if (function.file != 0) {
    const Names::File& file = names_->files[function.file];
    site.module = into.module({texts[file.path], texts[file.build_id], file.kernel, file.segments});
  }
  if (function.name != 0) site.function = into.function(site.module, function.start, texts[function.name]);
  return *(sites_[id] = site);
}

StackId StepSum::stack_of(Id id, ProfileBuilder& into) {
  if (id == 0) return kEmptyStack;
  if (!stacks_[id]) {
    const Names::Frame& frame = names_->frames[id];
    const StackId callers = stack_of(frame.caller, into);
    stacks_[id] = into.stack(into.site(site_of(frame.function, into)), callers);
  }
  return *stacks_[id];
}

std::uint64_t StepSum::move_to(ProfileBuilder& into, Time time) {
  const Grouping& grouping = into.grouping();
  const std::vector<std::string>& texts = names_->texts;
  sites_.resize(names_->functions.size());
  stacks_.resize(names_->frames.size());
  IdMap<Id, RowKey> owners;
  std::uint64_t samples = 0;
  for (std::size_t place = 0; place < keys_.size(); ++place) {
    places_[keys_[place]] = 0;
    const Names::Key& key = names_->keys[keys_[place]];
    if (!keeps(key)) {
      if (may_hide_matches(key)) doubtful_samples_ += sums_[place][Measure::samples];
      continue;
    }
    const Names::Owner& owner = names_->owners[key.owner];
    const auto kind = static_cast<Event::Kind>(owner.event_kind);
    const auto [known, added] = owners.try_emplace(key.owner);
    if (added) {
      const Context context{.comm = texts[owner.comm],
                            .time = time,
                            .host = host_,
                            .cgroup = texts[owner.cgroup],
                            .container = texts[owner.container]};
      known.value() = {into.event(kind, texts[owner.event]),
                       into.context(coarsened(context, grouping, false))};
    }
    RowKey row = known->second;
    const Names::Frame& frame = names_->frames[key.frame];
    Site site = grouping.code == CodeKey::none ? Site{} : site_of(frame.function, into);
    site.offset = key.offset;
    row.site = into.site(site);
    if (grouping.stack_depth != 0 && (grouping.etm_stacks || kind != Event::Kind::etm))
      row.callers = stack_of(frame.caller, into);

    Measures& sum = sums_[place];
    for (const SparseCounts numbered = std::exchange(sum.data_sources, {});
         const SparseCounts::Entry& entry : numbered.entries())
      sum.data_sources.add(into.data_source(texts[sources_[entry.key]]), entry.count);
    into.row(row) += sum;
    samples += sum[Measure::samples];
  }
  keys_.clear();
  sums_.clear();
  for (std::size_t cause = 0; cause < kGapCauses; ++cause)
    into.note_gaps(static_cast<GapCause>(cause), std::exchange(gaps_[cause], 0));
  return samples;
}

}  // namespace tracepipe
