#include <algorithm>

#include "cli/command.hpp"
#include "cli/option_values.hpp"
#include "cli/paths.hpp"
#include "cli/session.hpp"
#include "sinks/analysis/calls/calls_sink.hpp"
#include "sinks/export/perfetto/call_timeline.hpp"

namespace tracepipe {
namespace {

class CallsCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {
        .name = "calls",
        .summary = "How long each call took, and what the slowest did (ETM)",
        .usage = "[SYMBOL] [OPTIONS] [PATH...]",
        .description =
            "Prints each function's count of calls, with the median, the 99th percentile and the longest. "
            "With a symbol it prints that function's histogram, or as CSV or JSON a row for each call.",
        .examples = R"(tracepipe calls
tracepipe calls handle_request
tracepipe calls handle_request --slowest 3 --tree
tracepipe calls handle_request perf.data --format csv
tracepipe calls handle_request --slowest 10 -o perfetto:slow.pftrace)",
        .operands = Operands::maybe_symbol_and_inputs,
        .default_format = "perfetto"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    list.show({input, tables, code, filters, bounds});
    list.value("--slowest", "N", "List the N slowest calls of SYMBOL", [this](const std::string& text) {
      calls_.slowest = count_value("--slowest", text, 1, kMostSlowest);
    });
    list.flag("--tree", "Show what each of those calls did; without --slowest, the slowest",
              turn_on(calls_.tree));
    list.show("--output");
  }

  ExitStatus run(Options& options) override {
    if (calls_.tree && calls_.slowest == 0) calls_.slowest = 1;
    if (calls_.slowest != 0 && options.symbol.empty()) {
      throw Error(ExitStatus::bad_usage,
                  "--slowest and --tree need a function, as in `tracepipe calls handle_request --slowest 3`; "
                  "`tracepipe calls` lists the functions");
    }
    calls_.symbol = options.symbol;
    calls_.code = options.filter.take_code();
    calls_.format = options.format;
    calls_.path = options.table_path;
    calls_.limit = options.row_limit(kUsualRows);
    calls_.memory = options.pipeline.memory;
    std::unique_ptr<CallTimeline> timeline = take_timeline(options);
    SessionPlan plan = plan_for(make_calls_sink(calls_, std::move(timeline)));
    plan.follows_calls = true;
    return run_session(options, std::move(plan));
  }

 private:
  static constexpr std::uint32_t kUsualRows = 30;
  static constexpr std::uint32_t kMostSlowest = 1'000'000;

  static std::unique_ptr<CallTimeline> take_timeline(Options& options) {
    const auto output = std::ranges::find(options.outputs, "perfetto", &OutputSpec::format);
    if (output == options.outputs.end() || options.symbol.empty()) return nullptr;
    refuse_shared_paths(options.outputs, true);
    settle_inputs(options);
    refuse_unsafe_output(*output, options);
    std::unique_ptr<CallTimeline> timeline = perfetto_timeline(output->path);
    options.outputs.erase(output);
    return timeline;
  }

  CallsOptions calls_;
};

}  // namespace

std::unique_ptr<Command> calls_command() { return std::make_unique<CallsCommand>(); }

}  // namespace tracepipe
