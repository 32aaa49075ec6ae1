#include <clocale>

#include "base/stop_requests.hpp"
#include "cli/command.hpp"
#include "cli/recording.hpp"
#include "live/model/feed.hpp"
#include "live/top/terminal.hpp"
#include "live/top/top_view.hpp"
#include "live/top/top_viewer.hpp"

namespace tracepipe {
namespace {

TableOf first_table(const std::vector<std::string>& sort) {
  if (sort.empty()) return TableOf::functions;
  const std::string key = sort.size() == 1 ? sort.front() : "";
  if (key == "sym" || key == "symbol") return TableOf::functions;
  if (key == "comm" || key == "pid") return TableOf::processes;
  if (key == "cpu") return TableOf::cpus;
  if (key == "dso") return TableOf::binaries;
  if (key == "container") return TableOf::containers;
  if (key == "cgroup") return TableOf::cgroups;
  throw Error(ExitStatus::bad_usage,
              "top takes one of symbol, dso, comm, pid, cpu, container and cgroup for --sort; `tracepipe "
              "report` has the others");
}

class TopCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "top",
            .summary = "The busiest functions, live",
            .usage = "[OPTIONS] [PATH...] [-- COMMAND...]",
            .description =
                "Shows the busiest functions, processes, binaries and CPUs while they are recorded. With a "
                "command, -a, -p, -C or -G, and no input, it starts perf as `tracepipe record` does.",
            .examples = R"(tracepipe top -a
tracepipe top -o app.tpz -- ./app
perf record -e arm_spe// --buildid-mmap -a -o - | tracepipe top
tracepipe top trace/ --sort comm)",
            .operands = Operands::inputs_and_program};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    recording_.declare(list);
    list.show({input, output, code, filters, bounds, capture, live});
    list.show("--sort");
    list.show("--limit");
    list.flag("--stdio", "Print plain tables, even on a terminal", turn_on(plain_));
  }

  ExitStatus run(Options& options) override {
    std::setlocale(LC_CTYPE, "");  // So that names outside ASCII can be measured and shown.
    TopSettings settings{.first_table = first_table(options.sort),
                         .sources = options.sources(),
                         .quit = request_stop_now,
                         .interrupted = [] { return stop_requested() != Stop::no; }};
    if (options.limit) settings.plain_rows = *options.limit;
    const auto make_sinks = [&] {
      settings.plain = plain_ || !Terminal::is_available();
      // With no keys to press, only one table can ever be seen.
      const FeedPlan counted = settings.plain ? FeedPlan{grouping_for(settings.first_table)} : TopView::kPlan;
      return feed_viewer(start_top(std::move(settings)), counted, profile_share(options.pipeline.memory),
                         options.pipeline.workers);
    };
    const SessionPlan plan{
        .use_of_stdout = SessionPlan::Stdout::screen, .make_sinks = make_sinks, .follows_rings = true};
    return recording_.is_wanted(options) ? recording_.run(options, plan) : run_session(options, plan);
  }

 private:
  RecordingOptions recording_;
  bool plain_ = false;
};

}  // namespace

std::unique_ptr<Command> top_command() { return std::make_unique<TopCommand>(); }

}  // namespace tracepipe
