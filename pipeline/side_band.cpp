#include "pipeline/side_band.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/byte_cursor.hpp"

namespace tracepipe {
namespace {

std::uint64_t minus_or_zero(std::uint64_t value, std::uint64_t less) { return value - std::min(value, less); }

}  // namespace

void SideBand::apply(const KernelRecord& record, BatchWriter& out) {
  now_ = std::max(now_, record.stamp);
  if (record.stamp != kNoTime && oldest_kept_ == kEndOfTime) oldest_kept_ = record.stamp;
  bool well_formed = true;
  switch (record.record.type) {
    case RecordType::sample:
      mention(record, record.pid, record.tid);
      well_formed = samples_.decode(record, out);
      break;
    case RecordType::deferred_chain:
      well_formed = samples_.complete_chains(record, out);
      break;
    case RecordType::mmap:
    case RecordType::mmap2:
      well_formed = apply_mapping(record, out);
      break;
    case RecordType::comm:
      well_formed = apply_comm(record, out);
      ++threads_changed_;
      break;
    case RecordType::fork:
    case RecordType::exit:
      well_formed = apply_fork_or_exit(record, out);
      ++threads_changed_;
      break;
    case RecordType::itrace_start:
    case RecordType::task_switch:
    case RecordType::cpu_switch:
      well_formed = apply_switch(record, out);
      break;
    case RecordType::lost:
      well_formed = apply_lost(record, out);
      break;
    case RecordType::lost_samples:
      well_formed = apply_lost_samples(record, out);
      break;
    case RecordType::kernel_symbol:
      well_formed = apply_kernel_symbol(record);
      break;
    case RecordType::throttle:
      warnings_.add(
          "the kernel throttled sampling, so there are fewer samples than were asked for; sample less "
          "often, or raise kernel.perf_event_max_sample_rate");
      break;
    case RecordType::read:
    case RecordType::namespaces:
    case RecordType::text_poke:
      warnings_.add(
          fmt::format("the input has {} records, which tracepipe does not use", name_of(record.record.type)));
      break;
    case RecordType::cgroup:
      well_formed = apply_cgroup(record);
      break;
    case RecordType::aux:
      mention(record, record.pid, record.tid);
      break;
    default:
      break;
  }
  if (!well_formed) ++counters_->malformed_records;
  cpus_[record.cpu].last_heard = record.stamp;
}

bool SideBand::apply_comm(const KernelRecord& record, BatchWriter& out) {
  ByteCursor cursor(record.record.body);
  const auto pid = cursor.read<Pid>();
  const auto tid = cursor.read<Tid>();
  if (!cursor.ok() || tid == kNoTid) return cursor.ok();
  const bool is_exec = record.record.has(MiscBit::exec);
  if (is_exec) history_.exec(record.stamp, pid);
  if (is_exec) binaries_->begin_process(pid);
  history_.rename(record.stamp, pid, tid, std::string(cursor.padded_text(cursor.rest().size())));
  if (is_exec) cgroups_.forget(tid);
  if (is_exec) missed_.forget(pid);
  cgroups_.runs(record.stamp, pid, tid);
  // Threads that were there before the recording are no events.
  if (is_exec || record.time != kNoTime) {
    add_event(record, pid, tid, {.kind = is_exec ? TaskEvent::Kind::exec : TaskEvent::Kind::rename}, out);
  }
  return true;
}

bool SideBand::apply_fork_or_exit(const KernelRecord& record, BatchWriter& out) {
  ByteCursor cursor(record.record.body);
  const auto [pid, parent_pid] = cursor.read<std::array<Pid, 2>>();
  const auto [tid, parent_tid] = cursor.read<std::array<Tid, 2>>();
  if (!cursor.ok() || tid == kNoTid) return cursor.ok();
  cgroups_.forget(tid);
  missed_.forget(Pid{raw(tid)});
  if (record.record.type == RecordType::exit) {
    samples_.stop_waiting_for(tid, out);
    add_event(record, pid, tid, {.kind = TaskEvent::Kind::exit}, out);
    history_.exit(record.stamp, tid);
    return true;
  }
  const bool happened = !record.record.has(MiscBit::made_up_fork);
  history_.fork(record.stamp, pid, tid, parent_pid, parent_tid, happened);
  if (happened && pid != parent_pid) part_from_parent(record, pid, parent_pid);
  cgroups_.runs(record.stamp, pid, tid);
  if (happened) add_event(record, pid, tid, {.parent_pid = parent_pid, .parent_tid = parent_tid}, out);
  return true;
}

bool SideBand::apply_switch(const KernelRecord& record, BatchWriter& out) {
  const RecordType type = record.record.type;
  const bool leaves = type != RecordType::itrace_start && record.record.has(MiscBit::switch_out);
  Switch next{record.stamp, record.pid, record.tid};
  if (type == RecordType::itrace_start || (type == RecordType::cpu_switch && leaves)) {
    ByteCursor cursor(record.record.body);
    next.pid = cursor.read<Pid>();
    next.tid = cursor.read<Tid>();
    if (!cursor.ok()) return false;
  }
  mention(record, next.pid, next.tid);
  // A plain switch-out does not say who comes next, and nothing is traced until a switch-in does.
  if (record.cpu != kNoCpu && !(type == RecordType::task_switch && leaves))
    switches_.add(record.cpu, next, type == RecordType::itrace_start);
  if (type != RecordType::itrace_start) {
    seen_switch_ = true;
    add_switch_event(record, leaves ? TaskEvent::Kind::switch_out : TaskEvent::Kind::switch_in, out);
  }
  return true;
}

bool SideBand::apply_cgroup(const KernelRecord& record) {
  ByteCursor cursor(record.record.body);
  const auto id = cursor.read<CgroupId>();
  if (cursor.ok()) cgroups_.define(record.stamp, id, cursor.padded_text(cursor.rest().size()));
  return cursor.ok();
}

bool SideBand::apply_lost(const KernelRecord& record, BatchWriter& out) {
  ByteCursor cursor(record.record.body);
  cursor.u64();  // The event's id.
  const std::uint64_t count = cursor.u64();
  if (!cursor.ok()) return false;
  counters_->lost_records += count;
  lost_records_ += count;
  out.add(kNoCpu, {.time = record.time,
                   .origin = out.index_of(Origin{.cpu = record.cpu}),
                   .cause = GapCause::lost_records,
                   .amount = count});
  // Switches may be among the lost. The report itself names the thread that was running by then.
  if (record.cpu != kNoCpu && seen_switch_) {
    switches_.add(record.cpu, {.time = cpus_[record.cpu].last_heard + Time{1}});
    switches_.add(record.cpu, {record.stamp, record.pid, record.tid});
  }
  return true;
}

bool SideBand::apply_lost_samples(const KernelRecord& record, BatchWriter& out) {
  ByteCursor cursor(record.record.body);
  std::uint64_t count = cursor.u64();
  // What a filter dropped was not wanted.
  if (record.record.has(MiscBit::filtered_by_bpf)) return cursor.ok();
  // perf appends totals at time 0. They repeat the LOST records, but the last loss can have none.
  if (record.time == kNoTime) {
    const std::uint64_t repeated = std::min(count, lost_records_);
    lost_records_ -= repeated;
    count -= repeated;
  }
  counters_->lost_samples += count;
  if (count != 0) {
    out.add(kNoCpu, {.time = record.time,
                     .origin = out.index_of(Origin{.cpu = record.cpu}),
                     .cause = GapCause::lost_samples,
                     .amount = count});
  }
  return cursor.ok();
}

void SideBand::add_missed_program(const KernelRecord& record, Pid pid, Tid tid) {
  std::optional found = missed_.check(record, pid, tid);
  if (!found) return;
  for (MappingRequest& request : found->mappings) {
    request.time = record.time;
    history_.map(record.stamp, pid, binaries_->map(request));
  }
  if (found->comm.empty()) return;
  history_.rename(found->named_since, pid, tid, std::move(found->comm));
  cgroups_.forget(tid);
  ++threads_changed_;
}

void SideBand::mention(const KernelRecord& record, Pid pid, Tid tid) {
  if (may_be_live_) add_missed_program(record, pid, tid);
  CpuState& cpu = cpus_[record.cpu];
  if (is_current(cpu, pid, tid)) return;
  history_.mention(record.stamp, pid, tid);
  cgroups_.runs(record.stamp, pid, tid);
  cpu = {.last_heard = cpu.last_heard, .pid = pid, .tid = tid, .as_of = threads_changed_};
}

OriginIndex SideBand::origin_of(const KernelRecord& record, Pid pid, Tid tid, BatchWriter& out) {
  const ThreadLife* life = history_.thread_at(tid, record.stamp);
  if (life == nullptr) return out.index_of(Origin{.cpu = record.cpu, .pid = pid, .tid = tid});
  return out.index_of(
      Origin{.cpu = record.cpu, .pid = pid, .tid = tid, .comm = life->comm, .cgroup = life->cgroup});
}

void SideBand::add_event(const KernelRecord& record, Pid pid, Tid tid, TaskEvent event, BatchWriter& out) {
  event.time = record.time;
  event.origin = origin_of(record, pid, tid, out);
  out.add(event);
}

// A record from before the newest can belong under an earlier name, so only those in order use what is kept.
void SideBand::add_switch_event(const KernelRecord& record, TaskEvent::Kind kind, BatchWriter& out) {
  CpuState& cpu = cpus_[record.cpu];
  if (record.stamp != now_ || !is_current(cpu, record.pid, record.tid))
    return add_event(record, record.pid, record.tid, {.kind = kind}, out);
  if (std::exchange(cpu.batch, out.batch().serial) != out.batch().serial)
    cpu.origin = origin_of(record, record.pid, record.tid, out);
  out.add(TaskEvent{.time = record.time, .origin = cpu.origin, .kind = kind});
}

void SideBand::trim(Time needed_from, std::size_t budget) {
  constexpr std::size_t kLeastGrowth = std::size_t{256} << 10U;
  // A program that has ended keeps its file open until then, however little the history grows.
  constexpr Time kLongestPause = std::chrono::seconds(10);
  const std::size_t growth = minus_or_zero(memory(), memory_after_trim_);
  const bool due = now_ - trimmed_at_ > kLongestPause && memory_after_trim_ < kLeastGrowth * 16;
  if (growth < std::max(kLeastGrowth, memory_after_trim_ / 4) && !due) return;

  // perf writes these samples at the very end, for threads that may have long gone.
  const bool off_cpu = std::ranges::any_of(
      info_->events.events(), [](const EventAttr& event) { return event.name.starts_with("offcpu-time"); });
  const Time before = off_cpu ? kNoTime : std::min(needed_from, now_);
  history_.forget_before(before);
  switches_.forget_before(before);
  if (history_.memory() + switches_.memory() > budget) give_up_history(before, budget);
  memory_after_trim_ = memory();
  trimmed_at_ = now_;
  ++threads_changed_;
  binaries_->release_unused();
  samples_.release_unused();
}

// What lives and what has ended can each keep half, so that neither crowds the other out.
void SideBand::give_up_history(Time needed_from, std::size_t budget) {
  const auto taken = [this] { return history_.memory() + switches_.memory(); };
  const std::size_t goal = budget / 4 * 3;
  const std::size_t ended = minus_or_zero(taken(), history_.memory_of_living(now_));
  if (history_.give_up_idle(now_, std::max(goal / 2, minus_or_zero(goal, ended)))) {
    warnings_.add(
        "there are more threads and mappings than --memory has room for, so the idlest were "
        "forgotten; if one runs again, it leaves a gap. Raise --memory");
  }
  constexpr int kMostHalvings = 8;
  oldest_kept_ = std::min(std::max(oldest_kept_, needed_from), now_);
  for (int halvings = 1; taken() > goal && oldest_kept_ != now_; ++halvings) {
    oldest_kept_ = halvings == kMostHalvings ? now_ : now_ - ((now_ - oldest_kept_) / 2);
    history_.give_up_before(oldest_kept_);
    switches_.forget_before(oldest_kept_);
  }
}

}  // namespace tracepipe
