#pragma once

#include <string>
#include <string_view>

namespace tracepipe {

// A symbol's name as perf shows it: demangled, without return type, parameters or qualifiers.
// An ending such as "@plt" is kept, and a name that is not mangled is returned as it is.
[[nodiscard]] std::string demangle(std::string_view name);

// "f" for a compiler's copy of it, such as "f.isra.0".
[[nodiscard]] std::string_view without_copy_suffix(std::string_view name);
// "f" for a part that a compiler has split off, "f.cold" or "f.part.0".
[[nodiscard]] std::string_view without_part_suffix(std::string_view name);

}  // namespace tracepipe
