#pragma once

#include <deque>
#include <functional>
#include <map>

#include "base/hash.hpp"
#include "decode/model/data_names.hpp"

namespace tracepipe {

// Names data addresses with one search for each distinct range, however large or small the ranges are.
class DataNameCache {
 public:
  // Sees each range that had to be searched for, and may narrow it around the address and the time.
  using Observer = std::function<void(Pid pid, Address address, Time time, DataRange& range)>;

  struct Found {
    DataName data;
    std::uint64_t serial = next_serial();  // For caches of what follows from `data`.
  };

  explicit DataNameCache(Observer observer = {}) : observer_(std::move(observer)) {}

  // Whose addresses are asked for, worked out once for many of them.
  struct Asker {
    const DataNames* names = nullptr;
    Pid pid = kNoPid;
    std::array<std::uint64_t, 2> versions{};  // Of its process and of the kernel.
  };

  [[nodiscard]] Asker asker_for(const DataNames& names, Pid pid) {
    KnownAsker& known = askers_[((names.serial() * 61) + static_cast<std::uint32_t>(pid)) % kAskers];
    if (known.names != names.serial() || known.asker.pid != pid) [[unlikely]] {
      meet(names, pid, known);
    }
    return known.asker;
  }

  // Each is valid until the next call.
  [[nodiscard]] const Found& at(const Asker& asker, Address address, Time time) {
    const std::uint64_t version = asker.versions[address >> 63U];
#pragma GCC unroll 3
    for (std::size_t level = 0; level < kShifts.size(); ++level) {
      const Slot& slot = slot_for(level, version, address);
      if (slot.holds(version, address, time)) return *slot.found;
    }
    return search(*asker.names, asker.pid, version, address, time);
  }
  [[nodiscard]] const Found& at(const DataNames* names, Pid pid, Address address, Time time) {
    return names == nullptr ? nothing_ : at(asker_for(*names, pid), address, time);
  }

  void clear();

 private:
  static constexpr std::size_t kAskers = 256;
  // A slot stands for 16 MiB, a page or a word.
  static constexpr std::array<unsigned, 3> kShifts{24, 12, 2};

  struct KnownAsker {
    std::uint64_t names = 0;  // Their serial.
    Asker asker;
  };

  struct Slot {
    std::uint64_t version = 0;
    Address first = 0;
    std::uint64_t span = 0;  // To the last address.
    Time from{};
    Time duration{};
    const Found* found = nullptr;

    [[nodiscard]] bool holds(std::uint64_t its_version, Address address, Time time) const {
      return version == its_version && address - first <= span && time - from < duration;
    }
  };

  Slot& slot_for(std::size_t level, std::uint64_t version, Address address) {
    return slots_[(((address >> kShifts[level]) + version) & slot_mask_) * kShifts.size() + level];
  }
  void meet(const DataNames& names, Pid pid, KnownAsker& known);
  const Found& search(const DataNames& names, Pid pid, std::uint64_t version, Address address, Time time);

  Observer observer_;
  Found nothing_;
  std::array<KnownAsker, kAskers> askers_{};
  // They start as few, since a cache lasts only as long as a section of a .tpz.
  std::size_t slot_mask_ = 31;
  std::vector<Slot> slots_;
  std::size_t searches_ = 0;
  std::map<std::pair<std::uint64_t, Address>, Slot> known_;  // By version and last address.
  std::deque<Found> found_;
};

}  // namespace tracepipe
