#include "sinks/analysis/spe_counter.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "decode/spe/spe_names.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kLeastKnownSites = 16384;
constexpr std::size_t kMostKnownSites = 65536;
constexpr unsigned kShapeBits = 10;
constexpr SiteId kUnknownSite{~std::uint32_t{0}};

constexpr auto kCounted = SpeCounts::kMeasures;
using Ones = std::array<std::uint8_t, sizeof(Vector16)>;

constexpr void set(Ones& increments, Measure measure, bool value) {
  increments[static_cast<std::size_t>(std::ranges::find(kCounted, measure) - kCounted.begin())] =
      value ? 1 : 0;
}

// By the events from l1d_access to remote_access.
constexpr auto kByEvents = [] {
  std::array<Ones, 512> table{};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    const auto has = [bits](SpeEvent event) {
      return ((bits << raw(SpeEvent::l1d_access) >> raw(event)) & 1U) != 0;
    };
    const auto level = [&](Measure accesses, SpeEvent access, Measure misses, SpeEvent miss) {
      set(table[bits], accesses, has(access) || has(miss));
      set(table[bits], misses, has(miss));
    };
    set(table[bits], Measure::samples, true);
    set(table[bits], Measure::branches, has(SpeEvent::mispredicted));
    set(table[bits], Measure::mispredicted, has(SpeEvent::mispredicted));
    set(table[bits], Measure::remote_accesses, has(SpeEvent::remote_access));
    level(Measure::l1d_accesses, SpeEvent::l1d_access, Measure::l1d_misses, SpeEvent::l1d_miss);
    level(Measure::llc_accesses, SpeEvent::llc_access, Measure::llc_misses, SpeEvent::llc_miss);
    level(Measure::tlb_accesses, SpeEvent::tlb_access, Measure::tlb_misses, SpeEvent::tlb_miss);
  }
  return table;
}();

// The class, above the bit that tells a store from a load.
constexpr unsigned kind_of(SpeClass kind, unsigned operation) { return (2U * raw(kind)) + (operation & 1U); }
constexpr unsigned kLoad = kind_of(SpeClass::load_store, 0);

constexpr auto kByKind = [] {
  std::array<Ones, 8> table{};
  set(table[kLoad], Measure::loads, true);
  set(table[kind_of(SpeClass::load_store, 1)], Measure::stores, true);
  for (const unsigned operation : {0U, 1U})
    set(table[kind_of(SpeClass::branch, operation)], Measure::branches, true);
  return table;
}();

// Those that kByEvents goes by.
constexpr std::uint64_t counted_events(const SpeSample& record) {
  return (record.events >> raw(SpeEvent::l1d_access)) % kByEvents.size();
}

// In the order of the fields, which makes it one load.
constexpr std::uint64_t kind_and_source_of(const SpeSample& record) {
  return record.source | (std::uint64_t{record.fields} << 32U) |
         (std::uint64_t{raw(record.operation_class)} << 48U) | (std::uint64_t{record.operation} << 56U);
}

// Only as far as the second cache, which can wait for many more lines at once than the first.
void fetch_nearer(const void* address) { __builtin_prefetch(address, 0, 2); }

}  // namespace

SpeCounter::SpeCounter(std::span<const ProfileParts> profiles) {
  targets_.reserve(profiles.size());
  for (const ProfileParts& parts : profiles)
    targets_.push_back({.parts = parts, .cells = Cells(parts.builder)});
}

RowKey SpeCounter::Target::key_of(ContextId context, SiteId site) {
  if (!event) event = parts.builder.event(Event::Kind::spe, "spe");
  return {.event = *event, .context = context, .site = site};
}

std::uint16_t SpeCounter::source_of(std::uint32_t midr, std::uint32_t code) {
  KnownSource& known = sources_[(midr + code) % sources_.size()];
  if (known.model_and_code == word_of(midr, code)) return known.source;
  std::string name(spe_source_name(midr, code));
  if (name.empty()) name = fmt::format("{:#x}", code);
  // The builders hear of the same sources in the same order, and so number them alike.
  for (const Target& target : targets_) known = {word_of(midr, code), target.parts.builder.data_source(name)};
  return known.source;
}

[[gnu::noinline]] SpeCounter::Increments SpeCounter::increments_of(const SpeSample& record,
                                                                   std::uint32_t midr) {
  const unsigned kind = kind_of(record.operation_class, record.operation) % kByKind.size();
  Increments increments{.counted =
                            load16(kByEvents[counted_events(record)].data()) | load16(kByKind[kind].data())};
  if (kind != kLoad || !record.has(SpeField::source)) return increments;
  increments.source = source_of(midr, record.source);
  if (*increments.source < SpeCounts::kSources) increments.counted[kCounted.size() + *increments.source] = 1;
  return increments;
}

[[gnu::noinline]] void SpeCounter::learn_site(KnownSite& known, const Batch& batch, const SpeSample& record) {
  ++site_misses_;
  const Location location{record.pc(), record.pc_mapping};
  known.site = targets_.back().parts.sites.site_anew(batch, location);
  if (targets_.size() == 1) return;
  if (raw(known.site) >= coarse_sites_.size())
    coarse_sites_.resize(std::size_t{raw(known.site)} + 1024, kUnknownSite);
  SiteId& coarse = coarse_sites_[raw(known.site)];
  if (coarse == kUnknownSite) coarse = targets_.front().parts.sites.site_anew(batch, location);
}

// Records of one thread on one CPU, within one quantum of time and none older than the first.
struct SpeCounter::Stretch {
  // Their sites are found first. Meanwhile their cells come into the cache.
  static constexpr std::size_t kMostRecords = 96;

  OriginIndex origin{};
  std::uint32_t midr = 0;
  Time first{};
  Time length{};
  Time latest{};  // After the first.
  std::array<ContextId, 2> contexts{};
  std::array<std::array<SiteId, kMostRecords>, 2> sites;  // By profile.
};

[[gnu::noinline]] void SpeCounter::learn_shape(KnownShape& shape, const SpeSample& record,
                                               const Stretch& stretch, std::size_t at) {
  const Increments found = increments_of(record, stretch.midr);
  shape = {kind_and_source_of(record), word_of(stretch.midr, 0) | counted_events(record), found.counted};
  if (found.source.value_or(0) < SpeCounts::kSources) return;
  // A source that has no place in a cell brings each of its records this way.
  shape.model_and_events = KnownShape{}.model_and_events;
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    Target& target = targets_[index];
    const RowKey key = target.key_of(stretch.contexts[index], stretch.sites[index][at]);
    target.cells.rows().add_source(target.parts.builder.row_position(key), *found.source);
  }
}

// Returns for how many records it has found them.
std::size_t SpeCounter::find_sites(const Batch& batch, std::span<const SpeSample> records, Stretch& stretch) {
  const Cells::View cells = targets_.back().cells.view(stretch.contexts[targets_.size() - 1]);
  KnownSite* const known_sites = known_sites_.data();
  const std::size_t mask = known_sites_.size() - 1;
  const OriginIndex origin = stretch.origin;
  const Time first = stretch.first;
  const Time length = stretch.length;
  Time latest = stretch.latest;
  MappingIndex mapping = kNoMapping;
  std::uint64_t bias = 0;
  std::uint32_t binary = 0;
  std::uint64_t first_slot = 0;
  const auto slot_of = [&](const SpeSample& record) -> KnownSite& {
    return known_sites[(((record.pc() + bias) / 4) + first_slot) & mask];
  };
  SiteId* const sites = stretch.sites[targets_.size() - 1].data();
  std::size_t found = 0;
  for (const std::size_t most = std::min(records.size(), Stretch::kMostRecords); found < most; ++found) {
    // Most records have the mapping of the last.
    constexpr std::size_t kAhead = 48;
    if (found + kAhead < records.size()) fetch_nearer(&slot_of(records[found + kAhead]));
    const SpeSample& record = records[found];
    if (record.origin != origin || record.time - first >= length) break;
    latest = std::max(latest, record.time - first);
    if (record.pc_mapping != mapping) [[unlikely]] {
      const Mapping* in = batch[mapping = record.pc_mapping];
      bias = in != nullptr ? in->offset_of(0) : 0;
      binary = in != nullptr ? static_cast<std::uint32_t>(in->binary->serial()) : 0;
      first_slot = binary * kGoldenRatio >> 40U;
    }
    const std::uint64_t place = record.pc() + bias;
    KnownSite& known = slot_of(record);
    if (known.place != place || known.binary != binary) [[unlikely]] {
      known = {place, binary};
      learn_site(known, batch, record);
    }
    __builtin_prefetch(&cells[known.site], 1);
    sites[found] = known.site;
  }
  stretch.latest = latest;
  if (targets_.size() == 1) return found;
  const Cells::View coarse_cells = targets_.front().cells.view(stretch.contexts.front());
  for (std::size_t index = 0; index < found; ++index) {
    stretch.sites.front()[index] = coarse_sites_[raw(sites[index])];
    __builtin_prefetch(&coarse_cells[stretch.sites.front()[index]], 1);
  }
  return found;
}

template <std::size_t Profiles>
void SpeCounter::add(std::span<const SpeSample> records, const Stretch& stretch) {
  std::array<Cells::View, Profiles> views{};
  for (std::size_t index = 0; index < Profiles; ++index)
    views[index] = targets_[index].cells.view(stretch.contexts[index]);
  KnownShape* const known_shapes = known_shapes_.data();
  const std::uint64_t model = word_of(stretch.midr, 0);
  for (std::size_t at = 0; at < records.size(); ++at) {
    const SpeSample& record = records[at];
    const std::uint64_t kind_and_source = kind_and_source_of(record);
    const std::uint64_t model_and_events = model | counted_events(record);
    KnownShape& shape =
        known_shapes[(kind_and_source + (model_and_events << 8U)) * kGoldenRatio >> (64 - kShapeBits)];
    if (shape.kind_and_source != kind_and_source || shape.model_and_events != model_and_events) [[unlikely]] {
      learn_shape(shape, record, stretch, at);
    }
    const Vector16 increments = shape.increments;
    const std::uint16_t latency = record.total_latency;
    const unsigned timed = record.has(SpeField::total_latency) ? 1 : 0;
#pragma GCC unroll 2
    for (std::size_t index = 0; index < Profiles; ++index) {
      const SiteId site = stretch.sites[index][at];
      Cells::Cell* cell = &views[index][site];
      if (!views[index].holds(*cell, site)) [[unlikely]] {
        targets_[index].cells.claim(targets_[index].key_of(stretch.contexts[index], site));
        views[index] = targets_[index].cells.view(stretch.contexts[index]);
        cell = &views[index][site];
      }
      SpeCounts& counts = cell->counts;
      const Vector16 sum = counts.counted += increments;
      if (latency < SpeCounts::kLatencies) [[likely]] {
        counts.latencies[latency] = static_cast<std::uint8_t>(counts.latencies[latency] + timed);
      } else {
        targets_[index].cells.rows().add_latency(cell->row, latency);
      }
      if (sum[0] == UINT8_MAX) [[unlikely]]
        targets_[index].cells.empty(*cell);
    }
  }
}

// Goes on for at most `length` from the first record's time. Returns how many records it has counted.
std::size_t SpeCounter::count_stretch(const Batch& batch, std::span<const SpeSample> records, Time length) {
  Stretch stretch;
  stretch.origin = records.front().origin;
  stretch.midr = batch[stretch.origin].midr;
  const Time first = stretch.first = records.front().time;
  stretch.length = first == kNoTime || first == kEndOfTime ? Time{1} : std::min(length, kEndOfTime - first);
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    ContextFinder& finder = targets_[index].parts.contexts;
    stretch.contexts[index] = finder.of(batch, stretch.origin, first);
    stretch.length = std::min(stretch.length, finder.left_of_quantum(first));
  }
  std::size_t counted = 0;
  for (std::size_t found = Stretch::kMostRecords; found == Stretch::kMostRecords; counted += found) {
    const auto next = records.subspan(counted);
    found = find_sites(batch, next, stretch);
    targets_.size() == 1 ? add<1>(next.first(found), stretch) : add<2>(next.first(found), stretch);
  }
  for (const Target& target : targets_) {
    target.parts.builder.note_time(first);
    target.parts.builder.note_time(first + stretch.latest);
  }
  return counted;
}

std::size_t SpeCounter::count(const Batch& batch, std::span<const SpeSample> records,
                              const std::optional<Period>& within) {
  known_shapes_.resize(std::size_t{1} << kShapeBits);
  if (known_sites_.empty()) known_sites_.resize(kLeastKnownSites);
  if (site_misses_ > kLeastKnownSites / 4 && known_sites_.size() < kMostKnownSites)
    known_sites_.assign(kMostKnownSites, {});
  std::size_t counted = 0;
  while (counted < records.size()) {
    const Time passed = within ? records[counted].time - within->from : Time{};
    if (within && passed >= within->length) break;
    counted += count_stretch(batch, records.subspan(counted), within ? within->length - passed : kEndOfTime);
  }
  for (Target& target : targets_) {
    if (target.cells.rows().is_full()) target.cells.rows().settle();
  }
  return counted;
}

void SpeCounter::count(const Batch& batch, const SpeSample& record, Address data) {
  Target& target = targets_.front();
  ProfileBuilder& builder = target.parts.builder;
  const Origin& origin = batch[record.origin];
  RowKey key = target.key_of(target.parts.contexts.of(batch, record.origin, record.time,
                                                      is_private_data(builder.grouping().data, data)),
                             target.parts.sites.site_at(batch, {record.pc(), record.pc_mapping}));
  key.data = data;
  const Increments increments = increments_of(record, origin.midr);
  Measures& measures = builder.row(key);
  for (std::size_t index = 0; index < kCounted.size(); ++index)
    measures[kCounted[index]] += increments.counted[index];
  if (increments.source) measures.data_sources.add(*increments.source);
  if (record.has(SpeField::total_latency)) {
    measures[Measure::latency] += record.total_latency;
    measures.latencies.add(latency_bucket(record.total_latency));
  }
  if (record.is_store() && origin.cpu != kNoCpu)
    measures.writers.add(static_cast<std::uint16_t>(raw(origin.cpu)));
}

void SpeCounter::settle() {
  for (Target& target : targets_) {
    target.cells.settle();
    target.cells.rows().settle();
    target.event.reset();
  }
  std::ranges::fill(known_sites_, KnownSite{});
  site_misses_ = 0;
  coarse_sites_.clear();
  known_shapes_.clear();
  sources_ = {};
}

}  // namespace tracepipe
