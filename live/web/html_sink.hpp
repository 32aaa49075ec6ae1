#pragma once

#include "decode/model/sink.hpp"
#include "sinks/analysis/code/source_files.hpp"

namespace tracepipe {

// -o html: the page, with the answers to its queries about the whole input inside it. `stack_depth` is as
// for flame_grouping().
[[nodiscard]] std::unique_ptr<Sink> make_html_sink(std::string path, std::uint32_t stack_depth,
                                                   SourcePlaces sources);

}  // namespace tracepipe
