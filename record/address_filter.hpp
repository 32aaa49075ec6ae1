#pragma once

#include "record/child.hpp"

namespace tracepipe {

// perf's filters for a function of a file, one for each overload or copy. It can be named as reports show it.
// With `file_is_here` false, the name is left for perf to find.
[[nodiscard]] Words address_filters_for(const std::string& function, const std::string& file,
                                        bool file_is_here);

}  // namespace tracepipe
