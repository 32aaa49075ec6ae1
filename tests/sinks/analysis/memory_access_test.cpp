#include "sinks/analysis/code/memory_access.hpp"

#include "tests/catch.hpp"

namespace tracepipe {

TEST_CASE("a pair of registers has at most 32 bytes", "[c2c]") {
  CHECK(a64_access(0x2940'0440).value().bytes == 8);   // ldp w0, w1, [x2]
  CHECK(a64_access(0xA900'0440).value().bytes == 16);  // stp x0, x1, [x2]
  CHECK(a64_access(0xAD40'0440).value().bytes == 32);  // ldp q0, q1, [x2]
  CHECK_FALSE(a64_access(0xED40'0440));                // undefined
}

}  // namespace tracepipe
