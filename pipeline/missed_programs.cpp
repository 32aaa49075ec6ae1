#include "pipeline/missed_programs.hpp"

#include "decode/pmu/sample_fields.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr Time kLookEvery = 1s;
constexpr Time kMostDelay = 60s;
constexpr std::size_t kMostProcesses = std::size_t{1} << 16U;

// 0 unless the record is a sample of user code.
Address user_address_in(const KernelRecord& record) {
  if (record.record.type != RecordType::sample || cpu_mode_of(record.record) != CpuMode::user ||
      !record.event->has(SampleBit::ip)) {
    return 0;
  }
  ByteCursor cursor(record.record.body);
  if (record.event->has(SampleBit::identifier)) cursor.u64();
  return cursor.u64();
}

// Then it is another one with the same id. /proc counts time in which the machine slept, and perf does not.
bool started_after(const RunningProcess& process, Time time) {
  timespec boot{};
  clock_gettime(CLOCK_BOOTTIME, &boot);
  const Time age =
      minus(std::chrono::seconds(boot.tv_sec) + std::chrono::nanoseconds(boot.tv_nsec), process.started);
  return age + kLookEvery < minus(time_since_boot(), time);
}

bool is_mapped(const AddressSpace& space, Address address, Time time) {
  bool mapped = false;
  space.for_each(address, address, time, [&](Time from, Time until, const MappingPtr&, auto) {
    mapped = mapped || (from <= time && time < until);
  });
  return mapped;
}

}  // namespace

bool MissedPrograms::misses_cpus() const {
  const std::size_t heard = info_->events.cpus().size();
  return heard != 0 && heard < info_->recording.cpus;
}

std::optional<MissedPrograms::Found> MissedPrograms::check(const KernelRecord& record, Pid pid, Tid tid) {
  const Time time = record.time;
  if (raw(pid) <= 0 || raw(tid) <= 0 || time == kNoTime) return std::nullopt;
  const AddressSpace* space = history_->space_of(pid);
  const bool unknown = space == nullptr || space->program_at(time).empty();
  const Address address = user_address_in(record);
  const bool unexplained = address != 0 && (space == nullptr || !is_mapped(*space, address, time));
  if (!unexplained && !unknown && !misses_cpus()) return std::nullopt;

  if (processes_.size() > kMostProcesses) processes_.clear();
  Looks& looks = processes_[pid];
  Time& next = unexplained ? looks.next_for_address : looks.next;
  if (time < next) return std::nullopt;
  next = time + kLookEvery;
  // In an old recording, the id is another process's by now.
  const Time now = time_since_boot();
  if (std::max(now, time) - std::min(now, time) > kMostDelay) return std::nullopt;
  Found found{.mappings = executable_mappings_of(pid), .named_since = time};
  // Only now, or an exec in between would leave the new program with the old one's name.
  const std::optional thread = RunningProcess::of(Pid{raw(tid)});
  if (!thread || started_after(*thread, time)) return std::nullopt;

  const auto explains = [address](const MappingRequest& each) { return address - each.start < each.length; };
  if (unexplained && std::ranges::none_of(found.mappings, explains)) return std::nullopt;
  if (found.mappings.empty()) looks.next = kEndOfTime;
  const bool same_file = !unknown && std::ranges::any_of(found.mappings, [&](const MappingRequest& each) {
    return each.path.starts_with(space->program_at(time));
  });
  const std::size_t unchanged = std::erase_if(found.mappings, [&](const MappingRequest& each) {
    return space != nullptr &&
           std::ranges::any_of(space->mapped_at(time, each.start, 1), [&](const MappingPtr& known) {
             return each.inode == 0 || each.path.starts_with(known->binary->path());
           });
  });
  // An exec of the same file shows only by moving everything, but for the page that x86 keeps in one place.
  const bool replaced = !same_file || unchanged <= 1;
  if (!found.mappings.empty() && replaced && looks.replaced_at == kNoTime) {
    looks.replaced_at = time;
    looks.certain_at = now;
  }

  const ThreadLife* life = history_->thread_at(tid, time);
  if (unknown) {
    if (life != nullptr) found.named_since = std::min(life->from, time);
  } else if (!unexplained) {
    if (looks.replaced_at == kNoTime || time <= looks.certain_at) return found;
    found.named_since = looks.replaced_at;
  }
  looks.replaced_at = kNoTime;
  if (life == nullptr || life->comm != thread->comm) found.comm = thread->comm;
  return found;
}

}  // namespace tracepipe
