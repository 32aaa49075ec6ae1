#pragma once

#include <string_view>

namespace tracepipe {

// The text of the scripts in this folder.
[[nodiscard]] std::string_view flame_script();

}  // namespace tracepipe
