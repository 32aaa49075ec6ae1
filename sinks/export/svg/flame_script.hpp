#pragma once

#include <string_view>

namespace tracepipe {

// The text of flame_svg.js.
[[nodiscard]] std::string_view flame_script();

}  // namespace tracepipe
