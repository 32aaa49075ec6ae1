#pragma once

#include <algorithm>

#include "pipeline/settings.hpp"

namespace tracepipe {

// How --memory is shared out. Each stage keeps to its own share, and when that is full it passes its
// oldest data on. Only the reader ever waits for memory, and only for later stages: no deadlock.
struct MemoryPlan {
  explicit MemoryPlan(const PipelineSettings& settings)
      : waiting(settings.memory / 4),
        queued(settings.memory / 8),
        window(settings.memory / 4),
        history(settings.memory / 8),
        cache_per_worker(
            std::max<std::uint64_t>(settings.memory / 4 / settings.workers, std::uint64_t{2} << 20U)) {}

  std::uint64_t waiting;  // Records and trace that wait for the rest of their round.
  std::uint64_t queued;   // Jobs between the reader and the writer.
  std::uint64_t window;
  std::uint64_t history;
  std::uint64_t cache_per_worker;
};

}  // namespace tracepipe
