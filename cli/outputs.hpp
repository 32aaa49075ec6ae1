// Turns the options into sinks. Nothing is created on disk before Sink::begin().
#pragma once

#include <memory>
#include <vector>

#include "cli/options.hpp"
#include "decode/model/sink.hpp"

namespace tracepipe {

// One entry of the table in outputs.cpp.
struct OutputFormat {
  enum class Kind : std::uint8_t {
    stored,   // Flushing syncs it, and it can keep undecoded trace.
    rows,     // A record for each sample.
    profile,  // Sums, whose call stacks are deeper by default.
  };

  std::string_view name;
  std::string_view suffixes;  // Beside ".NAME", with commas between them.
  Kind kind;
  bool binary;  // It would garble a terminal.
  // Throws an Error for bad usage.
  std::unique_ptr<Sink> (*make)(const OutputSpec& output, const Options& options);
};

// Null if there is none of that name.
[[nodiscard]] const OutputFormat* find_format(std::string_view name);
[[nodiscard]] std::vector<std::string> format_names();

// "[FORMAT:]PATH". Throws an Error for a format that is not known.
[[nodiscard]] OutputSpec output_value(const std::string& text, std::string_view default_format);

[[nodiscard]] std::unique_ptr<Sink> make_output(const OutputSpec& output, const Options& options);
// A ring, and the sink of --history or null. Each recording must begin in that order.
[[nodiscard]] std::pair<std::unique_ptr<Sink>, std::unique_ptr<Sink>> make_ring_and_history(
    const OutputSpec& output, const Options& options);
[[nodiscard]] bool is_stored(const OutputSpec& output);

// Of the outputs that can fill a disk of this machine. A ring looks after its own size.
[[nodiscard]] std::vector<std::string> growing_paths(const std::vector<OutputSpec>& outputs);

}  // namespace tracepipe
