// The outputs that are made of an Aggregator's profile, once the input has ended.
#pragma once

#include <memory>

#include "decode/model/sink.hpp"
#include "sinks/analysis/report_options.hpp"
#include "sinks/stages/itrace.hpp"

namespace tracepipe {

// Of `view`, only the call stacks matter. If it is absent, the first recording's own applies.
[[nodiscard]] std::unique_ptr<Sink> make_report_sink(std::string path, const std::optional<Itrace>& view,
                                                     ReportOptions options);
[[nodiscard]] std::unique_ptr<Sink> make_pprof_sink(std::string path, const std::optional<Itrace>& view);
[[nodiscard]] std::unique_ptr<Sink> make_svg_sink(std::string path, const std::optional<Itrace>& view);
[[nodiscard]] std::unique_ptr<Sink> make_folded_sink(std::string path, const std::optional<Itrace>& view);

}  // namespace tracepipe
