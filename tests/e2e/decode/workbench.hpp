// What the end-to-end tests of decoding share: a program to trace, and tracepipe's answer as tables.
#pragma once

#include <map>

#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/frames.hpp"
#include "tests/synth/program.hpp"
#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

namespace e2e {

using namespace support;
using namespace synth;

using Numbers = std::vector<std::uint64_t>;
using Rows = std::vector<Strings>;

template <class Item>
std::vector<Item> operator+(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Comparing with these, unlike asking for emptiness, shows what was there when a check fails.
inline constexpr const char* kSame = "";
inline const Strings kNoGaps;

// kSame if they are equal, and else where they part: short enough to print, unlike the lists.
[[nodiscard]] std::string difference(const Numbers& got, const Numbers& expected);
[[nodiscard]] std::string difference(const Rows& got, const Rows& expected);

[[nodiscard]] Buffer part_of(View bytes, std::size_t from, std::size_t to = SIZE_MAX);

struct Decoded {
  int status = 0;
  std::string err;
  Csv samples{""};  // The fields asked for, then "cpu".
  Strings gaps;     // Their causes, in order.
  Strings gap_cpus;
  std::map<std::string, std::uint64_t> counters;  // From --stats.

  [[nodiscard]] Numbers ips() const { return samples.numbers("ip"); }
  [[nodiscard]] Numbers ips_where(std::string_view field, int value) const;
  [[nodiscard]] Rows rows() const;  // Only the fields asked for.
  [[nodiscard]] Rows rows_by_cpu() const;
  [[nodiscard]] Strings distinct(std::string_view field) const;  // Without neighbouring repeats.
  [[nodiscard]] bool has_gap(std::string_view cause) const;
};

// Some trace that starts with a sync, and every instruction that it stands for.
struct Traced {
  Buffer bytes;
  Numbers ips;
};

struct TraceSpec {
  EtmUnit unit;
  int tid = 100;
  std::uint64_t from = 1000;  // The first and the last timestamp.
  std::uint64_t to = from + 500;
  int branches = 300;
};

[[nodiscard]] Traced trace_of(Execution& execution, const TraceSpec& spec);

class Workbench {
 public:
  static constexpr const char* kApp = "/bin/app";

  Workbench();

  // A stream in which process 100, "app", has mapped the program.
  [[nodiscard]] static PerfStream etm(const EtmSetup& setup = {});
  [[nodiscard]] static PerfStream spe(const SpeSetup& setup = {});
  [[nodiscard]] static PerfStream with_app(PerfStream stream);
  [[nodiscard]] static const Program& program();

  // The program's next stretch.
  [[nodiscard]] Traced trace(const TraceSpec& spec = {}) { return trace_of(execution_, spec); }
  // Trace from the middle of a stretch, which says nothing without the sync before it.
  [[nodiscard]] Buffer unsynced(const EtmUnit& unit = {}) { return part_of(trace({.unit = unit}).bytes, 40); }
  void install(const std::string& path, const ElfImage& image) const;

  // `view` is for --itrace; gaps are always asked for.
  [[nodiscard]] Command arguments(const std::string& fields, const std::string& view,
                                  const Command& more = {}) const;
  [[nodiscard]] Decoded read(const Result& result) const;
  [[nodiscard]] Decoded try_decode(View input, const std::string& fields, const std::string& view = "",
                                   const Command& more = {}) const;
  // These require status 0.
  [[nodiscard]] Decoded decode(View input, const std::string& fields, const std::string& view = "",
                               const Command& more = {}) const;
  [[nodiscard]] Decoded instructions(View input, const Command& more = {}) const {
    return decode(input, "ip,pid,tid", "i1i", more);
  }

  TempDir dir;
  std::string symfs = dir / "symfs";

 private:
  Execution execution_{program(), 0, 7};
};

// SPE records of thread `tid` with PCs from `pc` up, and times from `time` up in steps of `step`.
[[nodiscard]] Buffer spe_series(std::uint64_t pc, std::size_t count, std::uint64_t time,
                                std::uint64_t step = 1, std::uint32_t tid = 100);
[[nodiscard]] Numbers pc_series(std::uint64_t pc, std::size_t count);

// A recording of SPE on CPU 0 with `count` records, whose PCs are pc_series(0x401000, count).
[[nodiscard]] PerfStream simple_spe(std::size_t count);

}  // namespace e2e
