#pragma once

#include <chrono>
#include <string>

#include "base/types.hpp"
#include "decode/etm/engine_choice.hpp"
#include "sinks/stages/trigger/trigger_options.hpp"

namespace tracepipe {

enum class OverloadPolicy : std::uint8_t { block, defer, drop };

struct PipelineSettings {
  Time window = std::chrono::seconds(2);  // kEndOfTime sorts as far as memory allows.
  Time resolution = std::chrono::nanoseconds(100);
  std::uint64_t memory = std::uint64_t{256} << 20U;
  TriggerOptions triggers;  // Their memory is taken out of `memory`.
  unsigned workers = 1;
  std::chrono::nanoseconds flush = std::chrono::seconds(1);
  EngineChoice engine = EngineChoice::automatic;
  OverloadPolicy overload = OverloadPolicy::block;
  bool defer = false;        // Store all ETM trace undecoded.
  bool keep_missing = true;  // Store trace that met a missing binary.
  bool trust_timestamps = false;
  bool ignore_timestamps = false;
  std::string control;  // perf's control FIFO, and after a comma its acknowledgement FIFO.
  std::chrono::nanoseconds commit_every{};  // How often to stop and start the trace; 0 for never.
  // After a signal, how long perf has to write its last buffers.
  std::chrono::nanoseconds drain_time = std::chrono::seconds(5);
};

}  // namespace tracepipe
