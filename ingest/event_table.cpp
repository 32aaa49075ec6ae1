#include "ingest/event_table.hpp"

#include <fmt/core.h>

#include <array>

#include "ingest/byte_cursor.hpp"
#include "ingest/error.hpp"
#include "ingest/limits.hpp"

namespace tracepipe {
namespace {

// What to call an event until the stream names it, which old streams never do.
std::string generic_name(std::uint32_t type, std::uint64_t config) {
  static constexpr auto kHardware =
      std::to_array<std::string_view>({"cycles", "instructions", "cache-references", "cache-misses",
                                       "branches", "branch-misses", "bus-cycles"});
  static constexpr auto kSoftware = std::to_array<std::string_view>(
      {"cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
       "major-faults", "alignment-faults", "emulation-faults", "dummy"});
  if (type == 0 && config < kHardware.size()) return std::string(kHardware[config]);
  if (type == 1 && config < kSoftware.size()) return std::string(kSoftware[config]);
  return fmt::format("type{}/{:#x}", type, config);
}

Error too_many(std::string_view what, std::uint32_t limit) {
  return {
      ExitStatus::damaged_input,
      fmt::format("the input has more {} than the limit of {}; record fewer events or targets", what, limit)};
}

std::size_t size_of(const EventAttr& event, std::initializer_list<SampleBit> fields) {
  return 8 * static_cast<std::size_t>(
                 std::ranges::count_if(fields, [&](SampleBit bit) { return event.has(bit); }));
}

// The trailer's fields, which a sample has in the same order but with its address in between.
void read_identity(ByteCursor& cursor, bool is_sample, KernelRecord& into) {
  const EventAttr& event = *into.event;
  if (event.has(SampleBit::tid)) {
    into.pid = cursor.read<Pid>();
    into.tid = cursor.read<Tid>();
  }
  if (event.has(SampleBit::time)) into.time = Time{cursor.u64()};
  if (is_sample && event.has(SampleBit::address)) cursor.u64();
  if (event.has(SampleBit::id)) into.id = cursor.u64();
  if (event.has(SampleBit::stream_id)) cursor.u64();
  if (event.has(SampleBit::cpu)) {
    const auto cpu = static_cast<std::uint32_t>(cursor.u64());
    if (cpu < limits::kCpus) into.cpu = Cpu{static_cast<std::int32_t>(cpu)};
  }
  if (!is_sample && event.has(SampleBit::identifier)) into.id = cursor.u64();
  if (into.time == kEndOfTime) into.time = kNoTime;
}

}  // namespace

bool EventTable::add_attr(Bytes body) {
  constexpr std::uint32_t kFirstAttrSize = 64;
  ByteCursor cursor(body);
  const std::uint32_t type = cursor.u32();
  const std::uint32_t size = std::max(cursor.u32(), kFirstAttrSize);
  if (size > body.size()) return false;
  if (events_.size() >= limits::kAttrs) throw too_many("attrs", limits::kAttrs);

  // Fields beyond an older, shorter attr read as 0.
  const auto word = [&](std::size_t offset) {
    return offset + 8 <= size ? load<std::uint64_t>(&body[offset]) : 0;
  };
  const auto flag = [&](unsigned bit) { return ((word(40) >> bit) & 1U) != 0; };
  events_.push_back({.name = generic_name(type, word(8)),
                     .period = word(16),
                     .sample_type = word(24),
                     .read_format = word(32),
                     .branch_sample_type = word(72),
                     .user_registers = word(80),
                     .interrupt_registers = word(96),
                     .has_trailer = flag(18),
                     .own_clock = flag(25),
                     .records_switches = flag(26)});
  for (ByteCursor ids(body.subspan(size)); ids.rest().size() >= 8;) add_id(ids.u64(), events_.size() - 1);
  return true;
}

void EventTable::add_id(std::uint64_t id, std::size_t index) {
  if (index_of_id_.size() >= limits::kEventIds) throw too_many("event ids", limits::kEventIds);
  index_of_id_[id] = index;
}

bool EventTable::add_id_index(Bytes body) {
  ByteCursor cursor(body);
  ByteCursor entries(cursor.take_array(cursor.u64(), 32));
  while (!entries.empty()) {
    const auto [id, ring, cpu, tid] = entries.read<std::array<std::uint64_t, 4>>();
    if (targets_.size() >= limits::kEventIds) throw too_many("event ids", limits::kEventIds);
    const Cpu target = cpu < limits::kCpus ? Cpu{static_cast<std::int32_t>(cpu)} : kNoCpu;
    targets_[id] = {target, Tid{static_cast<std::int32_t>(tid)}};
    if (target != kNoCpu) cpus_.insert(target);
  }
  return cursor.ok();
}

bool EventTable::add_simpleperf_ids(Bytes body) {
  ByteCursor cursor(body);
  ByteCursor entries(cursor.take_array(cursor.u64(), 16));
  while (!entries.empty()) {
    const auto [index, id] = entries.read<std::array<std::uint64_t, 2>>();
    if (index < events_.size()) add_id(id, index);
  }
  return cursor.ok();
}

void EventTable::set_name(std::uint64_t id, std::string_view name) {
  if (const auto found = index_of_id_.find(id); found != index_of_id_.end()) set_name_at(found->second, name);
}

void EventTable::set_name_at(std::size_t index, std::string_view name) {
  if (index < events_.size() && !name.empty()) events_[index].name = name;
}

const EventTarget* EventTable::target_of(std::uint64_t id) const {
  const auto found = targets_.find(id);
  return found == targets_.end() ? nullptr : &found->second;
}

// All events put their id in the same place, so the first one's layout finds it.
const EventAttr* EventTable::event_of(const Record& record) const {
  using enum SampleBit;
  const EventAttr& first = events_.front();
  const bool is_sample = record.type == RecordType::sample;
  const bool has_id = (first.has(identifier) || first.has(id)) && (is_sample || first.has_trailer);
  if (events_.size() == 1 || !has_id) return &first;

  const std::size_t from_start = first.has(identifier) ? 0 : size_of(first, {ip, tid, time, address});
  const std::size_t from_end = first.has(identifier) ? 8 : size_of(first, {id, stream_id, cpu});
  if (record.body.size() < (is_sample ? from_start + 8 : from_end)) return nullptr;
  const auto number =
      load<std::uint64_t>(&record.body[is_sample ? from_start : record.body.size() - from_end]);
  if (number == 0) return &first;
  const auto found = index_of_id_.find(number);
  return found == index_of_id_.end() ? nullptr : &events_[found->second];
}

std::optional<KernelRecord> EventTable::identify(const Record& record) const {
  using enum SampleBit;
  KernelRecord result{.record = record, .event = event_of(record)};
  if (result.event == nullptr) return std::nullopt;
  if (record.type == RecordType::sample) {
    ByteCursor cursor(record.body);
    cursor.take(size_of(*result.event, {identifier, ip}));
    read_identity(cursor, true, result);
    return cursor.ok() ? std::optional(result) : std::nullopt;
  }
  if (result.event->has_trailer) {
    const std::size_t size = size_of(*result.event, {tid, time, id, stream_id, cpu, identifier});
    if (size > record.body.size()) return std::nullopt;
    ByteCursor cursor(record.body.last(size));
    read_identity(cursor, false, result);
    result.record.body = record.body.first(record.body.size() - size);
  }
  return result;
}

}  // namespace tracepipe
