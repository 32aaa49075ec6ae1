#include "store/tpz/table_writer.hpp"

#include "store/tpz/stored_data_names.hpp"

namespace tracepipe::tpz {
namespace {

constexpr std::size_t kRecentPlaces = 8192;

// Nobody says when a batch has gone, so the ids of all are forgotten once they take this much.
constexpr std::size_t kMostBatchIdBytes = std::size_t{2} << 20U;

template <class Map>
std::uint32_t next_id(const Map& ids) {
  return static_cast<std::uint32_t>(ids.size());
}

}  // namespace

TableWriter::TableWriter(ColumnWriters& columns)
    : columns_(columns),
      recently_named_(kRecentPlaces),
      stored_data_(std::make_shared<StoredDataNames>()),
      data_names_([this](Pid pid, Address address, Time time, DataRange& range) {
        store_data_name(pid, address, time, range);
      }) {}

void TableWriter::find_batch() {
  auto found = batches_.find(batch_->serial);
  if (found == batches_.end()) {
    if (batches_bytes_ > kMostBatchIdBytes) {
      batches_.clear();
      recent_batches_ = {};
      batches_bytes_ = 0;
    }
    BatchIds ids{std::vector<Source>(batch_->origins.size()),
                 std::vector<MappingNumber>(batch_->mappings.size() + 1, kUnknown)};
    ids.mappings[0] = 0;
    batches_bytes_ +=
        (4 * sizeof(ids)) + std::span(ids.sources).size_bytes() + std::span(ids.mappings).size_bytes();
    found = batches_.emplace(batch_->serial, std::move(ids)).first;
  }
  *ids_ = {batch_->serial, found.value().sources.data(), found.value().mappings.data()};
}

void TableWriter::find_source(const Span& span, OriginIndex index) {
  const Origin& origin = (*batch_)[index];
  Source& source = ids_->sources[raw(index)];
  if (source.span_key == Source{}.span_key) source.thread = thread_id(origin);
  source.span_key = key_of(span);
  source.tid = origin.tid;
  source.track = track_id(span, origin);
  source.serial = ++last_source_;
}

TableWriter::Source TableWriter::source_of(const Span& span, const Origin& origin) {
  return {.track = track_id(span, origin), .thread = thread_id(origin)};
}

std::uint32_t TableWriter::track_id(const Span& span, const Origin& origin) {
  const std::uint64_t core =
      (std::uint64_t{origin.midr} << 32U) | static_cast<std::uint32_t>(raw(origin.cpu));
  const auto [entry, added] = track_ids_.try_emplace({key_of(span), core}, next_id(track_ids_));
  if (!added) return entry->second;
  entry_.varint(raw(span.kind));
  entry_.varint((span.late ? 1U : 0U) | (span.provisional ? 2U : 0U));
  entry_.id(span.lane);
  entry_.id(origin.cpu);
  entry_.varint(origin.midr);
  finish_entry(TableEntry::track);
  return entry->second;
}

std::uint32_t TableWriter::number_of(const Cgroup& cgroup) {
  if (!cgroup) return 0;
  entry_.text(cgroup.path());
  entry_.text(cgroup.container());
  thread_key_ = as_text(entry_.bytes());
  const auto [entry, added] = cgroup_numbers_.try_emplace(thread_key_, next_id(cgroup_numbers_) + 1);
  if (added) finish_entry(TableEntry::cgroup);
  entry_.clear();
  return entry->second;
}

std::uint32_t TableWriter::thread_id(const Origin& origin) {
  const std::uint32_t cgroup = number_of(origin.cgroup);
  entry_.id(origin.pid);
  entry_.id(origin.tid);
  entry_.text(origin.comm, kMostNameBytes);
  if (cgroup != 0) entry_.varint(cgroup);
  thread_key_ = as_text(entry_.bytes());
  const auto [entry, added] = thread_ids_.try_emplace(thread_key_, next_id(thread_ids_));
  if (added) finish_entry(TableEntry::thread);
  entry_.clear();
  return entry->second;
}

std::uint32_t TableWriter::name_id(const std::string& name) {
  const auto [entry, added] = name_ids_.try_emplace(name, next_id(name_ids_));
  if (added) {
    entry_.text(name, kMostNameBytes);
    finish_entry(TableEntry::name);
  }
  return entry->second;
}

MappingNumber TableWriter::number_of(const Mapping& mapping) {
  const BinaryKey binary = mapping.binary->serial();
  const std::uint64_t kernel = mapping.kernel ? 1 : 0;
  const auto [entry, added] = mapping_numbers_.try_emplace(
      {mapping.start, mapping.length, mapping.offset, (binary << 1U) | kernel}, next_id(mappings_) + 1);
  if (added) {
    mappings_.push_back({mapping.start, binary});
    if (binaries_.insert(binary).second) use_.binaries.push_back(mapping);
    write_mapping_place(entry_, mapping);
    entry_.varint(binary);
    finish_entry(TableEntry::mapping);
  }
  return entry->second;
}

void TableWriter::name(Location location) {
  const Mapping* mapping = (*batch_)[location.mapping];
  if (mapping == nullptr) return;
  const CodePlace place{mapping->offset_of(location.address), binary_of(number_of(location.mapping))};
  CodePlace& recent = recently_named_[mix(place.offset + place.binary) % kRecentPlaces];
  if (recent == place) return;
  recent = place;
  const Symbol* symbol = mapping->binary->symbol_at(place.offset);
  if (symbol == nullptr) return;
  const auto named = CodeUse::Named::at(place.offset, *mapping->binary, *symbol);
  if (symbols_.insert({place.binary, symbol->start, named.size}).second) use_.symbols.push_back(named);
}

void TableWriter::store_data_name(Pid pid, Address address, Time time, DataRange& range) {
  const DataName& data = range.data;
  const DataRange stored = stored_data_->find(pid, address, time);
  if (stored.data.name == data.name && stored.data.start == data.start) {
    range.first = std::max(range.first, stored.first);
    range.last = std::min(range.last, stored.last);
    range.narrow(time, stored.from, stored.until);
    return;
  }
  const MappingNumber code = data.code ? number_of(*data.code) : 0;
  entry_.id(pid);
  entry_.varint(range.first);
  entry_.varint(range.last - range.first);
  entry_.varint(range.from.count());
  entry_.varint(range.until == kEndOfTime ? 0 : (range.until - range.from).count());
  entry_.text(data.name);
  entry_.varint(data.start == 0 ? 0 : range.first - data.start + 1);
  entry_.varint(code);
  finish_entry(TableEntry::data);
  stored_data_->add(pid, range);
}

void TableWriter::write_place(ColumnWriter& out, Place place, Place base) const {
  if (place.mapping == base.mapping) {
    out.varint(0);
  } else {
    out.varint(std::uint64_t{place.mapping} + 1);
    base.address = place.mapping == 0 ? 0 : mappings_[place.mapping - 1].start;
  }
  out.difference(place.address - base.address);
}

}  // namespace tracepipe::tpz
