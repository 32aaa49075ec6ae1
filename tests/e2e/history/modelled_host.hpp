// A made-up host that is sampled for minutes on end, and what it really did.
#pragma once

#include <map>

#include "tests/support/files.hpp"
#include "tests/support/process.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/a64.hpp"
#include "tests/synth/elf_image.hpp"
#include "tests/synth/random.hpp"
#include "tests/synth/recordings.hpp"

namespace e2e {

using namespace support;
using Counts = std::map<std::string, std::uint64_t>;

inline std::uint64_t total_of(const Counts& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0},
                         [](std::uint64_t sum, const auto& entry) { return sum + entry.second; });
}

inline Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class ModelledHost {
 public:
  static constexpr std::uint64_t kSecond = 1'000'000'000;
  static constexpr std::uint64_t kMinute = 60 * kSecond;
  static constexpr std::uint64_t kBoot = 100 * kSecond;
  static constexpr std::uint64_t kMidnight = 1'772'409'600 * kSecond;  // 2026-03-02T00:00Z

  // Its functions are f0, f1 and so on, and all are called by `caller`. Minute 0 starts at midnight.
  explicit ModelledHost(const TempDir& dir, unsigned functions = 20, std::uint64_t first_minute = 0,
                        const std::string& caller = "main")
      : stream_(synth::sample_stream(
            {{.name = "cpu-clock",
              .sample_type = synth::field::kUsual | synth::field::kPeriod | synth::field::kCallchain}})),
        first_minute_(first_minute) {
    synth::ElfImage image;
    image.build_id.replace(0, 2, std::to_string(10 + (functions % 90)));
    const std::vector<std::uint32_t> code(2 + (functions % 3), synth::a64::kNop);
    caller_ = image.function(caller, code) + 4;
    for (unsigned index = 0; index < functions; ++index)
      starts_.push_back(image.function("f" + std::to_string(index), code));
    const std::string path = "/bin/app" + std::to_string(functions);
    dir.write("symfs" + path, image.bytes());
    stream_.clock_data(kMidnight + (first_minute * kMinute), kBoot);
    stream_.comm({}, "app").mmap({}, image.mapping(path));
  }

  // Adds `count` samples to a minute, of one function or of any.
  void run(std::uint64_t minute, std::uint64_t count, std::optional<unsigned> only = {},
           unsigned padding = 0) {
    for (std::uint64_t index = 0; index < count; ++index) {
      const unsigned function = only ? *only : random_.below(starts_.size());
      synth::PmuSample sample{.ip = starts_[function],
                              .period = 1000,
                              .callchain = {synth::kUserContext, starts_[function], caller_}};
      // Addresses outside any binary fill a ring and hardly a history.
      for (unsigned left = padding; left != 0; --left)
        sample.callchain.push_back((random_.next() >> 18U) | (1ULL << 40U));
      stream_.sample({.time = kBoot + ((minute - first_minute_) * kMinute) + (index * kMinute / count)},
                     sample);
      ++truth_[minute]["f" + std::to_string(function)];
    }
    stream_.round().round();
  }
  void lose_records(std::uint64_t minute) {
    stream_.lost({.time = kBoot + ((minute - first_minute_) * kMinute) + 1}, 7);
  }

  [[nodiscard]] synth::Buffer take() { return stream_.take(); }

  // By function, for the minutes from `first` up to but not including `end`.
  [[nodiscard]] Counts truth(std::uint64_t first = 0, std::uint64_t end = UINT64_MAX) const {
    Counts sum;
    for (auto minute = truth_.lower_bound(first); minute != truth_.lower_bound(end); ++minute) {
      for (const auto& [name, count] : minute->second) sum[name] += count;
    }
    return sum;
  }

 private:
  synth::PerfStream stream_;
  std::uint64_t first_minute_;
  std::uint64_t caller_ = 0;
  std::vector<std::uint64_t> starts_;
  synth::Random random_{1};
  std::map<std::uint64_t, Counts> truth_;
};

}  // namespace e2e
