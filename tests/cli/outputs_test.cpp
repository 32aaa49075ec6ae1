#include "cli/outputs.hpp"

#include "tests/catch.hpp"

namespace tracepipe {

TEST_CASE("only files count as outputs that can fill a disk", "[outputs]") {
  std::vector<OutputSpec> outputs;
  for (const char* typed : {"run.tpz", "ring:trace", "clickhouse:http://example.invalid/db", "null", "csv:-"})
    outputs.push_back(output_value(typed, "tpz"));
  CHECK(growing_paths(outputs) == std::vector<std::string>{"run.tpz", "-"});
}

}  // namespace tracepipe
