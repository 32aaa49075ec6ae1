// Warnings of what was asked for and will not happen, or not as it seems. -q hides none of them.
#pragma once

#include "cli/session.hpp"
#include "sinks/analysis/profile.hpp"

namespace tracepipe {

// For an -o such as out.json or csv, which names a format and gets the default one.
void warn_of_output_name(const std::string& typed, const OutputSpec& output);

// Says at once what the options alone show.
void warn_of_surprises(const Options& options, const SessionPlan& plan);

// For summaries of which the filter keeps nothing. `all` has their names.
[[nodiscard]] std::vector<std::string> why_no_summary_matches(const Profile& all, const Filter& filter);

// These watch the input, and warn through Sink::describe(). Each is null if there is nothing to watch for.

// A filter that matches nothing, with the nearest names or the time that there is. By the end,
// `summaries_answer` says whether summaries have matched, or have shown why they do not.
[[nodiscard]] std::unique_ptr<Sink> check_filter(const Filter& filter, const Options& options,
                                                 const bool& summaries_answer);
// Letters of --itrace, fields and call stacks that the input cannot give.
[[nodiscard]] std::unique_ptr<Sink> check_view(const Options& options, const SessionPlan& plan);
// Samples that have no function for lack of their binary.
[[nodiscard]] std::unique_ptr<Sink> check_names(const SessionPlan& plan);

}  // namespace tracepipe
