#include "sinks/export/clickhouse/step_rows.hpp"

namespace tracepipe::clickhouse {
namespace {

std::uint64_t enter(NameRows::ById& table, const RowWriter& values) {
  const std::uint64_t id = id_of(values);
  if (const auto [entry, added] = table.try_emplace(id); added) entry.value().add(id).append(values);
  return id;
}

void add_measures(const Profile& profile, const Measures& measures, RowWriter& out) {
  for (const std::uint64_t count : measures.counts) out.add(count);
  std::vector<std::uint16_t> buckets;
  std::vector<std::uint64_t> counts;
  for (const SparseCounts::Entry& entry : measures.latencies.entries()) {
    buckets.push_back(static_cast<std::uint16_t>(entry.key));
    counts.push_back(entry.count);
  }
  out.add(buckets, counts);
  std::vector<std::string_view> sources;
  counts.clear();
  for (const SparseCounts::Entry& entry : measures.data_sources.entries()) {
    sources.emplace_back(profile.data_sources[entry.key]);
    counts.push_back(entry.count);
  }
  out.add(sources, counts);
}

}  // namespace

std::string events_of(const PlacedStep& step) {
  std::string names;
  for (const auto& [event, samples] : step.samples) names += (names.empty() ? "" : ",") + event;
  return names;
}

StepRows::StepRows(const PlacedStep& step, const history::Opening& opening, const Source& source,
                   std::uint32_t version)
    : step_(step),
      profile_(step.summary.profile),
      opening_(opening),
      binary_ids_(profile_.modules.size()),
      function_ids_(profile_.sites.size()),
      stack_ids_(profile_.stacks.size()) {
  const auto [start, end] = step.stretch;
  const Time length = std::clamp(opening.step, Time{1}, kLongestStep);
  common_.add(in_whole_seconds(start - (start % length)), start, end, length, version).append(source.columns);
}

void StepRows::add_step(RowWriter& steps) const {
  std::uint64_t samples = 0;
  for (const auto& [event, count] : step_.samples) samples += count;
  std::vector<std::string_view> causes;
  std::vector<std::uint64_t> gaps;
  for (std::size_t cause = 0; cause < kGapCauses; ++cause) {
    if (profile_.gaps[cause] == 0) continue;
    causes.push_back(name_of(static_cast<GapCause>(cause)));
    gaps.push_back(profile_.gaps[cause]);
  }
  const StepSummary& summary = step_.summary;
  steps.append(common_).add(events_of(step_), std::uint8_t{step_.late}, opening_.itrace, opening_.filter,
                            samples, summary.lost_records, summary.lost_samples, causes, gaps,
                            summary.latency_bits);
}

void StepRows::add_counts(const std::string& event, RowWriter& counts, NameRows& names) {
  std::vector<const Row*> rows;
  for (const Row& row : profile_.rows) {
    if (profile_[row.key.event].name == event) rows.push_back(&row);
  }
  // Equal names compress best side by side.
  std::ranges::sort(rows, {}, [this](const Row* row) {
    const Site& site = profile_[row->key.site];
    return std::tuple(row->key.context, site.module, site.function);
  });
  const Module no_module;
  for (const Row* row : rows) {
    const Context& context = profile_[row->key.context];
    const Site& site = profile_[row->key.site];
    const Module& module = site.module == kNoModule ? no_module : profile_[site.module];
    const Function& function = function_at(row->key.site);
    RowWriter key;
    key.add(event, kEventKinds[raw(profile_[row->key.event].kind)], context.comm, context.cgroup,
            context.container, binary_id(site.module, names), module.path, module.build_id, function.name,
            function.start, site.offset, stack_id(row->key.callers, names));
    counts.append(common_).append(key).add(id_of(key));
    add_measures(profile_, row->measures, counts);
  }
}

const Function& StepRows::function_at(SiteId site) const {
  static const Function unknown;
  const FunctionId function = profile_[site].function;
  return function == kNoFunction ? unknown : profile_[function];
}

std::uint64_t StepRows::binary_id(ModuleId id, NameRows& names) {
  if (id == kNoModule) return 0;
  std::uint64_t& known = binary_ids_[raw(id)];
  if (known != 0) return known;
  const Module& module = profile_[id];
  std::vector<std::uint64_t> offsets, addresses, sizes;
  std::vector<std::uint8_t> executable;
  for (const LoadSegment& segment : module.segments) {
    offsets.push_back(segment.offset);
    addresses.push_back(segment.address);
    sizes.push_back(segment.size);
    executable.push_back(segment.executable);
  }
  return known =
             enter(names.binaries, RowWriter().add(module.path, module.build_id, std::uint8_t{module.kernel},
                                                   offsets, addresses, sizes, executable));
}

std::uint64_t StepRows::function_id(SiteId site, NameRows& names) {
  std::uint64_t& known = function_ids_[raw(site)];
  if (known != 0) return known;
  const Function& function = function_at(site);
  return known = enter(names.functions, RowWriter().add(binary_id(profile_[site].module, names),
                                                        function.name, function.start));
}

std::uint64_t StepRows::stack_id(StackId stack, NameRows& names) {
  if (stack == kEmptyStack) return 0;
  std::uint64_t& known = stack_ids_[raw(stack)];
  if (known != 0) return known;
  std::vector<std::uint64_t> functions;
  for (StackId at = stack; at != kEmptyStack; at = profile_[at].callers)
    functions.push_back(function_id(profile_[at].site, names));
  return known = enter(names.stacks, RowWriter().add(functions));
}

}  // namespace tracepipe::clickhouse
