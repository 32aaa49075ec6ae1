#include "cli/page/archive.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "cli/clickhouse.hpp"
#include "cli/outputs.hpp"
#include "cli/page/child_queries.hpp"
#include "cli/paths.hpp"
#include "ingest/input_reader.hpp"
#include "sinks/stages/filter_text.hpp"
#include "store/stored_input.hpp"
#include "store/time_selection.hpp"

namespace tracepipe {
namespace {

constexpr std::uint64_t kLeastQueryMemory = std::uint64_t{256} << 20U;

}  // namespace

Archive make_archive(const Options& options, int spool) {
  const PipelineSettings& pipeline = options.pipeline;
  Words command{"/proc/self/exe", "view"};
  const auto add = [&command](const std::string& option, const std::string& value) {
    if (!value.empty()) command.push_back(option + '=' + value);
  };
  std::string name;
  for (const std::string& input : options.inputs) {
    if (spool < 0) add("--input", input);
    name += (name.empty() ? "" : ", ") + (input == "-" ? "stdin" : input);
  }
  if (spool >= 0) add("--input", fmt::format("/proc/self/fd/{}", ChildQueries::kSpoolInChild));
  for (const std::string& folder : options.code.symfs) add("--symfs", folder);
  for (const std::string& folder : options.source_folders) add("--source-dir", folder);
  for (const auto& [key, value] : options.labels) add("--label", fmt::format("{}={}", key, value));
  add("--credentials", options.credentials_file);
  add("--vmlinux", options.code.vmlinux);
  add("--kcore", options.code.kcore);
  add("--kallsyms", options.code.kallsyms);
  if (options.code.inlined) command.emplace_back("--inline");
  if (options.itrace) add("--itrace", options.itrace->text);
  add("--time", options.time);
  add("--within", to_text(options.filter));
  add("--memory", std::to_string(pipeline.memory));
  add("--jobs", std::to_string(pipeline.workers));
  // The page follows an archive that grows by asking for all from its end on, which would go beyond a --time.
  const bool open_ended = tpz::TimeSelection(options.time).wanted_of({.wall_offset = 0}).to == kEndOfTime;
  return {.name = name,
          .grows = open_ended &&
                   (options.follow || reads_fleet(options) || std::ranges::any_of(options.inputs, is_folder)),
          .answer = ChildQueries{.command = command,
                                 .spool = spool,
                                 .most_memory = std::max(2 * pipeline.memory, kLeastQueryMemory)}};
}

std::optional<Archive> archive_of_session(Options options) {
  const auto can_be_read = [](const OutputSpec& output) {
    return is_stored(output) && output.path != "-" &&
           (!exists(output.path) || is_folder(output.path) || std::filesystem::is_regular_file(output.path));
  };
  auto output = std::ranges::find(options.outputs, "ring", &OutputSpec::format);
  if (output == options.outputs.end()) output = std::ranges::find_if(options.outputs, can_be_read);
  if (output != options.outputs.end()) {
    // It holds only what these chose, and remembers them.
    options.inputs = {output->path};
    options.filter = {};
    options.itrace.reset();
    options.time.clear();
    options.labels.clear();
    options.credentials_file.clear();
  } else if (!std::ranges::all_of(options.inputs, is_stored_input)) {
    return std::nullopt;
  }
  options.follow = true;
  options.pipeline.workers = 1;
  return make_archive(options);
}

bool is_stored_input(const std::string& path) {
  if (path == "-") return false;
  if (!exists(path)) return true;  // A fleet, or what reading will refuse.
  if (is_folder(path)) return !exists(path + "/data");
  return std::filesystem::is_regular_file(path) && is_tpz(InputReader(path).peek(kBytesToTellForm));
}

}  // namespace tracepipe
