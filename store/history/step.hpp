// What a history holds, in the terms in which it is stored. See docs/history-format.md.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decode/model/binary.hpp"
#include "ingest/recording.hpp"

namespace tracepipe::history {

// A stretch of one run of perf. Each range includes its start and not its end.
struct StepTimes {
  std::uint32_t stream = 0;  // The ring's number for that run.
  Time from{};
  Time to{};
  // The part of it in which the capture ran. Empty for samples that came after their step was written.
  Time captured_from{};
  Time captured_to{};
  std::optional<std::int64_t> wall_offset;  // Add it to these times to get the wall clock's.

  // Since 1970 if the wall clock is known, and else as it is.
  [[nodiscard]] Time placed(Time time) const {
    return time + Time{static_cast<std::uint64_t>(wall_offset.value_or(0))};
  }
  [[nodiscard]] Time captured() const { return captured_to - captured_from; }
  [[nodiscard]] Time start() const { return captured() == Time{} ? from : captured_from; }
  bool operator==(const StepTimes&) const = default;
};

// What all steps of a segment share.
struct Opening {
  Time step{};            // Their usual length.
  std::uint64_t cap = 0;  // Of the history, when they were written.
  TraceKind trace = TraceKind::none;
  std::string host;
  std::string itrace;
  std::string filter;
  bool triggered = false;  // The ring got only the trace around triggers.

  bool operator==(const Opening&) const = default;
};

// A position in one of a segment's tables. In each, 0 is "none": the empty text, or an entry of zeros.
using Id = std::uint32_t;

struct Names {
  struct File {
    Id path = 0;
    Id build_id = 0;
    bool kernel = false;
    std::vector<LoadSegment> segments;
  };
  struct Function {
    Id file = 0;
    Id name = 0;
    FileOffset start = 0;
  };
  struct Frame {
    Id function = 0;
    Id caller = 0;
  };
  struct Owner {
    std::uint8_t event_kind = 0;  // 0 ETM, 1 SPE, 2 any other.
    Id event = 0;
    Id comm = 0;
    Id cgroup = 0;
    Id container = 0;
  };
  // What a row counts.
  struct Key {
    Id owner = 0;
    Id frame = 0;
    FileOffset offset = 0;  // Of one instruction, or 0 for the rest of the function.
  };

  std::vector<std::string> texts{1};
  std::vector<File> files{1};
  std::vector<Function> functions{1};
  std::vector<Frame> frames{1};
  std::vector<Owner> owners{1};
  std::vector<Key> keys{1};
};

// One step's rows, a column at a time.
struct Counts {
  static constexpr std::size_t kSamples = 0;
  static constexpr std::size_t kPeriod = 1;

  // A part of a row's count, or for gaps of the step's.
  struct Share {
    std::uint32_t row = 0;
    std::uint32_t what = 0;
    std::uint64_t count = 0;
  };

  std::vector<Id> keys;                              // In rising order.
  std::vector<std::vector<std::uint64_t>> measures;  // Each has a number for every row, or is empty.
  // These are sorted by row, and then by `what`.
  std::vector<Share> latencies;  // By the highest latency of a bucket.
  std::vector<Share> sources;    // By the text that names the data source.
  std::vector<Share> gaps;       // By cause, all in row 0.
  std::uint64_t lost_records = 0;
  std::uint64_t lost_samples = 0;
  std::uint8_t latency_bits = 0;  // How many leading bits of a latency tell buckets apart.
};

}  // namespace tracepipe::history
