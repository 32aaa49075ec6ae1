#include "sinks/analysis/spe_counter.hpp"

#include <fmt/core.h>

#include <bit>

#include "decode/spe/spe_names.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kKnownSites = 16384;
constexpr unsigned kShapeBits = 10;

// The measures that a record adds 0 or 1 to.
constexpr auto kCounted = std::to_array({Measure::samples, Measure::loads, Measure::stores, Measure::branches,
                                         Measure::mispredicted, Measure::remote_accesses,
                                         Measure::l1d_accesses, Measure::l1d_misses, Measure::llc_accesses,
                                         Measure::llc_misses, Measure::tlb_accesses, Measure::tlb_misses});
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

constexpr std::size_t kCellSources = sizeof(Vector16) - kCounted.size();

// Those that kByEvents goes by.
constexpr std::uint64_t counted_events(const SpeSample& record) {
  return (record.events >> raw(SpeEvent::l1d_access)) % kByEvents.size();
}

// In the order of the fields, which makes it one load.
constexpr std::uint64_t kind_and_source_of(const SpeSample& record) {
  return record.source | (std::uint64_t{record.fields} << 32U) |
         (std::uint64_t{raw(record.operation_class)} << 48U) | (std::uint64_t{record.operation} << 56U);
}

[[gnu::noinline]] void add_latency(Measures& measures, std::uint16_t cycles) {
  measures[Measure::latency] += cycles;
  measures.latencies.add(latency_bucket(cycles));
}

// Bit n is set if byte n is not 0.
unsigned used_in(Vector16 counts) { return low_bits(reinterpret_cast<Vector16>(counts != 0)); }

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

void SpeCounter::Counts::move_to(Measures& measures) {
  for (std::size_t index = 0; index < kCounted.size(); ++index) measures[kCounted[index]] += counted[index];
  for (unsigned used = used_in(counted) >> kCounted.size(); used != 0; used &= used - 1) {
    const auto source = static_cast<std::uint16_t>(std::countr_zero(used));
    measures.data_sources.add(source, counted[kCounted.size() + source]);
  }
  for (unsigned used = used_in(load16(latencies.data())) | (used_in(load16(&latencies[16])) << 16U);
       used != 0; used &= used - 1) {
    const auto cycles = static_cast<std::uint16_t>(std::countr_zero(used));
    measures[Measure::latency] += std::uint64_t{cycles} * latencies[cycles];
    measures.latencies.add(cycles, latencies[cycles]);
  }
  *this = {};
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
  const std::uint16_t source = source_of(midr, record.source);
  if (source < kCellSources) {
    increments.counted[kCounted.size() + source] = 1;
  } else {
    increments.rare_source = source;
  }
  return increments;
}

[[gnu::noinline]] void SpeCounter::learn_sites(KnownSite& known, const Batch& batch,
                                               const SpeSample& record) {
  for (std::size_t index = 0; index < targets_.size(); ++index)
    known.sites[index] = targets_[index].parts.sites.site_at(batch, {record.pc(), record.pc_mapping});
}

// Counts the records that have the first one's contexts and are no older, and returns how many they are.
template <std::size_t Profiles>
std::size_t SpeCounter::count_stretch(const Batch& batch, std::span<const SpeSample> records) {
  const OriginIndex origin = records.front().origin;
  const std::uint32_t midr = batch[origin].midr;
  const Time first = records.front().time;
  Time length = first == kNoTime || first == kEndOfTime ? Time{1} : kEndOfTime - first;
  Time latest{};  // After the first.
  std::array<ContextId, Profiles> contexts{};
  std::array<Cells::View, Profiles> views{};
  for (std::size_t index = 0; index < Profiles; ++index) {
    ContextFinder& finder = targets_[index].parts.contexts;
    contexts[index] = finder.of(batch, origin, first);
    views[index] = targets_[index].cells.view(contexts[index]);
    length = std::min(length, finder.left_of_quantum(first));
  }

  KnownSite* const known_sites = known_sites_.data();
  KnownShape* const known_shapes = known_shapes_.data();
  MappingIndex mapping = kNoMapping;
  std::uint64_t bias = 0;
  std::uint32_t binary = 0;
  std::uint64_t first_slot = 0;
  auto record = records.begin();
  for (; record != records.end() && record->origin == origin && record->time - first < length; ++record) {
    latest = std::max(latest, record->time - first);
    if (record->pc_mapping != mapping) [[unlikely]] {
      const Mapping* in = batch[mapping = record->pc_mapping];
      bias = in != nullptr ? in->offset_of(0) : 0;
      binary = in != nullptr ? static_cast<std::uint32_t>(in->binary->serial()) : 0;
      first_slot = binary * kGoldenRatio >> 40U;
    }
    const std::uint64_t place = record->pc() + bias;
    KnownSite& known = known_sites[((place / 4) + first_slot) % kKnownSites];
    if (known.place != place || known.binary != binary) [[unlikely]] {
      learn_sites(known, batch, *record);
      known.place = place;
      known.binary = binary;
    }

    std::array<Cells::Cell*, Profiles> cells{};
#pragma GCC unroll 2
    for (std::size_t index = 0; index < Profiles; ++index) {
      const SiteId site = known.sites[index];
      if (!views[index].holds(views[index][site], site)) [[unlikely]] {
        targets_[index].cells.claim(targets_[index].key_of(contexts[index], site));
        views[index] = targets_[index].cells.view(contexts[index]);
      }
      cells[index] = &views[index][site];
    }

    const std::uint64_t kind_and_source = kind_and_source_of(*record);
    const std::uint64_t model_and_events = word_of(midr, 0) | counted_events(*record);
    KnownShape& shape =
        known_shapes[(kind_and_source + (model_and_events << 8U)) * kGoldenRatio >> (64 - kShapeBits)];
    Vector16 increments = shape.increments;
    if (shape.kind_and_source != kind_and_source || shape.model_and_events != model_and_events) [[unlikely]] {
      const Increments found = increments_of(*record, midr);
      increments = found.counted;
      if (!found.rare_source) shape = {kind_and_source, model_and_events, increments};
      for (std::size_t index = 0; found.rare_source && index < Profiles; ++index)
        targets_[index].cells.row_of(*cells[index]).data_sources.add(*found.rare_source);
    }

    const std::uint16_t latency = record->total_latency;
    const unsigned timed = record->has(SpeField::total_latency) ? 1 : 0;
#pragma GCC unroll 2
    for (std::size_t index = 0; index < Profiles; ++index) {
      Counts& counts = cells[index]->counts;
      const Vector16 sum = counts.counted += increments;
      if (latency < Counts::kLatencies) [[likely]] {
        counts.latencies[latency] = static_cast<std::uint8_t>(counts.latencies[latency] + timed);
      } else {
        add_latency(targets_[index].cells.row_of(*cells[index]), latency);
      }
      if (sum[0] == UINT8_MAX) [[unlikely]]
        targets_[index].cells.empty(*cells[index]);
    }
  }
  for (const Target& target : targets_) {
    target.parts.builder.note_time(first);
    target.parts.builder.note_time(first + latest);
  }
  return static_cast<std::size_t>(record - records.begin());
}

void SpeCounter::count(const Batch& batch, std::span<const SpeSample> records) {
  known_sites_.resize(kKnownSites);
  known_shapes_.resize(std::size_t{1} << kShapeBits);
  while (!records.empty()) {
    records = records.subspan(targets_.size() == 1 ? count_stretch<1>(batch, records)
                                                   : count_stretch<kMostProfiles>(batch, records));
  }
}

void SpeCounter::count(const Batch& batch, const SpeSample& record, Address data) {
  Target& target = targets_.front();
  const auto& [builder, sites, contexts, calls] = target.parts;
  const Origin& origin = batch[record.origin];
  RowKey key = target.key_of(
      contexts.of(batch, record.origin, record.time, is_private_data(builder.grouping().data, data)),
      sites.site_at(batch, {record.pc(), record.pc_mapping}));
  key.data = data;
  const Increments increments = increments_of(record, origin.midr);
  Measures& measures = builder.row(key);
  Counts{.counted = increments.counted}.move_to(measures);
  if (increments.rare_source) measures.data_sources.add(*increments.rare_source);
  if (record.has(SpeField::total_latency)) add_latency(measures, record.total_latency);
  if (record.is_store() && origin.cpu != kNoCpu)
    measures.writers.add(static_cast<std::uint16_t>(raw(origin.cpu)));
}

void SpeCounter::settle() {
  for (Target& target : targets_) {
    target.cells.settle();
    target.event.reset();
  }
  known_sites_.clear();
  known_shapes_.clear();
  sources_ = {};
}

}  // namespace tracepipe
