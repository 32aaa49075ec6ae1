#include "sinks/analysis/spe_counter.hpp"

#include <fmt/core.h>

#include <bit>

#include "decode/spe/spe_names.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kKnownSites = 16384;
constexpr std::size_t kLeastCells = 4096;
constexpr std::size_t kMostCells = 32768;

// The measures that a record adds 0 or 1 to.
constexpr auto kCounted = std::to_array({Measure::samples, Measure::loads, Measure::stores, Measure::branches,
                                         Measure::mispredicted, Measure::remote_accesses,
                                         Measure::l1d_accesses, Measure::l1d_misses, Measure::llc_accesses,
                                         Measure::llc_misses, Measure::tlb_accesses, Measure::tlb_misses});
using Increments = std::array<std::uint8_t, sizeof(Vector16)>;

constexpr void set(Increments& increments, Measure measure, bool value) {
  increments[static_cast<std::size_t>(std::ranges::find(kCounted, measure) - kCounted.begin())] =
      value ? 1 : 0;
}

// By the events from l1d_access to remote_access. Tables, as what a record has cannot be predicted.
constexpr auto kByEvents = [] {
  std::array<Increments, 512> table{};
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
  std::array<Increments, 8> table{};
  set(table[kLoad], Measure::loads, true);
  set(table[kind_of(SpeClass::load_store, 1)], Measure::stores, true);
  for (const unsigned operation : {0U, 1U})
    set(table[kind_of(SpeClass::branch, operation)], Measure::branches, true);
  return table;
}();

// By data source. The last is for a record that has none of these.
constexpr std::size_t kCellSources = sizeof(Vector16) - kCounted.size();
constexpr auto kBySource = [] {
  std::array<Increments, kCellSources + 1> table{};
  for (std::size_t source = 0; source < kCellSources; ++source) table[source][kCounted.size() + source] = 1;
  return table;
}();

// Bit n is set if byte n is not 0.
unsigned used_in(Vector16 counts) { return low_bits(reinterpret_cast<Vector16>(counts != 0)); }

}  // namespace

RowKey SpeCounter::key_of(ContextId context, SiteId site) {
  if (!event_) event_ = builder_.event(Event::Kind::spe, "spe");
  return {.event = *event_, .context = context, .site = site};
}

void SpeCounter::learn_source(KnownSource& known, std::uint32_t midr, std::uint32_t code) {
  const std::string_view name = spe_source_name(midr, code);
  known = {word_of(midr, code),
           builder_.data_source(name.empty() ? fmt::format("{:#x}", code) : std::string(name))};
}

[[gnu::always_inline]] inline void SpeCounter::add(const SpeSample& record, std::uint32_t midr, Cell& cell) {
  const unsigned kind = kind_of(record.operation_class, record.operation) % kByKind.size();
  // Masks, as a branch on whether it is a load cannot be predicted.
  const std::uint64_t if_source =
      0 - (std::uint64_t{kind == kLoad} & std::uint64_t{record.has(SpeField::source)});
  KnownSource& known = sources_[(midr + record.source) % sources_.size()];
  if (((known.model_and_code ^ word_of(midr, record.source)) & if_source) != 0) [[unlikely]]
    learn_source(known, midr, record.source);
  std::uint64_t source = kCellSources ^ ((kCellSources ^ known.source) & if_source);
  if ((source & if_source) >= kCellSources) [[unlikely]] {
    builder_.row_at(cell.row).data_sources.add(known.source);
    source = kCellSources;
  }
  cell.counts += load16(kByEvents[(record.events >> raw(SpeEvent::l1d_access)) % kByEvents.size()].data()) |
                 load16(kByKind[kind].data()) | load16(kBySource[source].data());
  if (record.total_latency < kCellLatencies) [[likely]] {
    std::uint8_t& count = cell.latencies[record.total_latency];
    count = static_cast<std::uint8_t>(count + (record.has(SpeField::total_latency) ? 1 : 0));
  } else {
    Measures& measures = builder_.row_at(cell.row);
    measures[Measure::latency] += record.total_latency;
    measures.latencies.add(latency_bucket(record.total_latency));
  }
}

void SpeCounter::empty(Cell& cell) {
  if (cell.counts[0] == 0) return;
  Measures& measures = builder_.row_at(cell.row);
  for (std::size_t index = 0; index < kCounted.size(); ++index)
    measures[kCounted[index]] += cell.counts[index];
  for (unsigned used = used_in(cell.counts) >> kCounted.size(); used != 0; used &= used - 1) {
    const auto source = static_cast<std::uint16_t>(std::countr_zero(used));
    measures.data_sources.add(source, cell.counts[kCounted.size() + source]);
  }
  const std::uint8_t* latencies = cell.latencies.data();
  for (unsigned used = used_in(load16(latencies)) | (used_in(load16(latencies + 16)) << 16U); used != 0;
       used &= used - 1) {
    const auto cycles = static_cast<std::uint16_t>(std::countr_zero(used));
    measures[Measure::latency] += std::uint64_t{cycles} * latencies[cycles];
    measures.latencies.add(cycles, latencies[cycles]);
  }
  cell.counts = Vector16{};
  cell.latencies = {};
}

void SpeCounter::empty_all() {
  for (Cell* cell : claimed_) {
    empty(*cell);
    *cell = {};
  }
  claimed_.clear();
}

// Sites are numbered in turn, so those of one context never share a cell until there are too many.
inline SpeCounter::Cell& SpeCounter::cell_for(ContextId context, SiteId site) {
  return cells_[(raw(site) + (raw(context) * kGoldenRatio >> 40U)) & (cells_.size() - 1)];
}

SpeCounter::Cell& SpeCounter::claim(ContextId context, SiteId site) {
  if (claimed_.size() > cells_.size() * 3 / 4 && cells_.size() < kMostCells) {
    empty_all();
    cells_.resize(std::min(cells_.size() * 4, kMostCells));
  }
  Cell& cell = cell_for(context, site);
  if (cell.key == Cell{}.key) claimed_.push_back(&cell);
  empty(cell);
  cell.key = word_of(site, context);
  cell.row = builder_.row_position(key_of(context, site));
  return cell;
}

void SpeCounter::count(const Batch& batch, std::span<const SpeSample> records) {
  known_sites_.resize(kKnownSites);
  if (cells_.empty()) cells_.resize(kLeastCells);
  KnownSite* const known_sites = known_sites_.data();
  const Time quantum = contexts_.quantum();
  MappingIndex mapping = kNoMapping;
  std::uint64_t bias = 0;
  std::uint32_t binary = 0;
  std::optional<OriginIndex> origin;
  Time context_from{};
  ContextId context{};
  std::uint32_t midr = 0;
  Time before_first = kEndOfTime;  // One less than the time, so that kNoTime is the greatest.
  Time last = kNoTime;
  const auto slot_of = [&](const SpeSample& record) -> KnownSite& {
    return known_sites[(((record.pc() + bias) / 4) + (binary * kGoldenRatio >> 40U)) % kKnownSites];
  };
  for (std::size_t index = 0; index < records.size(); ++index) {
    // By instruction, the sites and cells outgrow the cache. Most records have the mapping and thread of the
    // last.
    constexpr std::size_t kAhead = 12;
    if (index + (2 * kAhead) < records.size()) {
      __builtin_prefetch(&slot_of(records[index + (2 * kAhead)]));
      __builtin_prefetch(&cell_for(context, slot_of(records[index + kAhead]).site), 1);
    }
    const SpeSample& record = records[index];
    before_first = std::min(before_first, record.time - Time{1});
    last = std::max(last, record.time);
    if (record.pc_mapping != mapping) [[unlikely]] {
      const Mapping* in = batch[mapping = record.pc_mapping];
      bias = in != nullptr ? in->offset_of(0) : 0;
      binary = in != nullptr ? static_cast<std::uint32_t>(in->binary->serial()) : 0;
    }
    const std::uint64_t place = record.pc() + bias;
    KnownSite& known = slot_of(record);
    if (known.place != place || known.binary != binary) [[unlikely]]
      known = {place, binary, sites_.site_at(batch, {record.pc(), mapping})};
    if (record.origin != origin || record.time - context_from >= quantum) {
      context_from = record.time - (record.time % quantum);
      origin = record.origin;
      context = contexts_.of(batch, record.origin, record.time);
      midr = batch[record.origin].midr;
    }

    Cell* cell = &cell_for(context, known.site);
    if (cell->key != word_of(known.site, context)) [[unlikely]]
      cell = &claim(context, known.site);
    add(record, midr, *cell);
    if (cell->counts[0] == UINT8_MAX) [[unlikely]]
      empty(*cell);
  }
  builder_.note_time(before_first + Time{1});
  builder_.note_time(last);
}

void SpeCounter::count(const Batch& batch, const SpeSample& record, Address data) {
  const Origin& origin = batch[record.origin];
  RowKey key =
      key_of(contexts_.of(batch, record.origin, record.time, is_private_data(builder_.grouping().data, data)),
             sites_.site_at(batch, {record.pc(), record.pc_mapping}));
  key.data = data;
  Cell cell{.row = builder_.row_position(key)};
  add(record, origin.midr, cell);
  empty(cell);
  if (record.is_store() && origin.cpu != kNoCpu)
    builder_.row_at(cell.row).writers.add(static_cast<std::uint16_t>(raw(origin.cpu)));
}

void SpeCounter::settle() {
  empty_all();
  known_sites_.clear();
  sources_ = {};
  event_.reset();
}

}  // namespace tracepipe
