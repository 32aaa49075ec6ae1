#include "live/web/page_state.hpp"

#include <fmt/format.h>

#include "base/quoting.hpp"
#include "live/model/table.hpp"
#include "live/web/answers/profile_json.hpp"
#include "sinks/export/pprof.hpp"
#include "sinks/export/svg/flame_svg.hpp"

namespace tracepipe {
namespace {

// They are sent about once a second.
constexpr PageLimits kLiveLimits{.rows = 1000, .frames = 4000, .links = 2000};

// One object for each second. The newest is left out, as it is not over.
std::string history_json(const Seconds& seconds) {
  JsonList history = JsonList::array();
  if (seconds.all().empty()) return history.text();
  Measures total;
  for (const auto& [second, totals] : seconds.all()) total += totals.measures;
  const Time newest = seconds.all().rbegin()->first;
  for (Time second = std::max(seconds.all().begin()->first, minus(newest, Seconds::kKept)); second < newest;
       second += kLiveQuantum) {
    const auto found = seconds.all().find(second);
    const SecondTotals totals = found == seconds.all().end() ? SecondTotals{} : found->second;
    const auto percent = [&](Measure part, Measure whole) -> std::string {
      const auto parts = static_cast<double>(totals.measures[part]);
      const auto wholes = static_cast<double>(totals.measures[whole]);
      return wholes == 0 || !total.has_rate(whole) ? "null" : fmt::format("{:.4g}", 100 * parts / wholes);
    };
    // ETM counts branches too, but knows nothing of their prediction.
    const bool predicts = total[Measure::mispredicted] != 0;
    const bool has_stacks = total[Measure::predictions] != 0;
    history.add(JsonList::object()
                    .add("age", fmt::to_string(((newest - second) / kLiveQuantum) - 1))
                    .add("bytes", fmt::format("{:.0f}", totals.input_bytes))
                    .add("samples", fmt::to_string(totals.measures[Measure::samples]))
                    .add("gaps", fmt::to_string(totals.gaps))
                    .add("lost", fmt::to_string(totals.lost_records))
                    .add("l1d", percent(Measure::l1d_misses, Measure::l1d_accesses))
                    .add("llc", percent(Measure::llc_misses, Measure::llc_accesses))
                    .add("tlb", percent(Measure::tlb_misses, Measure::tlb_accesses))
                    .add("branch", predicts ? percent(Measure::mispredicted,
                                                      has_stacks ? Measure::predictions : Measure::branches)
                                            : "null")
                    .text());
  }
  return history.text();
}

}  // namespace

PageState::PageState(std::uint32_t stack_depth)
    : functions_(grouping_for(TableOf::functions)), stacks_({.comm = true, .stack_depth = stack_depth}) {}

void PageState::add(const Update& update) {
  vitals_.add(update);
  functions_.add(*update.profile, update);
  stacks_.add(*update.details, update);
}

std::string PageState::to_json(Scope scope, std::uint64_t sequence) const {
  if (vitals_.ended()) scope = Scope::whole;
  const auto fact_json = [](const Fact& fact) {
    return JsonList::object()
        .add("label", json_string(fact.label))
        .add("value", json_string(fact.value))
        .add("alarming", fmt::to_string(fact.alarming))
        .text();
  };
  return JsonList::object()
      .add("sequence", fmt::to_string(sequence))
      .add("ended", fmt::to_string(vitals_.ended()))
      .add("failed", fmt::to_string(!vitals_.failure().empty()))
      .add("source", json_string(vitals_.source()))
      .add("scope", json_string(vitals_.describe(scope)))
      .add("facts", json_array(vitals_.facts(), fact_json))
      .add("notices", json_array(vitals_.notices(), json_string))
      .add("events", events_json(functions_.sum(scope), stacks_.sum(scope), kLiveLimits))
      .add("history", history_json(vitals_.seconds()))
      .text();
}

HttpResponse PageState::file(std::string_view format, Scope scope, std::string_view event) const {
  const Profile profile = stacks_.sum(scope);
  const EventId chosen = event_named(profile, event);
  if (format != "svg") return download(format, encode_pprof(profile));
  TableHeader header;
  header.notes.emplace_back("Time", vitals_.source() + ", " + vitals_.describe(scope));
  for (const Fact& fact : vitals_.facts()) {
    if (fact.label == "loss") header.notes.emplace_back("Lost", "loss so far: " + fact.value);
  }
  return download(format, flame_svg(profile, chosen, header));
}

}  // namespace tracepipe
