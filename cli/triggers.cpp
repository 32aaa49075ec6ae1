#include "cli/triggers.hpp"

#include <utility>

#include "cli/option_values.hpp"
#include "sinks/stages/trigger/trigger_stage.hpp"

namespace tracepipe {

void declare_triggers(OptionList& list, Options& options) {
  using Text = const std::string&;
  TriggerOptions& triggers = options.pipeline.triggers;
  list.repeated(
          "--trigger", "WHEN",
          "Output only the trace around this: SYMBOL, 'SYMBOL>2ms', fault or signal (SIGUSR2); repeatable",
          [&](Text text) { triggers.rules.push_back(TriggerRule::parse(text)); })
      .idle = [&] { return options.outputs.empty() ? "it chooses what -o gets, and there is no -o" : ""; };
  const auto needs_trigger = [&] { return triggers.rules.empty() ? "it needs --trigger" : ""; };
  const auto time = [&](std::string_view name, std::string_view help, Time& value) {
    list.value(name, "TIME", help, [name, &value](Text text) { value = duration_value(name, text, {}); })
        .idle = needs_trigger;
  };
  time("--before", "How much trace to keep before a trigger's call or event (10ms)", triggers.before);
  time("--after", "How much to keep after its end (1ms)", triggers.after);
  time("--holdoff", "The least time between triggers, faults apart (1s)", triggers.holdoff);
  list.value("--max-triggers", "N", "Fire no more often than this",
             [&](Text text) { triggers.most = count_value("--max-triggers", text, 1); })
      .idle = needs_trigger;
}

void settle_triggers(Options& options) {
  if (options.pipeline.triggers.rules.empty() || options.pipeline.triggers.memory != 0) return;
  PipelineSettings& pipeline = options.pipeline;
  if (pipeline.defer || pipeline.overload == OverloadPolicy::defer) {
    throw Error(
        ExitStatus::bad_usage,
        "--trigger has to decode all trace as it comes, so none can be deferred; use --on-overload drop");
  }
  pipeline.keep_missing = false;
  options.pipeline.triggers.memory = pipeline.memory / 4;
  pipeline.memory -= options.pipeline.triggers.memory;
}

std::unique_ptr<Sink> filtered_and_triggered(const Options& options, Filter filter, bool first,
                                             std::unique_ptr<Sink> sink) {
  if (!options.pipeline.triggers.rules.empty()) {
    const TriggerSetup setup{
        .memory = options.pipeline.triggers.memory / std::max<std::size_t>(options.outputs.size(), 1),
        .flush = options.pipeline.flush,
        .reports = first};

    sink = triggered(options.pipeline.triggers, setup, filtered(filter.take_code(), std::move(sink)));
  }
  return filtered(std::move(filter), std::move(sink));
}

}  // namespace tracepipe
