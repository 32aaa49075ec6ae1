#pragma once

#include <optional>
#include <span>

#include "cli/options.hpp"

namespace tracepipe {

// Empty if all that was asked for is help or the version, which has then been printed.
// Throws an Error for bad usage.
[[nodiscard]] std::optional<Options> parse_command_line(std::span<const char* const> arguments);

// A few lines on how to start, for someone who has run the command with nothing to read.
[[nodiscard]] std::string_view short_usage();

}  // namespace tracepipe
