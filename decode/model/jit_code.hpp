#pragma once

#include "decode/model/binary.hpp"

namespace tracepipe {

// What one process's JIT compiler has had in its anonymous memory, and when. It answers in ordinary
// mappings of ordinary binaries, so nothing after the look-up treats such code apart. Any thread may ask.
class JitCode {
 public:
  struct Question {
    Time time{};
    Time last{};              // No later time will be asked about for the same piece of trace.
    bool timed = true;        // False if these are no times, and only count records.
    bool needs_code = false;  // Else names are enough.
  };
  // From <= time < until.
  struct Period {
    Time from{};
    Time until = kEndOfTime;
  };

  virtual ~JitCode() = default;

  // The times at which at() gives the same answers.
  [[nodiscard]] virtual Period steady_around(const Question& question) = 0;
  // A mapping that holds `address` and lies within `area`, or null if nothing is known of it.
  [[nodiscard]] virtual MappingPtr at(const Mapping& area, Address address, const Question& question) = 0;
  // What stands for `area` where at() knows nothing, so that a name that comes later can be found.
  [[nodiscard]] virtual MappingPtr unnamed_in(const MappingPtr& area) = 0;
  // What stands for `area` in trace that is stored undecoded, so that its code can be found again.
  [[nodiscard]] virtual MappingPtr to_keep(const MappingPtr& area) = 0;
};

}  // namespace tracepipe
