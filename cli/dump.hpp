#pragma once

#include <optional>

#include "ingest/error.hpp"
#include "ingest/input_reader.hpp"
#include "sinks/output_file.hpp"

namespace tracepipe {

// Lists a perf recording's records in file order, and for each AUX record a section with its packets,
// once its bytes are in. Returns what was wrong with the input, if anything.
[[nodiscard]] std::optional<Error> dump(InputReader& input, std::uint64_t memory, OutputFile& out);

}  // namespace tracepipe
