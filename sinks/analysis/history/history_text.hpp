#pragma once

#include "sinks/analysis/history/history_input.hpp"

namespace tracepipe {

// For `info`, by label: what time a history covers, at which steps, and how long its cap will last.
[[nodiscard]] std::vector<std::pair<std::string, std::string>> describe(const HistoryInput& history);

}  // namespace tracepipe
