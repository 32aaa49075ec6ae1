#include "sinks/analysis/diff.hpp"

#include <filesystem>

#include "cli/clickhouse.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/paths.hpp"
#include "cli/session.hpp"
#include "sinks/analysis/report.hpp"
#include "sinks/export/svg/flame_svg.hpp"
#include "store/time_selection.hpp"

namespace tracepipe {
namespace {

bool were_widened_into_each_other(const TableHeader& one, const TableHeader& other) {
  const auto was_widened = [](const TableHeader& header) {
    return std::ranges::any_of(header.notes, [](const auto& note) { return note.first == "Widened"; });
  };
  if (!was_widened(one) && !was_widened(other)) return false;
  if (one.time.wall && other.time.wall)
    return one.time.wall->first < other.time.wall->second && other.time.wall->first < one.time.wall->second;
  return one.time.first < other.time.last && other.time.first < one.time.last;
}

class DiffCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "diff",
            .summary = "What changed between two recordings or two ranges of time",
            .usage = "[OPTIONS] OLD NEW | [OPTIONS] --time RANGE [PATH]",
            .description =
                "Ranks rows by how much their rate changed. Functions are matched by name, so the two can be "
                "different builds.",
            .examples = R"(tracepipe diff old.tpz new.tpz
tracepipe diff trace/ --time 03:12+5m --sort container,symbol
tracepipe diff trace/ --time last:5m --baseline 09:00+1h --sort symbol,latency
tracepipe diff old.tpz new.tpz -o change.svg)",
            .default_format = "svg"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    list.show({tables, code, filters, bounds});
    for (const char* name : {"--input", "--itrace", "--credentials"}) list.show(name);
    list.list("-s,--sort", "KEYS", "What the rows are, such as symbol, dso, comm, container",
              list.find("--sort")->take);
    list.repeated("-o,--output", "[FORMAT:]PATH",
                  "A flame graph of the change (svg), or the table as parquet", list.find("--output")->take);
    list.value("--baseline", "RANGE", "What to compare --time with, in the same form (the hour before)",
               [this](const std::string& text) {
                 try {
                   std::ignore = tpz::TimeSelection(baseline_ = text);
                 } catch (const Error& error) {
                   throw Error(error.status(), std::string("--baseline is read like ") + error.what());
                 }
               });
  }

  ExitStatus run(Options& options) override {
    check(options);
    ReportOptions report = ReportOptions::parse(options.sort, reads_fleet(options));
    if (report.typed_keys.empty()) report.keys = {SortKey::symbol};
    if (report.has(SortKey::time))
      throw Error(ExitStatus::bad_usage, "diff cannot sort by time; `tracepipe report --sort time` can");
    report.format = options.format;
    report.limit = options.limit;
    std::vector<OutputSpec> graphs = std::exchange(options.outputs, {});
    std::erase_if(graphs, [](const OutputSpec& output) { return output.format != "svg"; });
    const Grouping flame = flame_grouping(options.stack_depth());
    grouping_ = report.grouping(graphs.empty() ? 0 : flame.stack_depth);
    grouping_.edges = false;
    if (!graphs.empty()) {
      grouping_.comm = true;
      grouping_.code = std::max(grouping_.code, flame.code);
    }

    const std::vector<std::string>& symbols = options.filter.symbols;
    if (!symbols.empty()) grouping_.code = std::max(grouping_.code, CodeKey::function);

    const bool two = options.inputs.size() == 2;
    // What a filter matches on only one side has come or gone, which is an answer and no mistake.
    const bool unfiltered = options.filter.keeps_all();
    std::optional after = gather(options, options.inputs.back(), options.time, "--time", unfiltered);
    if (!after) return status_;
    if (baseline_.empty()) baseline_ = two ? options.time : range_before(*after, std::chrono::hours(1));
    std::optional before =
        gather(options, options.inputs.front(), baseline_, "the baseline, which --baseline chooses",
               unfiltered || after->header.samples == 0);
    if (!before) return status_;
    if (!two && were_widened_into_each_other(before->header, after->header))
      say_warning(
          "widened to whole steps, the two ranges overlap, which hides changes; choose ranges further apart");
    warn_of_what_lacks(*before, *after, report, symbols);
    if (!symbols.empty()) {
      for (DiffSide* side : {&*before, &*after})
        side->profile = within_symbols(std::move(side->profile), symbols, side->header);
    }

    for (const OutputSpec& graph : graphs) {
      const Comparison comparison(*before, *after, flame, false);
      if (comparison.events().empty())
        throw Error(ExitStatus::damaged_input, "there are no samples to draw in " + graph.path);
      write_whole(graph.path, change_svg(comparison, comparison.events().front(), after->header));
    }
    if (std::ranges::count(graphs, options.table_path, &OutputSpec::path) == 0)
      write_whole(options.table_path, diff_text(*before, *after, report));
    return status_;
  }

 private:
  void check(Options& options) const {
    const auto refuse = [](const std::string& why) { throw Error(ExitStatus::bad_usage, why); };
    if (options.inputs.size() > 2 || (options.inputs.size() < 2 && options.time.empty()))
      refuse(
          "diff compares two recordings, as in `diff old.tpz new.tpz`, or two ranges of one, as in `diff "
          "trace/ --time 03:12+5m`");
    settle_inputs(options);
    if (const std::string& path = options.inputs.front();
        path == options.inputs.back() && (path == "-" || std::filesystem::is_fifo(path)))
      refuse(
          "diff reads its input once for each range, so it cannot be a pipe; store it first, and name the "
          "file");
    if (options.follow || !options.listen.empty() || !options.stats.empty())
      refuse("diff takes none of --follow, --listen and --stats");
    std::ignore = tpz::TimeSelection(baseline_);
    refuse_shared_paths(options.outputs, false);
    for (const OutputSpec& output : options.outputs) {
      if (output.format != "svg" && (output.format != "parquet" || output.path != options.table_path))
        refuse("diff writes a flame graph, -o svg:FILE, and its table, by --format or -o parquet:FILE");
      refuse_unsafe_output(output, options);
    }
  }

  void warn_of_what_lacks(const DiffSide& before, const DiffSide& after, ReportOptions report,
                          const std::vector<std::string>& symbols) const {
    report.symbols = symbols;
    Grouping names = grouping_;
    names.stack_depth = 0;
    for (const std::string& warning :
         report_warnings(merged(std::array{&before.profile, &after.profile}, names), report))
      say_warning(warning);
  }

  // Nothing if it failed, which has been said. What is left of a damaged input still counts.
  std::optional<DiffSide> gather(Options options, const std::string& path, const std::string& time,
                                 const std::string& what, bool checks_filter) {
    options.inputs = {path};
    options.time = time;
    options.quiet = true;
    const DiffGatherer gatherer(grouping_, time);
    SessionPlan plan = plan_for(gatherer);
    plan.checks_filter = checks_filter;
    plan.applies_symbols = true;
    const ExitStatus status = run_session(std::move(options), std::move(plan));
    if (status != ExitStatus::ok) status_ = status;
    if (status != ExitStatus::ok && status != ExitStatus::damaged_input) return std::nullopt;
    DiffSide side = gatherer.take();
    if (side.captured == Time{} && side.header.samples == 0) {
      throw Error(status_ == ExitStatus::ok ? ExitStatus::bad_usage : status_,
                  path + " holds no samples" + (time.empty() ? "" : " in the range of " + what) +
                      "; `tracepipe info` shows what it covers");
    }
    return side;
  }

  std::string baseline_;
  Grouping grouping_;
  ExitStatus status_ = ExitStatus::ok;
};

}  // namespace

std::unique_ptr<Command> diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace tracepipe
