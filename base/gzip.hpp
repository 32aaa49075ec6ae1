#pragma once

#include <string>

namespace tracepipe {

// At the fastest level. Throws an Error.
[[nodiscard]] std::string gzipped(std::string plain);

}  // namespace tracepipe
