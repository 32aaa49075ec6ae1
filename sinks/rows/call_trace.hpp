#pragma once

#include <memory>
#include <optional>

#include "decode/model/sink.hpp"
#include "sinks/stages/filter.hpp"

namespace tracepipe {

// `script --call-trace`: a line of text for each call, return, exception and gap, indented by its depth.
// With `last`, only so many lines for each thread. The binaries and symbols of `code` choose whose calls
// get lines.
[[nodiscard]] std::unique_ptr<Sink> call_trace_sink(std::string path, std::optional<std::uint32_t> last,
                                                    Filter code);

}  // namespace tracepipe
