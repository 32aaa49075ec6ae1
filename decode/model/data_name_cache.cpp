#include "decode/model/data_name_cache.hpp"

namespace tracepipe {

void DataNameCache::clear() {
  slots_.assign(kShifts.size() * (slot_mask_ + 1), {});
  known_.clear();
  found_.clear();
}

void DataNameCache::meet(const DataNames& names, Pid pid, KnownAsker& known) {
  if (slots_.empty()) clear();
  known = {names.serial(),
           {&names, pid, {pid == kNoPid ? 0 : names.version_of(pid), names.version_of(kNoPid)}}};
}

const DataNameCache::Found& DataNameCache::search(const DataNames& names, Pid pid, std::uint64_t version,
                                                  Address address, Time time) {
  constexpr std::size_t kMostFound = std::size_t{1} << 16U;
  constexpr Address kKernelStart = Address{1} << 63U;
  constexpr std::size_t kMostSlotsPerLevel = 2048;
  if (++searches_ > slots_.size() && slot_mask_ + 1 < kMostSlotsPerLevel) {
    slot_mask_ = (4 * slot_mask_) + 3;
    slots_.assign(kShifts.size() * (slot_mask_ + 1), {});
  }
  auto known = known_.lower_bound({version, address});
  if (known == known_.end() || !known->second.holds(version, address, time)) {
    if (found_.size() == kMostFound) clear();
    const bool in_kernel = address >= kKernelStart;
    if (in_kernel) pid = kNoPid;
    DataRange range;
    const bool can_ask = in_kernel || pid != kNoPid;
    // What has no time gets the last state that is known.
    const Time when = time == kNoTime ? kEndOfTime - Time{1} : std::min(time, kEndOfTime - Time{1});
    if (can_ask) range = names.find(pid, address, when);
    range.narrow(address, kKernelStart, kKernelStart);
    if (can_ask && observer_) observer_(pid, address, when, range);
    if (time == kNoTime) {
      range.from = kNoTime;
      range.until = kNoTime + Time{1};
    } else {
      range.from = std::max(range.from, kNoTime + Time{1});
    }
    const Slot slot{version,
                    range.first,
                    range.last - range.first,
                    range.from,
                    range.until - range.from,
                    &found_.emplace_back(Found{std::move(range.data)})};
    known = known_.insert_or_assign({version, range.last}, slot).first;
  }

  // Of the ranges that share a slot's addresses, it keeps the one that has the most of them.
  const Slot& slot = known->second;
  for (std::size_t level = 0; level < kShifts.size(); ++level) {
    const Address low = address >> kShifts[level] << kShifts[level];
    const Address high = low + ((Address{1} << kShifts[level]) - 1);
    const auto share_of = [&](const Slot& one) -> std::uint64_t {
      const Address first = std::max(one.first, low);
      const Address last = std::min(one.first + one.span, high);
      return first <= last && one.holds(version, first, time) ? last - first + 1 : 0;
    };
    Slot& place = slot_for(level, version, address);
    if (level + 1 == kShifts.size() || share_of(slot) > share_of(place)) place = slot;
  }
  return *slot.found;
}

}  // namespace tracepipe
