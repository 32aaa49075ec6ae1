#pragma once

#include "base/error.hpp"
#include "cli/options.hpp"

namespace tracepipe {

// Prints the answer to one of the page's queries, which page/server.js makes. It reads the inputs as any
// other command does.
[[nodiscard]] ExitStatus answer_query(Options options, const std::string& text);

}  // namespace tracepipe
