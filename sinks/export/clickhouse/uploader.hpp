// Puts steps into the tables so that each counts once, however often and in whatever lengths it is sent.
//
// The server is asked what it holds for their time. A step that is there is left out, and one that history
// has merged takes the place of those parts of it that are there. ClickHouse has no transactions, so the
// requests come in an order in which any of them can be the last:
//
//   names -> withdraw old steps -> steps -> withdraw old counts -> counts
//
// One event's counts for one step are in one block of one shard, and so arrive whole or not at all. If the
// answer is lost and they come twice, the rows replace each other.
#pragma once

#include <tsl/robin_set.h>

#include "sinks/export/clickhouse/step_rows.hpp"

namespace tracepipe::clickhouse {

// Failures throw an Error, and it takes a new Uploader to go on.
class Uploader {
 public:
  struct Outcome {
    std::size_t new_steps = 0;
    bool conflict = false;  // The server has other counts for one of them, which stay.
  };

  // Creates the tables that are missing.
  explicit Uploader(Database& database);

  Outcome upload(std::span<const PlacedStep> steps, const history::Opening& opening, const Source& source);
  [[nodiscard]] bool has_step(std::uint64_t source, Stretch stretch);

 private:
  void add_missing(const Table& table, const NameRows::ById& rows);

  Database& database_;
  tsl::robin_set<std::uint64_t, WordHash> known_names_;  // The server has these.
  std::chrono::steady_clock::time_point known_since_ = std::chrono::steady_clock::now();
};

}  // namespace tracepipe::clickhouse
