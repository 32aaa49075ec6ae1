// How far a history has been sent, and under which labels. See docs/clickhouse-schema.md.
#pragma once

#include "sinks/export/clickhouse/placed_step.hpp"

namespace tracepipe::clickhouse {

struct Bookmark {
  // All before this has been sent. Segment 0 is no place yet.
  struct Place {
    std::uint64_t segment = 0;  // For a merged one, its last number.
    unsigned level = 0;
    std::uint64_t step = 0;
    // The step before, by which to tell that neither the history nor the server has been emptied.
    Time from{};
    std::uint64_t source = 0;
    Stretch stretch;
  };

  Place place;
  // By the first run of perf that had them. A new release must not claim the steps of the one before.
  std::map<std::uint32_t, Labels> labels;

  // Empty if the history in `folder` has none. Throws an Error if it cannot be read.
  [[nodiscard]] static Bookmark read(const std::string& folder);
  // Throws an Error.
  void write(const std::string& folder) const;

  void begin_labels(std::uint32_t stream, const Labels& current);
  // Runs that are older than all labels have the oldest.
  [[nodiscard]] Labels labels_of(std::uint32_t stream) const;
};

}  // namespace tracepipe::clickhouse
