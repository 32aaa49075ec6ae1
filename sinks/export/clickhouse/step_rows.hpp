// Spells steps as rows of the tables.
#pragma once

#include "base/hash.hpp"
#include "sinks/export/clickhouse/placed_step.hpp"

namespace tracepipe::clickhouse {

// Whole rows of the tables that hold each thing once, by id.
struct NameRows {
  using ById = IdMap<std::uint64_t, RowWriter>;

  ById binaries;
  ById functions;
  ById stacks;
};

// The names of a step's events, in order, with commas between them.
[[nodiscard]] std::string events_of(const PlacedStep& step);

class StepRows {
 public:
  // All of these must outlive it.
  StepRows(const PlacedStep& step, const history::Opening& opening, const Source& source,
           std::uint32_t version);

  void add_step(RowWriter& steps) const;
  // Adds to `names` what they refer to.
  void add_counts(const std::string& event, RowWriter& counts, NameRows& names);

 private:
  std::uint64_t binary_id(ModuleId id, NameRows& names);
  std::uint64_t function_id(SiteId site, NameRows& names);
  std::uint64_t stack_id(StackId stack, NameRows& names);
  [[nodiscard]] const Function& function_at(SiteId site) const;

  const PlacedStep& step_;
  const Profile& profile_;
  const history::Opening& opening_;
  RowWriter common_;  // The columns with which both tables start.
  // By their positions in the profile; 0 until they are needed.
  std::vector<std::uint64_t> binary_ids_;
  std::vector<std::uint64_t> function_ids_;
  std::vector<std::uint64_t> stack_ids_;
};

}  // namespace tracepipe::clickhouse
