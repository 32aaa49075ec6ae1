// What the paths on the command line lead to.
#pragma once

#include "cli/options.hpp"

namespace tracepipe {

inline constexpr std::size_t kBytesToTellForm = 16;

[[nodiscard]] bool is_folder(const std::string& path);

// perf writes a folder for --kcore, which has one file of records, and for --threads, which has many.
// This gives the file of the first, throws an Error for the second, and leaves any other path as it is.
[[nodiscard]] std::string resolve_perf_folder(const std::string& path);

// Of all inputs, if they are files that do not grow.
[[nodiscard]] std::optional<std::uint64_t> total_size(const Options& options);

// Throws an Error if the output would garble the terminal or destroy an input.
void refuse_unsafe_output(const OutputSpec& output, const Options& options);

[[nodiscard]] bool stdout_is_file();

}  // namespace tracepipe
