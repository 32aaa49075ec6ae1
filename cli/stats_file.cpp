#include "cli/stats_file.hpp"

#include "base/quoting.hpp"
#include "cli/console.hpp"
#include "cli/summary.hpp"
#include "sinks/export/clickhouse/progress.hpp"

namespace tracepipe {

void write_stats(const std::string& path, const Status& status, const Tally& tally) {
  JsonList stats = JsonList::object();
  for (const CounterField& field : counter_fields())
    stats.add(field.name, std::to_string(status.counters.*field.member));
  JsonList gaps = JsonList::object();
  for (std::size_t cause = 0; cause < kGapCauses; ++cause)
    gaps.add(name_of(static_cast<GapCause>(cause)), std::to_string(status.counters.gaps[cause]));
  JsonList missing = JsonList::array();
  for (const auto& [key, use] : tally.binaries()) {
    if (use.gaps == 0) continue;
    missing.add(JsonList::object()
                    .add("path", json_string(use.identity.path))
                    .add("build_id", json_string(use.identity.build_id))
                    .add("state", json_string(name_of(use.identity.state)))
                    .add("lost_bytes", std::to_string(use.lost_bytes))
                    .indented());
  }
  JsonList triggers = JsonList::object();
  for (std::size_t cause = 0; cause < Trigger::kCauses.size(); ++cause)
    triggers.add(Trigger::kCauses[cause], std::to_string(status.triggers.fired[cause]));
  stats.add("triggers", triggers.indented()).add("skipped_triggers", std::to_string(status.triggers.skipped));
  stats.add("gaps", gaps.indented()).add("missing_binaries", missing.indented());
  if (const clickhouse::Progress& progress = clickhouse::progress(); progress.in_use) {
    for (const clickhouse::ProgressField& field : clickhouse::kProgressFields)
      stats.add(field.name, std::to_string((progress.*field.member).load()));
  }
  write_whole(path, stats.indented() + "\n");
}

}  // namespace tracepipe
