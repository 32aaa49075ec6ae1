#include "live/web/metrics.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "sinks/export/clickhouse/progress.hpp"

namespace tracepipe {
namespace {

// Appends one metric: its two comment lines, then its series.
class Family {
 public:
  Family(std::string& text, std::string name, std::string_view type, std::string_view help)
      : text_(text), name_(std::move(name)) {
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }

  template <class Number>
  void add(Number value, std::string_view suffix = "") {
    text_ += fmt::format("{}{} {}\n", name_, suffix, value);
  }

 private:
  std::string& text_;
  std::string name_;
};

Family counter(std::string& text, std::string_view name, std::string_view help) {
  return {text, fmt::format("tracepipe_{}_total", name), "counter", help};
}

Family gauge(std::string& text, std::string_view name, std::string_view help) {
  return {text, fmt::format("tracepipe_{}", name), "gauge", help};
}

double in_seconds(std::chrono::duration<double> duration) { return duration.count(); }

std::uint64_t resident_bytes() {
  std::FILE* file = std::fopen("/proc/self/statm", "re");
  if (file == nullptr) return 0;
  unsigned long long pages = 0;
  const bool known = std::fscanf(file, "%*u %llu", &pages) == 1;
  std::fclose(file);
  return known ? pages * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)) : 0;
}

void write_status(std::string& text, const Status& status) {
  for (const CounterField& field : counter_fields()) {
    counter(text, field.name, field.help).add(status.counters.*field.member);
  }
  Family gaps = counter(text, "gaps", "Places where samples are missing.");
  for (std::size_t cause = 0; cause < kGapCauses; ++cause) {
    gaps.add(status.counters.gaps[cause],
             fmt::format("{{cause=\"{}\"}}", name_of(static_cast<GapCause>(cause))));
  }
  gauge(text, "lag_seconds", "From the newest time read to the newest that has left the reorder window.")
      .add(in_seconds(status.lag));
  gauge(text, "input_silent_seconds", "Time since the last byte of input.")
      .add(in_seconds(status.silent_for));
  gauge(text, "queued_jobs", "Pieces of input that are read and not yet decoded.").add(status.queued_jobs);
  gauge(text, "memory_bytes", "Data in flight, which --memory bounds.").add(status.memory_bytes);
  gauge(text, "quiet_cpus", "Traced CPUs whose trace is more than --window behind.")
      .add(status.quiet_cpus.size());
  gauge(text, "ring_bytes", "Size of the ring that is being written.").add(status.ring_bytes);
  Family holds = gauge(text, "ring_holds_seconds", "How far back a full ring reaches at the current rate.");
  if (status.ring_holds) holds.add(status.ring_holds->count());
  if (const std::uint64_t resident = resident_bytes(); resident != 0) {
    Family(text, "process_resident_memory_bytes", "gauge", "Resident memory of the process.").add(resident);
  }
}

void write_triggers(std::string& text, const TriggerCounts& triggers) {
  const auto by_cause = [](Family family, auto value_of) {
    for (std::size_t cause = 0; cause < Trigger::kCauses.size(); ++cause)
      family.add(value_of(cause), fmt::format("{{cause=\"{}\"}}", Trigger::kCauses[cause]));
  };
  by_cause(counter(text, "triggers", "Triggers that fired."),
           [&](std::size_t cause) { return triggers.fired[cause]; });
  by_cause(gauge(text, "last_trigger_start_seconds",
                 "When the latest trigger's call or event began, on perf's clock."),
           [&](std::size_t cause) { return in_seconds(triggers.latest[cause].start); });
  by_cause(gauge(text, "last_trigger_duration_seconds", "How long the latest trigger's call took."),
           [&](std::size_t cause) { return in_seconds(triggers.latest[cause].duration); });
  counter(text, "skipped_triggers", "Triggers that --holdoff or --max-triggers held back.")
      .add(triggers.skipped);
  counter(text, "short_triggers", "Triggers with less look-back than --before asks for.")
      .add(triggers.cut_short);
}

void write_sending(std::string& text, const clickhouse::Progress& progress) {
  if (!progress.in_use) return;
  for (const clickhouse::ProgressField& field : clickhouse::kProgressFields)
    (field.only_rises ? counter : gauge)(text, field.name, field.help).add((progress.*field.member).load());
}

void write_spe(std::string& text, const Measures& spe) {
  const auto by_unit = [&](Family family, Measure l1d, Measure llc, Measure tlb) {
    family.add(spe[l1d], R"({unit="l1d"})");
    family.add(spe[llc], R"({unit="llc"})");
    family.add(spe[tlb], R"({unit="tlb"})");
  };
  by_unit(counter(text, "spe_accesses", "SPE records that accessed a cache or the TLB, misses included."),
          Measure::l1d_accesses, Measure::llc_accesses, Measure::tlb_accesses);
  by_unit(counter(text, "spe_misses", "SPE records that missed a cache or the TLB."), Measure::l1d_misses,
          Measure::llc_misses, Measure::tlb_misses);
  counter(text, "spe_loads", "SPE records of loads.").add(spe[Measure::loads]);
  counter(text, "spe_stores", "SPE records of stores.").add(spe[Measure::stores]);
  counter(text, "spe_branches", "SPE records of branches.").add(spe[Measure::branches]);
  counter(text, "spe_mispredicted_branches", "SPE records of mispredicted branches.")
      .add(spe[Measure::mispredicted]);
  counter(text, "spe_remote_accesses", "SPE records that accessed another socket.")
      .add(spe[Measure::remote_accesses]);

  Family latency(text, "tracepipe_spe_latency_cycles", "histogram", "Total latency of SPE records.");
  auto entry = spe.latencies.entries().begin();
  std::uint64_t below = 0;
  for (unsigned bound = 4; bound <= 4096; bound *= 2) {
    for (; entry != spe.latencies.entries().end() && entry->key <= bound; ++entry) below += entry->count;
    latency.add(below, fmt::format("_bucket{{le=\"{}\"}}", bound));
  }
  latency.add(spe.latencies.total(), R"(_bucket{le="+Inf"})");
  latency.add(spe[Measure::latency], "_sum");
  latency.add(spe.latencies.total(), "_count");
}

}  // namespace

void Metrics::add(const Update& update) {
  status_ = update.status;
  const Profile& profile = *update.profile;
  for (std::uint32_t event = 0; event < profile.events.size(); ++event) {
    if (profile.events[event].kind != Event::Kind::spe) continue;
    Measures total = profile.total(EventId{event});
    total.data_sources = {};  // Each profile numbers them its own way.
    spe_ += total;
  }
}

std::string Metrics::to_text() const {
  std::string text;
  write_status(text, status_);
  write_triggers(text, status_.triggers);
  write_sending(text, clickhouse::progress());
  write_spe(text, spe_);
  return text;
}

}  // namespace tracepipe
