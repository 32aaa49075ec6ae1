#include "cli/outputs.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/names.hpp"
#include "base/units.hpp"
#include "cli/clickhouse.hpp"
#include "cli/history.hpp"
#include "cli/option_values.hpp"
#include "live/web/html_sink.hpp"
#include "sinks/export/compiler/branch_sink.hpp"
#include "sinks/export/lcov.hpp"
#include "sinks/export/parquet_writer.hpp"
#include "sinks/export/perf/perf_writer.hpp"
#include "sinks/export/perfetto/perfetto_sink.hpp"
#include "sinks/export/profile_sinks.hpp"
#include "sinks/rows/inlined_rows.hpp"
#include "sinks/rows/writers.hpp"
#include "store/ring/ring_output.hpp"
#include "store/tpz/tpz_sink.hpp"

namespace tracepipe {
namespace {

using SinkPointer = std::unique_ptr<Sink>;

class NullSink final : public Sink {
 public:
  [[nodiscard]] bool takes_items() const override { return false; }
  void consume(const Batch& /*batch*/, const Span& /*span*/) override {}
};

SinkPointer make_tpz(const OutputSpec& output, const Options& /*options*/) {
  if (output.path.ends_with(".zst")) {
    throw Error(ExitStatus::bad_usage, "a .tpz is compressed already; leave .zst off " + output.path);
  }
  return tpz::make_tpz_sink(tpz::make_file_output(output.path));
}

SinkPointer make_ring(const OutputSpec& output, const Options& options) {
  return make_ring_and_history(output, options).first;
}

SinkPointer rows_into(std::unique_ptr<RowWriter> writer, const Options& options) {
  if (options.last) writer = last_rows(*options.last, std::move(writer));
  return row_sink(options.itrace, std::move(writer));
}

// For the formats whose columns -F chooses.
SinkPointer fields_into(std::unique_ptr<RowWriter> writer, const OutputSpec& output, const Options& options) {
  if (options.code.inlined) writer = inlined_rows(std::move(writer), output.format == "text");
  return rows_into(std::move(writer), options);
}

template <auto make_writer>
SinkPointer make_rows(const OutputSpec& output, const Options& options) {
  return fields_into(make_writer(output.path, FieldChoice(options.fields)), output, options);
}

SinkPointer make_parquet(const OutputSpec& output, const Options& options) {
  // The command writes that one itself.
  if (options.format == TableFormat::parquet && output.path == options.table_path)
    return std::make_unique<NullSink>();
  if (output.path.ends_with(".zst"))
    throw Error(ExitStatus::bad_usage, "Parquet is compressed already; leave .zst off " + output.path);
  const bool is_folder = std::filesystem::is_directory(output.path) && !output.path.ends_with('/');
  return fields_into(
      parquet_writer(output.path + (is_folder ? "/" : ""), FieldChoice(options.fields), Time(options.rotate)),
      output, options);
}

SinkPointer make_perf(const OutputSpec& output, const Options& options) {
  return rows_into(perf_writer(output.path), options);
}

SinkPointer make_perfetto(const OutputSpec& output, const Options& /*options*/) {
  return perfetto_sink(output.path);
}

template <auto make_sink>
SinkPointer make_profile(const OutputSpec& output, const Options& options) {
  return make_sink(output.path, options.itrace);
}

template <BranchFormat format>
SinkPointer make_for_compiler(const OutputSpec& output, const Options& options) {
  if (options.binary.empty()) {
    throw Error(
        ExitStatus::bad_usage,
        "the " + output.format +
            " output describes one program: name it with --binary, by its path, file name or build id");
  }
  return make_branch_sink(format, output.path, options.binary);
}

SinkPointer make_lcov(const OutputSpec& output, const Options& options) {
  return make_lcov_sink(output.path, options.binary, options.sources());
}

SinkPointer make_html(const OutputSpec& output, const Options& options) {
  return make_html_sink(output.path, options.stack_depth(), options.sources());
}

SinkPointer make_null(const OutputSpec& /*output*/, const Options& /*options*/) {
  return std::make_unique<NullSink>();
}

using enum OutputFormat::Kind;
constexpr bool kBinary = true;
constexpr bool kText = false;

constexpr auto kFormats = std::to_array<OutputFormat>({
    {"tpz", "", stored, kBinary, make_tpz},
    {"ring", "/", stored, kText, make_ring},
    {"text", ".txt", rows, kText, make_rows<text_writer>},
    {"csv", "", rows, kText, make_rows<csv_writer>},
    {"jsonl", ".ndjson", rows, kText, make_rows<jsonl_writer>},
    {"parquet", "", rows, kBinary, make_parquet},
    {"perf", ".data", rows, kBinary, make_perf},
    {"pprof", ".pb.gz,.pprof.gz", profile, kBinary, make_profile<make_pprof_sink>},
    {"folded", "", profile, kText, make_profile<make_folded_sink>},
    {"svg", "", profile, kText, make_profile<make_svg_sink>},
    {"html", ".htm", profile, kText, make_html},
    {"perfetto", ".pftrace,.perfetto-trace", rows, kBinary, make_perfetto},
    {"autofdo", "", profile, kText, make_for_compiler<BranchFormat::autofdo>},
    {"profgen", "", profile, kText, make_for_compiler<BranchFormat::profgen>},
    {"bolt", "", profile, kText, make_for_compiler<BranchFormat::bolt>},
    {"lcov", "", profile, kText, make_lcov},
    {kClickHouse, "", profile, kText, make_clickhouse_output},
    {"null", "", rows, kText, make_null},
});

std::string_view format_for(std::string_view path, std::string_view default_format) {
  const bool compressed = path.ends_with(".zst");
  if (compressed) path.remove_suffix(4);
  for (const OutputFormat& format : kFormats) {
    if (format.name == kClickHouse) continue;  // It is no file.
    for (const std::string& suffix :
         split_list("." + std::string(format.name) + "," + std::string(format.suffixes))) {
      if (path.ends_with(suffix)) return format.name;
    }
  }
  return compressed ? "text" : default_format;
}

}  // namespace

const OutputFormat* find_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &OutputFormat::name);
  return found == kFormats.end() ? nullptr : found;
}

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  names.reserve(kFormats.size());
  for (const OutputFormat& format : kFormats) names.emplace_back(format.name);
  return names;
}

OutputSpec output_value(const std::string& text, std::string_view default_format) {
  if (text == "null") return {"null", ""};
  const std::size_t colon = text.find(':');
  const std::string prefix = text.substr(0, colon);
  if (prefix.starts_with("http") && text.find("://") == colon && colon != std::string::npos)
    throw url_needs_format("-o");
  const bool names_format = colon != std::string::npos && std::ranges::all_of(prefix, [](char letter) {
                              return letter >= 'a' && letter <= 'z';
                            });
  if (names_format && find_format(prefix) == nullptr) {
    throw bad_value("-o", text,
                    listed(format_names()) + " before the colon" + did_you_mean(prefix, format_names()));
  }
  OutputSpec output = names_format ? OutputSpec{prefix, text.substr(colon + 1)}
                                   : OutputSpec{std::string(format_for(text, default_format)), text};
  if (output.path.empty() && output.format != "null" && output.format != kClickHouse)
    throw bad_value("-o", text, "a path, or - for stdout");
  return output;
}

std::unique_ptr<Sink> make_output(const OutputSpec& output, const Options& options) {
  return find_format(output.format)->make(output, options);
}

std::pair<SinkPointer, SinkPointer> make_ring_and_history(const OutputSpec& output, const Options& options) {
  if (output.path == "-") {
    throw Error(ExitStatus::bad_usage, "a ring is a folder, and cannot go to standard output; use -o tpz:-");
  }
  constexpr std::uint64_t kUsualRingBytes = std::uint64_t{512} << 20U;
  const std::uint64_t max_size = options.max_size.value_or(kUsualRingBytes);
  if (max_size < tpz::kLeastRingBytes) {
    throw Error(ExitStatus::bad_usage, "--max-size must be at least " + format_size(tpz::kLeastRingBytes));
  }
  tpz::RingSettings ring{.folder = output.path, .max_size = max_size, .max_age = options.max_age};
  SinkPointer history = attach_history(ring, options);
  return {tpz::make_tpz_sink(tpz::make_ring_output(std::move(ring))), std::move(history)};
}

bool is_stored(const OutputSpec& output) { return find_format(output.format)->kind == stored; }

std::vector<std::string> growing_paths(const std::vector<OutputSpec>& outputs) {
  std::vector<std::string> paths;
  for (const auto& [format, path] : outputs) {
    if (format != "ring" && format != "null" && format != kClickHouse) paths.push_back(path);
  }
  return paths;
}

}  // namespace tracepipe
