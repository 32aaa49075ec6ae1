#include "decode/process/thread_view.hpp"

namespace tracepipe {

void ThreadView::look_at(Origin who, Time time) {
  time_ = time;
  valid_from_ = Time{0};
  valid_until_ = kEndOfTime;
  found_count_ = 0;

  if (const ThreadLife* life = history_->thread_at(who.tid, time)) {
    if (who.pid == kNoPid) who.pid = life->pid;
    who.comm = life->comm;
    if (!who.cgroup) who.cgroup = life->cgroup;
    const std::span lives = history_->lives_of(who.tid);
    note_change_at(life->from);
    if (life != &lives.back()) note_change_at((life + 1)->from);
  } else if (raw(who.tid) == 0) {
    who.pid = Pid{0};
    who.comm = "swapper";
  }
  origin_ = writer_->index_of(who);

  user_ = who.pid == kNoPid ? nullptr : history_->space_of(who.pid);
  kernel_ = history_->space_of(kNoPid);
  forgotten_ = history_->may_have_forgotten(user_, time);
  if (bounds_.begin == bounds_.end) return;  // No other time will be asked about.
  for (const AddressSpace* space : {user_, kernel_}) {
    if (space == nullptr) continue;
    const auto [from, until] = space->unchanged_around(time);
    note_change_at(from);
    note_change_at(until);
  }
  for (const std::weak_ptr<JitCode>& each : history_->jit_code_of(who.pid)) {
    const std::shared_ptr jit = each.lock();
    if (!jit) continue;
    const auto [from, until] = jit->steady_around(question());
    note_change_at(from);
    note_change_at(until);
  }
}

void ThreadView::note_change_at(Time time) {
  if (time <= time_) {
    valid_from_ = std::max(valid_from_, time);
  } else {
    valid_until_ = std::min(valid_until_, time);
  }
}

ThreadView::Found ThreadView::within(const MappingPtr& area, Address address) {
  const MappingPtr code = area->jit ? area->jit->at(*area, address, question()) : nullptr;
  if (code) return {code->start, code->length, writer_->index_of(code)};
  // Other addresses in it may have names.
  if (area->jit && !needs_code_) return {area->start, 0, writer_->index_of(area->jit->unnamed_in(area))};
  return {area->start, area->length, writer_->index_of(area)};
}

// The time of a piece of trace is only known to lie between two timestamps, or within its fragment.
// So where nothing was mapped at that time, the first mapping made later in the fragment counts, and
// failing that the last one that was removed during it.
ThreadView::Found ThreadView::search(Address address) {
  struct Best {
    const MappingPtr* mapping = nullptr;
    std::uint64_t rank = 0;

    void offer(const MappingPtr& other, std::uint64_t its_rank) {
      if (mapping == nullptr || its_rank > rank) *this = {&other, its_rank};
    }
  };
  Best now;
  Best later;
  Best earlier;
  bool later_within = false;
  const auto consider = [&](Time from, Time until, const MappingPtr& mapping, std::uint64_t order) {
    if (from <= time_ && time_ < until) {
      now.offer(mapping, order);
    } else if (from <= time_) {
      earlier.offer(mapping, until.count());
    } else if (from <= bounds_.end || !bounds_.timed) {
      later.offer(mapping, ~from.count());
      later_within = later_within || from <= bounds_.end;
    }
  };
  for (const AddressSpace* space : {user_, kernel_}) {
    if (space == nullptr) continue;
    space->for_each(address, address, std::min(bounds_.begin, time_), consider);
    if (now.mapping == nullptr) continue;
    const Found found = within(*now.mapping, address);
    if (found_count_ == found_.size()) found_count_ /= 2;
    if (found.length != 0) found_[found_count_++] = found;
    return found;
  }
  // In trace without times, what is mapped after the fragment cannot have replaced anything in it.
  const MappingPtr* guess = later_within || earlier.mapping == nullptr ? later.mapping : earlier.mapping;
  met_forgotten_ = met_forgotten_ || (guess == nullptr && may_be_forgotten(address));
  return {.index = guess != nullptr ? within(*guess, address).index : kNoMapping};
}

}  // namespace tracepipe
