#pragma once

#include "sinks/export/clickhouse/schema.hpp"

namespace tracepipe::clickhouse {

struct FleetRows {
  Profile profile;
  bool lacks_names = false;  // A stack, function or binary is missing from its table.
};

// Has the server add up the counts that meet `condition`, and then fetches the stacks that they name.
// `label_keys` fill Context::labels. Throws an Error.
[[nodiscard]] FleetRows sum_counts(Database& database, const std::string& condition, const Grouping& grouping,
                                   const std::vector<std::string>& label_keys);

}  // namespace tracepipe::clickhouse
