// One of the two things that `diff` compares, and how it is gathered.
#pragma once

#include <memory>

#include "decode/model/sink.hpp"
#include "sinks/analysis/profile.hpp"
#include "sinks/analysis/table_header.hpp"

namespace tracepipe {

struct DiffSide {
  Profile profile;
  TableHeader header;
  Time captured{};  // For how long the capture ran within the range. 0 if the samples have no times.
  // Where the range starts once it is widened to whole steps, and on which clock.
  Time start = kNoTime;
  bool on_wall_clock = false;
};

class DiffGatherer {
 public:
  // `time` is as for --time.
  DiffGatherer(const Grouping& grouping, const std::string& time);

  // For what the filters keep. It is a SummarySink too.
  [[nodiscard]] std::unique_ptr<Sink> counter() const;
  // For all that is in the range: a container that starts late has not been busier for that.
  [[nodiscard]] std::unique_ptr<Sink> timer() const;

  // Once both have finished.
  [[nodiscard]] DiffSide take() const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

// The range of `length` that ends where this side starts, for --time.
[[nodiscard]] std::string range_before(const DiffSide& side, Time length);

}  // namespace tracepipe
