#pragma once

#include "sinks/analysis/report_options.hpp"

namespace tracepipe {

// The tables of `tracepipe report`, in the options' format. The profile must have the options' grouping.
[[nodiscard]] std::string report_text(const Profile& profile, const ReportOptions& options,
                                      TableHeader header);

// Applies --symbols to the counts, since ETM's calls and stacks need the flow outside those functions too.
[[nodiscard]] Profile within_symbols(Profile profile, const std::vector<std::string>& patterns,
                                     TableHeader& header);

// What the options ask for and the profile cannot give, and why.
[[nodiscard]] std::vector<std::string> report_warnings(const Profile& profile, const ReportOptions& options);

}  // namespace tracepipe
