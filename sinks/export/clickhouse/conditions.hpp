// The filters, as conditions in SQL. Every name in them has been through literal(), and so stays data.
#pragma once

#include "sinks/export/clickhouse/schema.hpp"
#include "sinks/stages/filter.hpp"

namespace tracepipe::clickhouse {

// The value of a label, which is empty for a source that lacks it.
[[nodiscard]] std::string label_value(std::string_view key);

// For both tables.
[[nodiscard]] std::string condition_for(const Labels& labels);
// For the counts. It keeps what the filter's own tests of names keep.
[[nodiscard]] std::string condition_for(const Filter& filter);
// The rows of rare code that the filter leaves out, perhaps only because they have lost a name.
[[nodiscard]] std::string condition_for_doubtful(const Filter& filter);

}  // namespace tracepipe::clickhouse
