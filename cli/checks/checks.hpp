// Warnings of what was asked for and will not happen, or not as it seems. -q hides none of them.
#pragma once

#include "cli/session.hpp"

namespace tracepipe {

// For an -o such as out.json or csv, which names a format and gets the default one.
void warn_of_output_name(const std::string& typed, const OutputSpec& output);

// Says at once what the options alone show.
void warn_of_surprises(const Options& options, const SessionPlan& plan);

// These watch the input, and warn through Sink::describe(). Each is null if there is nothing to watch for.

// A filter that matches nothing, with the nearest names or the time that there is. By the end,
// `from_history` says how many samples the summaries gave, if any were asked.
[[nodiscard]] std::unique_ptr<Sink> check_filter(const Filter& filter, const Options& options,
                                                 const std::optional<std::uint64_t>& from_history);
// Letters of --itrace, fields and call stacks that the input cannot give.
[[nodiscard]] std::unique_ptr<Sink> check_view(const Options& options, const SessionPlan& plan);
// Samples that have no function for lack of their binary.
[[nodiscard]] std::unique_ptr<Sink> check_names(const SessionPlan& plan);

}  // namespace tracepipe
