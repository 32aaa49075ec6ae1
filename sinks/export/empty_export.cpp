#include "sinks/export/empty_export.hpp"

#include <fmt/core.h>

#include "base/printable.hpp"
#include "base/units.hpp"
#include "ingest/gap_advice.hpp"

namespace tracepipe {

Error empty_export_error(std::string_view format, std::string_view path, const Counters& input,
                         std::uint64_t received, const std::vector<ExportStage>& stages) {
  // A .tpz that was cut off can hold samples without the counts of their writer.
  const std::uint64_t decoded = std::max(input.samples, received);
  const bool undecodable = decoded == 0 && input.decoded_bytes != 0;

  std::vector<ExportStage> all;
  if (input.records != 0) all.push_back({"perf records", input.records});
  if (input.trace_bytes != 0) all.push_back({"bytes of trace", input.trace_bytes});
  const std::string no_samples =
      input.trace_bytes == 0
          ? "The recording holds no samples and no ETM or SPE trace: check perf's -e option."
          : "None of the trace was decoded. " + advice_for(input.gaps) + ".";
  all.push_back({"samples decoded", decoded, no_samples});
  all.push_back(
      {"samples after the filters", received,
       "Widen --time or the other filters, such as --pid and --symbols, or shorten the --itrace period."});
  all.insert(all.end(), stages.begin(), stages.end());

  std::string counts;
  std::string message = fmt::format("the {} output {} would be empty", format, printable(path));
  for (const ExportStage& stage : all) {
    counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", format_count(stage.count), stage.what);
    if (stage.count != 0) continue;
    message += fmt::format(": the count fell to zero at \"{}\" ({}). {}", stage.what, counts, stage.advice);
    break;
  }
  return Error(undecodable ? ExitStatus::damaged_input : ExitStatus::system_failed, message)
      .for_lack_of_samples();
}

}  // namespace tracepipe
