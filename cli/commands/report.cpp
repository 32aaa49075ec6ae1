#include <algorithm>

#include "base/names.hpp"
#include "cli/clickhouse.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/option_values.hpp"
#include "cli/paths.hpp"
#include "cli/perf_habits.hpp"
#include "cli/session.hpp"
#include "sinks/export/profile_sinks.hpp"

namespace tracepipe {
namespace {

// perf's -g can have a value, such as "graph,0.5,caller", which here looks like an input.
bool is_call_graph_style(const std::string& word) {
  const std::vector<std::string> styles = split_list("graph,fractal,flat,folded,none,caller,callee");
  return !exists(word) && std::ranges::count(styles, word.substr(0, word.find(','))) != 0;
}

class ReportCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "report",
            .summary = "Tables by function, and call trees",
            .description = "Prints where the instructions, samples, misses and latency were.",
            .examples = R"(tracepipe report
tracepipe report perf.data --sort dso,symbol --format csv
tracepipe report --sort symbol,latency --limit 10
tracepipe report trace/ --time 03:12+5m --sort comm
tracepipe report -g --percent-limit 2
tracepipe report --callers malloc)"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    using Text = const std::string&;
    list.show({input, tables, sorting, code, filters, bounds});
    list.flag("-g,--call-graph", "Add inclusive shares and the call tree", turn_on(tree_));
    list.value("--callers", "SYMBOL", "Only the tree of what calls this function; * matches",
               store_in(callers_));
    list.value("--callees", "SYMBOL", "Only the tree of what this function calls", store_in(callees_));
    list.flag("--children", "Add inclusive shares, and order the rows by them", turn_on(children_));
    list.flag("--no-children", "Order the rows by their own share, even with call stacks",
              turn_on(no_children_));
    list.value("--percent-limit", "PERCENT", "Leave out rows with a smaller share (0, and 0.5 in trees)",
               [this](Text text) { percent_limit_ = percent_value("--percent-limit", text); });
    list.flag("-n,--show-nr-samples", "Show each row's samples, even for ETM", turn_on(samples_));
    habits_.declare(list);
  }

  ExitStatus run(Options& options) override {
    if (tree_) take_call_graph_style(options.inputs);
    ReportOptions report = ReportOptions::parse(options.sort, reads_fleet(options));
    report.time_quantum = options.time_quantum;
    report.format = options.format;
    report.limit = options.limit;
    report.percent_limit = percent_limit_;
    report.always_samples = samples_;
    report.nanoseconds = habits_.nanoseconds;
    report.symbols = options.filter.symbols;
    report.callers = callers_;
    report.callees = callees_;
    report.inclusive = !no_children_;
    report.call_tree = tree_ || (!children_ && !no_tree_);
    if (report.format == TableFormat::csv && !callers_.empty() && !callees_.empty())
      throw Error(ExitStatus::bad_usage,
                  "CSV holds one table: give --callers or --callees, or use --format json");

    std::optional<Itrace> view = options.itrace;
    const bool wants_stacks = tree_ || (children_ && !no_children_) || !callers_.empty() || !callees_.empty();
    if (wants_stacks && (!view || view->profile_stack == 0)) {
      view = Itrace::parse((view ? view->text + "," : "") + "g");
      if (options.itrace) options.itrace = view;  // So that the samples of a period get stacks too.
    }
    SessionPlan plan = plan_for(make_report_sink(options.table_path, view, report));
    plan.needs_stacks = wants_stacks;
    plan.applies_symbols = true;
    habits_.add_header(plan, report.format == TableFormat::text);
    return run_session(options, std::move(plan));
  }

 private:
  void take_call_graph_style(std::vector<std::string>& inputs) {
    const auto style = std::ranges::find_if(inputs, is_call_graph_style);
    if (style == inputs.end()) return;
    no_tree_ = style->starts_with("none");
    tree_ = !no_tree_;
    if (tree_)
      say_warning("-g has one style, so " + *style +
                  " does nothing; see --percent-limit, --callers and --callees");
    inputs.erase(style);
  }

  bool tree_ = false;
  bool no_tree_ = false;
  bool children_ = false;
  bool no_children_ = false;
  bool samples_ = false;
  std::string callers_;
  std::string callees_;
  std::optional<double> percent_limit_;
  PerfHabits habits_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace tracepipe
