#include "cli/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/units.hpp"
#include "cli/outputs.hpp"
#include "decode/binaries/jit/jit_identity.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostNamed = 8;

void append_count(std::string& list, std::uint64_t count, std::string_view what) {
  if (count != 0) list += fmt::format("{}{} {}", list.empty() ? "" : ", ", format_count(count), what);
}

template <class Wanted>
std::vector<const BinaryUse*> binaries_where(const Tally& tally, Wanted wanted) {
  std::vector<const BinaryUse*> found;
  for (const auto& [key, use] : tally.binaries()) {
    if (wanted(use)) found.push_back(&use);
  }
  std::ranges::stable_sort(found, std::greater{}, &BinaryUse::lost_bytes);
  return found;
}

void add_missing_binaries(const Status& status, const Tally& tally, std::vector<std::string>& lines) {
  const std::vector missing = binaries_where(tally, [](const BinaryUse& use) { return use.gaps != 0; });
  for (const BinaryUse* use : std::span(missing).first(std::min(missing.size(), kMostNamed))) {
    const auto all =
        static_cast<double>(std::max({status.counters.decoded_bytes, use->lost_bytes, std::uint64_t{1}}));
    lines.push_back(fmt::format("missing {} cost {:.1f}% of the trace: {}", use->identity.path,
                                100 * static_cast<double>(use->lost_bytes) / all, advice_for(use->identity)));
  }
  if (missing.size() > kMostNamed) {
    lines.push_back(fmt::format("{} more binaries are missing; `tracepipe info` lists them",
                                missing.size() - kMostNamed));
  }
}

}  // namespace

std::string_view name_of(BinaryState state) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"verified", "unverified", "not_found", "other_build", "permission_denied", "not_a_file"});
  return raw(state) < kNames.size() ? kNames[raw(state)] : "unknown";
}

std::string samples_text(const Counters& counters) {
  std::string list;
  append_count(list, counters.branches,
               "branches in " + format_count(counters.instructions) + " instructions");
  append_count(list, counters.spe_records, "SPE records");
  append_count(list, counters.pmu_samples, "samples");
  return list.empty() ? "no samples" : list;
}

std::vector<std::string> summary_lines(const Status& status, const Options& options,
                                       std::chrono::nanoseconds elapsed) {
  const Counters& counters = status.counters;
  std::vector lines{fmt::format("read {} in {}: {}", format_size(counters.input_bytes),
                                format_duration(elapsed), samples_text(counters))};

  std::string places;
  for (const OutputSpec& output : options.outputs) {
    if (is_stored(output))
      places.append(places.empty() ? "" : " and ").append(output.path == "-" ? "stdout" : output.path);
  }
  if (counters.stored_bytes != 0) {
    lines.push_back(fmt::format("stored {} in {}", format_size(counters.stored_bytes), places));
    if (status.ring_holds)
      lines.back() += "; at this rate the ring holds " + format_duration(*status.ring_holds);
  }
  if (const TriggerCounts& triggers = status.triggers; triggers.total() != 0) {
    lines.push_back("triggers: " + format_triggers(triggers));
    if (triggers.skipped != 0)
      lines.back() +=
          fmt::format("; --holdoff or --max-triggers held back {} more", format_count(triggers.skipped));
  }
  if (counters.total_gaps() != 0) lines.push_back("gaps: " + format_gaps(counters.gaps));

  std::string rest;
  append_count(rest, counters.late_samples, "samples were late (see --window)");
  append_count(rest, counters.lost_records,
               "records were lost by the kernel (give perf larger rings with -m)");
  append_count(rest, counters.lost_samples, "samples were lost (sample less often)");
  append_count(rest, counters.deferred_bytes, "trace bytes were deferred");
  append_count(rest, counters.dropped_bytes, "trace bytes were dropped");
  append_count(rest, counters.kept_bytes, "trace bytes are kept, to be read with --symfs");
  append_count(rest, counters.other_aux_bytes, "AUX bytes that are neither ETM nor SPE were skipped");
  append_count(rest, counters.unknown_records + counters.malformed_records,
               "unknown or malformed records were skipped");
  if (!rest.empty()) lines.push_back(rest);
  return lines;
}

std::vector<std::string> decoding_warnings(const Status& status, const Tally& tally) {
  std::vector<std::string> lines;
  add_missing_binaries(status, tally, lines);
  std::ranges::move(tally.unnamed_code().hints(status.counters), std::back_inserter(lines));
  const std::vector wrong =
      binaries_where(tally, [](const BinaryUse& use) { return use.contradictions != 0; });
  for (const BinaryUse* use : std::span(wrong).first(std::min(wrong.size(), kMostNamed))) {
    if (pid_of_jitdump(use->identity.path)) {
      lines.push_back(fmt::format(
          "the code in {} contradicts the trace in {} places, which are gaps: its runtime changed "
          "the code without saying so, as a JVM does",
          use->identity.path, format_count(use->contradictions)));
      continue;
    }
    lines.push_back(
        fmt::format("the code of {} contradicts the trace in {} places, so it is not what ran, and its other "
                    "samples may be wrong too. Give the right build with --symfs, or for the kernel --kcore",
                    use->identity.path, format_count(use->contradictions)));
  }
  const std::vector unverified = binaries_where(tally, [](const BinaryUse& use) {
    return use.ran && use.identity.state == BinaryState::unverified && !pid_of_jitdump(use.identity.path);
  });
  if (!unverified.empty()) {
    lines.push_back(
        fmt::format("{}{} unverified, as the recording has no build id to check; record with --buildid-mmap",
                    unverified.front()->identity.path,
                    unverified.size() > 1 ? fmt::format(" and {} more are", unverified.size() - 1) : " is"));
  }
  if (const std::uint64_t count = status.counters.gaps[raw(GapCause::unknown_source)]; count != 0) {
    lines.emplace_back(
        "some trace has a trace id that the recording does not describe, or needs another --decoder");
  }
  if (status.counters.foreign_contexts != 0) {
    lines.emplace_back(
        "thread ids in the trace do not match perf's records, as when perf runs in a PID namespace; threads "
        "are "
        "taken from the switch records where there are any");
  }
  return lines;
}

}  // namespace tracepipe
