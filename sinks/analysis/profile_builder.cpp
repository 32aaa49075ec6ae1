#include "sinks/analysis/profile_builder.hpp"

#include <algorithm>
#include <utility>

namespace tracepipe {
namespace {

// The position of `key` in `table`, to which make() is appended if the key is new.
template <class Map, class Item, class Make>
std::uint32_t position_of(Map& index, const typename Map::key_type& key, std::vector<Item>& table,
                          Make make) {
  const auto [entry, added] = index.try_emplace(key, static_cast<std::uint32_t>(table.size()));
  if (added) table.push_back(make());
  return entry->second;
}

std::array<std::uint64_t, 4> words_of(const Site& site) {
  return {word_of(site.module, site.function), site.offset, word_of(site.file, site.line), site.instructions};
}

std::array<std::uint64_t, 3> words_of(const RowKey& key) {
  return {word_of(key.event, key.context), word_of(key.callers, key.site), key.data};
}

// A thread's samples come together, so its rows for a few sites in turn share a cache line of the index.
std::size_t hash_of(RowKey key) {
  constexpr std::uint32_t kTogether = 8;
  const std::uint32_t among = raw(key.site) % kTogether;
  key.site = SiteId{raw(key.site) - among};
  return WordHash{}(words_of(key)) ^ among;
}

}  // namespace

Address data_key(DataKey key, Address address) {
  if (key == DataKey::none) return 0;
  if (address == RowKey::kOtherData || key == DataKey::name) return address;
  return address & ~((key == DataKey::page ? kPageBytes : kCacheLineBytes) - 1);
}

bool is_private_data(DataKey key, Address address) {
  return (key == DataKey::cache_line || key == DataKey::page) && address >> 63U == 0;
}

Context coarsened(Context context, const Grouping& grouping, bool keep_pid) {
  if (!grouping.comm) context.comm.clear();
  if (!grouping.host) context.host.clear();
  if (!grouping.cgroup) context.cgroup.clear();
  if (!grouping.container) context.container.clear();
  if (!grouping.labels) context.labels.clear();
  if (!grouping.pid && !keep_pid) context.pid = kNoPid;
  if (!grouping.tid) context.tid = kNoTid;
  if (!grouping.cpu) context.cpu = kNoCpu;
  context.time =
      grouping.time_quantum == Time{} ? kNoTime : context.time - (context.time % grouping.time_quantum);
  return context;
}

ProfileBuilder::ProfileBuilder(const Grouping& grouping) : profile_{.grouping = grouping} {}

EventId ProfileBuilder::event(Event::Kind kind, std::string_view name) {
  const std::string key = static_cast<char>(kind) + std::string(name);
  return EventId{
      position_of(index_.events, key, profile_.events, [&] { return Event{kind, std::string(name)}; })};
}

ContextId ProfileBuilder::context(const Context& context) {
  std::string names = context.comm;
  for (const std::string* name : {&context.host, &context.cgroup, &context.container})
    (names += '\0') += *name;
  for (const std::string& value : context.labels) (names += '\0') += value;
  const std::uint32_t owner =
      index_.owners.try_emplace(names, static_cast<std::uint32_t>(index_.owners.size())).first->second;
  return ContextId{position_of(
      index_.contexts, {word_of(context.pid, context.tid), word_of(context.cpu, owner), context.time.count()},
      profile_.contexts, [&] { return context; })};
}

ModuleId ProfileBuilder::module(const Module& module) {
  const std::string key = module.build_id.empty() ? "path " + module.path : module.build_id;
  const std::uint32_t position = position_of(index_.modules, key, profile_.modules, [&] { return module; });
  BinaryPtr& binary = profile_.modules[position].binary;
  if (!grouping().listings) {
    binary.reset();
  } else if (!binary || (module.binary && !binary->contents() && module.binary->contents())) {
    binary = module.binary;
  }
  return ModuleId{position};
}

FunctionId ProfileBuilder::function(ModuleId module, FileOffset start, std::string_view name) {
  // Without build ids, one module can stand for two files with other names at the same place.
  return FunctionId{position_of(index_.functions, {raw(module), start, std::hash<std::string_view>{}(name)},
                                profile_.functions,
                                [&] { return Function{module, start, std::string(name)}; })};
}

SourceFileId ProfileBuilder::source_file(std::string_view path) {
  return SourceFileId{position_of(index_.source_files, std::string(path), profile_.source_files,
                                  [&] { return std::string(path); })};
}

SiteId ProfileBuilder::site(Site site) {
  const Grouping& by = grouping();
  if (by.code < CodeKey::block) site.offset = 0;
  if (by.code < CodeKey::block || !by.listings) site.instructions = 0;
  if (by.code < CodeKey::function) site.function = kNoFunction;
  if (by.code < CodeKey::module) site.module = kNoModule;
  if (!by.lines) {
    site.file = kNoSourceFile;
    site.line = 0;
  }
  return exact_site(site);
}

SiteId ProfileBuilder::exact_site(const Site& site) {
  const auto words = words_of(site);
  std::vector<Site>& sites = profile_.sites;
  const std::uint32_t position =
      index_.sites.find_or_add(WordHash{}(words), sites.size(),
                               [&](std::uint32_t at) { return SameWords{}(words_of(sites[at]), words); });
  if (position == sites.size()) sites.push_back(site);
  return SiteId{position};
}

StackId ProfileBuilder::stack(SiteId site, StackId callers) {
  return StackId{position_of(index_.stacks, {word_of(site, callers)}, profile_.stacks,
                             [&] { return Stack{site, callers}; })};
}

std::uint16_t ProfileBuilder::data_source(std::string_view name) {
  // Damaged records can hold any number of codes, and real CPUs have a few dozen.
  constexpr std::size_t kMostSources = 256;
  std::string key(name);
  if (profile_.data_sources.size() >= kMostSources && !index_.data_sources.contains(key)) key = "other";
  return static_cast<std::uint16_t>(
      position_of(index_.data_sources, key, profile_.data_sources, [&] { return key; }));
}

Address ProfileBuilder::data_name(const std::string& name) {
  return position_of(index_.data_names, name, profile_.data_names, [&] { return name; });
}

std::uint32_t ProfileBuilder::row_position(const RowKey& key) {
  const auto words = words_of(key);
  const std::size_t old = profile_.rows.size();
  const std::uint32_t position = index_.rows.find_or_add(hash_of(key), rows(), [&](std::uint32_t at) {
    return SameWords{}(words_of(at < old ? profile_.rows[at].key : new_rows_[at - old]), words);
  });
  if (position == rows()) new_rows_.push_back(key);
  return position;
}

void ProfileBuilder::add_new_rows() {
  if (rows() > profile_.rows.capacity())
    profile_.rows.reserve(std::max(rows(), 2 * profile_.rows.capacity()));
  for (const RowKey& key : new_rows_) profile_.rows.emplace_back().key = key;
  new_rows_.clear();
}

void ProfileBuilder::add_edge(const Edge& edge) {
  const std::size_t known = profile_.edges.size();
  const std::uint32_t position = position_of(
      index_.edges, {word_of(edge.event, edge.context), word_of(edge.from, edge.to), edge.system_call},
      profile_.edges, [&] { return edge; });
  if (position != known) profile_.edges[position].add_counts(edge);
}

void ProfileBuilder::note_gaps(GapCause cause, std::uint64_t count) {
  // A later release can have written a cause that this one does not know.
  profile_.gaps[raw(raw(cause) < kGapCauses ? cause : GapCause::damaged_frame)] += count;
}

void ProfileBuilder::fold_rare_data() {
  add_new_rows();
  std::vector<Row> rows = std::exchange(profile_.rows, {});
  index_.rows = {};
  const auto rare = rows.begin() + (std::ssize(rows) / 2);
  std::nth_element(rows.begin(), rare, rows.end(), [](const Row& left, const Row& right) {
    return left.measures[Measure::samples] > right.measures[Measure::samples];
  });
  for (auto kept = rows.begin(); kept != rare; ++kept) row(kept->key) = std::move(kept->measures);
  for (auto folded = rare; folded != rows.end(); ++folded) {
    folded->key.data = RowKey::kOtherData;
    folded->key.context = context(coarsened(profile_[folded->key.context], grouping(), false));
    row(folded->key) += folded->measures;
  }
}

Profile ProfileBuilder::take() {
  add_new_rows();
  index_ = {};
  return std::exchange(profile_, Profile{.grouping = grouping()});
}

}  // namespace tracepipe
