// The caches of two cores: each has a level 1 cache and a TLB, and they share a last level. All are
// direct-mapped.
#pragma once

#include <utility>

#include "tests/demo/story/cpu.hpp"

namespace demo {

// By Neoverse's codes for the source of a load.
enum class DataSource : std::uint8_t { level1 = 0x0, peer = 0x9, last_level = 0xB, memory = 0xE };

struct CacheOutcome {
  DataSource source = DataSource::level1;
  bool missed_tlb = false;
};

class Caches {
 public:
  CacheOutcome access(int core, const Access& access) {
    const std::uint64_t line = access.address / 64;
    Core& own = cores_.at(core == 0 ? 0 : 1);
    std::uint64_t& peers_copy = slot(cores_.at(core == 0 ? 1 : 0).lines, line);
    CacheOutcome outcome{.missed_tlb = !fill(own.pages, access.address / Memory::kPageSize)};
    if (!fill(own.lines, line)) {
      const DataSource farther = fill(last_level_, line) ? DataSource::last_level : DataSource::memory;
      outcome.source = peers_copy == line ? DataSource::peer : farther;
    }
    if (access.is_store && peers_copy == line) peers_copy = 0;
    return outcome;
  }

 private:
  using Tags = std::vector<std::uint64_t>;
  struct Core {
    Tags lines = Tags(1024);
    Tags pages = Tags(1024);
  };

  static std::uint64_t& slot(Tags& tags, std::uint64_t tag) { return tags[tag % tags.size()]; }
  // Whether it was there already.
  static bool fill(Tags& tags, std::uint64_t tag) { return std::exchange(slot(tags, tag), tag) == tag; }

  std::array<Core, 2> cores_;
  Tags last_level_ = Tags(32768);
};

}  // namespace demo
