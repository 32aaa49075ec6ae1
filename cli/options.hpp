#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "decode/binaries/binary_store.hpp"
#include "pipeline/settings.hpp"
#include "sinks/analysis/code/source_files.hpp"
#include "sinks/analysis/table_format.hpp"
#include "sinks/stages/filter.hpp"
#include "sinks/stages/itrace.hpp"

namespace tracepipe {

// One -o. The format is always filled in.
struct OutputSpec {
  std::string format;
  std::string path;
};

// The command line, checked for syntax: the operands, and the options that commands share.
struct Options {
  std::vector<std::string> inputs;  // "-" is stdin. Empty if none was named.
  std::string symbol;
  std::vector<std::string> program;  // With its arguments.
  std::vector<OutputSpec> outputs;
  std::vector<std::string> fields;  // -F
  std::optional<Itrace> itrace;     // If absent, Recording::itrace applies.
  CodeOptions code;
  std::vector<std::string> source_folders;
  Filter filter;     // Without its times, which depend on the input.
  std::string time;  // --time
  PipelineSettings pipeline;
  bool follow = false;
  bool quiet = false;
  std::string stats;

  std::chrono::nanoseconds rotate = std::chrono::minutes(1);  // Of a folder of Parquet files.

  // Rings.
  std::optional<std::uint64_t> max_size;
  std::optional<std::chrono::nanoseconds> max_age;
  std::optional<std::uint64_t> history;  // Its cap.
  std::chrono::nanoseconds history_step = std::chrono::minutes(1);

  // ClickHouse.
  std::vector<std::pair<std::string, std::string>> labels;
  std::string credentials_file;

  // script
  std::optional<std::uint32_t> last;

  // report, top and the profiles.
  std::vector<std::string> sort;
  std::chrono::nanoseconds time_quantum = std::chrono::milliseconds(100);
  TableFormat format = TableFormat::text;
  std::string table_path = "-";
  std::optional<std::uint32_t> limit;  // Rows per table; 0 for all.
  std::string binary;

  // The live views.
  std::string listen;
  std::string token_file;
  bool no_auth = false;

  // Of the call stacks that --itrace asks of profiles; 0 if it asks for none.
  [[nodiscard]] std::uint32_t stack_depth() const { return itrace ? itrace->profile_stack : 0; }
  [[nodiscard]] SourcePlaces sources() const { return {source_folders, code.symfs}; }

  // --limit, or else `usual` for text and no limit for the formats that programs read.
  [[nodiscard]] std::uint32_t row_limit(std::uint32_t usual) const {
    return limit.value_or(format == TableFormat::text ? usual : 0);
  }
};

}  // namespace tracepipe
