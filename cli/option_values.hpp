// The values of options. Each function throws an Error that names the option and the form expected.
#pragma once

#include <string_view>

#include "cli/options.hpp"

namespace tracepipe {

[[nodiscard]] std::uint64_t size_value(std::string_view option, std::string_view text, std::uint64_t least);
[[nodiscard]] std::chrono::nanoseconds duration_value(std::string_view option, std::string_view text,
                                                      std::chrono::nanoseconds least);
// "0-3,8"
[[nodiscard]] std::vector<Cpu> cpu_list_value(const std::vector<std::string>& items);

// Each "[FORMAT:]PATH", and what the command writes by itself.
[[nodiscard]] std::vector<OutputSpec> outputs_value(Command command, const std::vector<std::string>& given);

[[nodiscard]] inline bool is_stored(const OutputSpec& output) {
  return output.format == "tpz" || output.format == "ring";
}

}  // namespace tracepipe
