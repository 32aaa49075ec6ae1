#include <algorithm>

#include "cli/command.hpp"
#include "cli/paths.hpp"
#include "cli/perf_habits.hpp"
#include "cli/session.hpp"
#include "cli/triggers.hpp"
#include "sinks/rows/call_trace.hpp"
#include "sinks/rows/fields.hpp"

namespace tracepipe {
namespace {

class ScriptCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "script",
            .summary = "Print the samples, as perf script does",
            .description = "Prints a line for each branch or sample, in time order.",
            .examples = R"(tracepipe script
tracepipe script perf.data --itrace=i1000il
tracepipe script --itrace=cr -F tid,time,flags,sym,addr_sym
tracepipe script --last 20 --itrace=be
tracepipe script --call-trace --last 40
tracepipe script -o rows.csv -F cpu,time,ip,sym)",
            .default_output = "text:-",
            .default_format = "text"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    list.show({input, output, rows, code, filters, bounds});
    habits_.declare(list);
    list.flag("--call-trace", "Print ETM's calls and returns, indented by their depth", turn_on(call_trace_));
  }

  ExitStatus run(Options& options) override {
    if (call_trace_) return run_call_trace(options);
    const auto is_text = [](const OutputSpec& output) { return output.format == "text"; };
    // The other formats have nanoseconds anyway.
    if (habits_.nanoseconds && std::ranges::any_of(options.outputs, is_text) && shows_time(options.fields))
      options.fields.emplace_back("+ns");
    SessionPlan plan{.use_of_stdout = SessionPlan::Stdout::rows};
    habits_.add_header(plan, std::ranges::any_of(options.outputs, [&](const OutputSpec& output) {
                         return is_text(output) && output.path == "-";
                       }));
    return run_session(options, std::move(plan));
  }

 private:
  ExitStatus run_call_trace(Options& options) const {
    if (options.outputs.size() != 1 || options.outputs.front().format != "text" || !options.fields.empty())
      throw Error(ExitStatus::bad_usage,
                  "--call-trace writes one text output, whose columns -F cannot change");
    const OutputSpec output = options.outputs.front();
    settle_inputs(options);
    refuse_unsafe_output(output, options);
    options.outputs.clear();
    settle_triggers(options);
    SessionPlan plan = plan_for(filtered_and_triggered(
        options, {}, true, call_trace_sink(output.path, options.last, options.filter.take_code())));
    plan.use_of_stdout = SessionPlan::Stdout::rows;
    habits_.add_header(plan, output.path == "-");
    return run_session(options, std::move(plan));
  }

  static bool shows_time(const std::vector<std::string>& fields) {
    return std::ranges::count(FieldChoice(fields).apply({Field::time}), Field::time) != 0;
  }

  PerfHabits habits_;
  bool call_trace_ = false;
};

}  // namespace

std::unique_ptr<Command> script_command() { return std::make_unique<ScriptCommand>(); }

}  // namespace tracepipe
