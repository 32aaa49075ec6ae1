#include "decode/binaries/jit/jit_process.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostEras = 8;  // Workers are at different times.
constexpr std::size_t kMostLoads = 4096;
constexpr std::size_t kMostAreas = 1024;
// A decoder numbers all instructions of a mapping, and a runtime may reserve far more than it fills.
constexpr std::uint64_t kLongestMapping = std::uint64_t{1} << 30U;

Address base_for(Address address) { return address >> 32U << 32U; }

MappingPtr mapping_of(Address start, std::uint64_t length, BinaryPtr binary) {
  const FileOffset offset = start - binary->identity().segments.front().address;
  return std::make_shared<const Mapping>(
      Mapping{.start = start, .length = length, .offset = offset, .binary = std::move(binary)});
}

std::pair<Address, std::uint64_t> within(const Mapping& area, Address start, std::uint64_t length) {
  const Address first = std::max(area.start, start);
  return {first, std::min(area.start + (area.length - 1), start + (length - 1)) - first + 1};
}

Time time_of(const JitCode::Question& question) {
  return question.timed ? question.time : kEndOfTime - Time{1};
}

JitBinary::Sources latest_of(std::shared_ptr<JitFiles> files) {
  return [files = std::move(files)] {
    const JitFiles::Logs logs = files->logs(kNoTime);
    return std::array<JitBinary::Source, 2>{{{logs.dump, kLatestStamp}, {logs.map, kLatestStamp}}};
  };
}

}  // namespace

JitProcess::JitProcess(const JitSetting& setting, Pid pid, Time first_seen)
    : pid_(pid),
      most_memory_(setting.commons->allowance() / 2),
      files_(std::make_shared<JitFiles>(setting, pid, first_seen)),
      unnamed_(std::make_shared<JitBinary>(JitVersion{}.identity(perf_map_path(pid), BinaryState::not_a_file),
                                           latest_of(files_))) {}

JitFiles::Logs JitProcess::logs_for(const Question& question) {
  JitFiles::Logs logs = files_->logs(std::max(time_of(question), question.last));
  if (logs.dump != logs_.dump) {
    eras_.clear();
    awaiting_dump_.clear();
  }
  if (logs.dump != logs_.dump || logs.map != logs_.map) loads_.clear();
  return logs_ = std::move(logs);
}

JitCode::Period JitProcess::steady_around(const Question& question) {
  const std::lock_guard lock(mutex_);
  const JitFiles::Logs logs = logs_for(question);
  Period period;
  for (const CodeLogPtr& log : {logs.dump, question.needs_code ? nullptr : logs.map}) {
    if (!log || !question.timed) continue;
    const Period own = log->era_at(question.time).period;
    period = {std::max(period.from, own.from), std::min(period.until, own.until)};
  }
  return period;
}

MappingPtr JitProcess::at(const Mapping& area, Address address, const Question& question) {
  const std::lock_guard lock(mutex_);
  const JitFiles::Logs logs = logs_for(question);
  if (question.needs_code) {
    if (logs.dump) return code_at(area, address, question, logs.dump);
    return logs.has_marker ? of_whole_dump(area) : nullptr;
  }
  for (const CodeLogPtr& log : {logs.dump, logs.map}) {
    if (!log) continue;
    if (MappingPtr found = of_load(area, address, log, log->era_at(time_of(question)).stamp, false))
      return found;
  }
  return nullptr;
}

MappingPtr JitProcess::code_at(const Mapping& area, Address address, const Question& question,
                               const CodeLogPtr& dump) {
  if (!question.timed && dump->replaces_code()) return nullptr;
  const CodeLog::Era era = dump->era_at(time_of(question));
  if (era.period.until - era.period.from < CodeLog::kLead) {
    if (MappingPtr found = of_load(area, address, dump, era.stamp, true)) return found;
  }
  return of_era(area, address, dump, era);
}

MappingPtr JitProcess::of_era(const Mapping& area, Address address, const CodeLogPtr& dump,
                              const CodeLog::Era& era) {
  const std::tuple key{era.stamp, era.revision, base_for(address)};
  if (eras_.size() == kMostEras && !eras_.contains(key)) eras_.erase(eras_.begin());
  EraBinary& made = eras_[key];
  if (!made.binary || made.binary->memory() > most_memory_ || made.mappings.size() > kMostAreas) {
    made = {std::make_shared<JitBinary>(identity_in(dump, era.stamp, era.revision, address),
                                        JitBinary::Source{dump, era.stamp}, true)};
  }
  const Extent extent = within(area, address - (address % kLongestMapping), kLongestMapping);
  MappingPtr& mapping = made.mappings[extent];
  if (!mapping) mapping = mapping_of(extent.first, extent.second, made.binary);
  return mapping;
}

MappingPtr JitProcess::of_load(const Mapping& area, Address address, const CodeLogPtr& log, JitStamp as_of,
                               bool needs_code) {
  const std::optional found = log->find(address, as_of, needs_code);
  if (!found) return nullptr;
  const Extent extent = within(area, found->part.start, found->part.size);
  const std::tuple key{log.get(), found->part.record, extent};
  if (const auto known = loads_.find(key); known != loads_.end()) return known->second;

  auto binary =
      std::make_shared<JitBinary>(identity_in(log, found->part.from, found->part.record, extent.first),
                                  JitBinary::Source{log, found->part.from}, log == logs_.dump);
  if (!binary->pin(log, *found)) return nullptr;
  if (loads_.size() == kMostLoads) loads_.clear();
  return loads_[key] = mapping_of(extent.first, extent.second, std::move(binary));
}

BinaryIdentity JitProcess::identity_in(const CodeLogPtr& log, JitStamp as_of, std::uint64_t record,
                                       Address address) {
  if (log != logs_.dump)
    return JitVersion{.as_of = as_of, .record = record}.identity(perf_map_path(pid_),
                                                                 BinaryState::not_a_file);
  JitFiles::DumpFacts facts = files_->dump_facts();
  facts.version.as_of = as_of;
  facts.version.record = record;
  facts.version.base = base_for(address);
  // In every container the dump may be jit-1.dump.
  return facts.version.identity(jitdump_path_for(facts.path, pid_), facts.state);
}

BinaryPtr JitProcess::dump_binary() {
  const std::lock_guard lock(mutex_);
  std::ignore = logs_for({});
  return of_whole_dump({.length = 1})->binary;
}

MappingPtr JitProcess::of_whole_dump(const Mapping& area) {
  constexpr std::int64_t kClockGrain = 100'000;  // So that a measured clock makes few binaries.
  JitFiles::DumpFacts facts = files_->dump_facts();
  facts.version = files_->version_to_keep();
  const JitClock& clock = *facts.version.clock;
  const BinaryIdentity* last = dump_binary_ ? &dump_binary_->identity() : nullptr;
  if (last == nullptr || last->path != facts.path || last->state != facts.state ||
      std::abs((JitVersion::of(*last)->clock->behind / 2) - (clock.behind / 2)) > kClockGrain / 2) {
    dump_binary_ = std::make_shared<Binary>(facts.version.identity(facts.path, facts.state));
    kept_.clear();
  }
  if (kept_.size() == kMostAreas) kept_.clear();
  MappingPtr& mapping = kept_[{area.start, area.length}];
  if (!mapping) mapping = mapping_of(area.start, area.length, dump_binary_);
  return mapping;
}

// A runtime can hold its last loads back until it exits. A stored file must then lead its reader to the dump.
MappingPtr JitProcess::unnamed_in(const MappingPtr& area) {
  const std::lock_guard lock(mutex_);
  if (!logs_.dump || !files_->was_running() || !logs_.dump->may_lag()) return area;
  if (awaiting_dump_.size() == kMostAreas) awaiting_dump_.clear();
  MappingPtr& mapping = awaiting_dump_[{area->start, area->length}];
  if (!mapping) {
    mapping = mapping_of(area->start, area->length,
                         std::make_shared<JitBinary>(identity_in(logs_.dump, kLatestStamp, 0, area->start),
                                                     latest_of(files_)));
  }
  return mapping;
}

MappingPtr JitProcess::to_keep(const MappingPtr& area) {
  const std::lock_guard lock(mutex_);
  return logs_for({}).has_marker ? of_whole_dump(*area) : area;
}

}  // namespace tracepipe
