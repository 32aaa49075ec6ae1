#pragma once

#include <map>

#include "decode/binaries/jit/unnamed_code.hpp"
#include "decode/model/batch.hpp"
#include "ingest/counters.hpp"

namespace tracepipe {

// What a binary meant to the trace.
struct BinaryUse {
  BinaryIdentity identity;
  bool ran = false;              // Trace was decoded with its code.
  bool needed = false;           // Trace that is stored undecoded may run through it.
  std::uint64_t gaps = 0;        // For want of it.
  std::uint64_t lost_bytes = 0;  // Of trace, in those gaps.
  std::uint64_t contradictions = 0;
};

// Counts what has been decoded or read, before any filter.
class Tally {
 public:
  static constexpr std::size_t kMostListed = 4096;  // Binaries, besides those that cost trace.

  void add_mappings(const Batch& batch);
  void add(const Batch& batch, const Span& span);
  void add(const Tally& other);

  // Only the counts of samples and gaps.
  [[nodiscard]] const Counters& counters() const { return counters_; }
  // By path and build id. Past a limit, further ones are listed only if they cause a gap.
  [[nodiscard]] const std::map<std::pair<std::string, std::string>, BinaryUse>& binaries() const {
    return binaries_;
  }
  [[nodiscard]] const UnnamedCode& unnamed_code() const { return unnamed_code_; }
  [[nodiscard]] std::uint64_t undecoded_bytes() const { return undecoded_bytes_; }
  [[nodiscard]] Time first_time() const { return first_time_; }
  [[nodiscard]] Time last_time() const { return last_time_; }

 private:
  BinaryUse* use_of(const Binary& binary, std::size_t limit);
  void add_gap(const Batch& batch, const Gap& gap);

  Counters counters_;
  std::map<std::pair<std::string, std::string>, BinaryUse> binaries_;
  UnnamedCode unnamed_code_;
  std::uint64_t undecoded_bytes_ = 0;
  Time first_time_ = kEndOfTime;
  Time last_time_ = kNoTime;
};

}  // namespace tracepipe
