// `calls`: how often each function was called and how long that took, or every call of one function.
#pragma once

#include <memory>

#include "decode/model/sink.hpp"
#include "sinks/analysis/table_format.hpp"
#include "sinks/stages/filter.hpp"

namespace tracepipe {

class CallTimeline;

struct CallsOptions {
  std::string symbol;         // Empty for all functions.
  Filter code;                // Only the functions that its binaries and symbols name.
  std::uint32_t slowest = 0;  // How many calls to list; 0 for none.
  bool tree = false;
  TableFormat format = TableFormat::text;
  std::uint32_t limit = 0;
  std::string path = "-";
  std::size_t memory = 0;  // For rows that wait for an earlier call to end.
};

// `timeline`, which can be null, gets the slowest calls, or else all of the symbol's.
[[nodiscard]] std::unique_ptr<Sink> make_calls_sink(CallsOptions options,
                                                    std::unique_ptr<CallTimeline> timeline);

}  // namespace tracepipe
