#include <poll.h>

#include <algorithm>
#include <cstdio>

#include "base/stop_requests.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/page/answers.hpp"
#include "cli/page/archive.hpp"
#include "cli/page/web_view.hpp"
#include "cli/paths.hpp"
#include "cli/session.hpp"
#include "live/web/http_server.hpp"
#include "live/web/page_routes.hpp"
#include "sinks/analysis/history/summary.hpp"
#include "sinks/stages/filter_text.hpp"

namespace tracepipe {
namespace {

// Reads the start of an input, so that one that cannot be read is an error at once.
class Probe final : public Sink, public SummarySink {
 public:
  [[nodiscard]] bool needs_time_order() const override { return false; }
  [[nodiscard]] bool takes_items() const override { return false; }
  void consume(const Batch& /*batch*/, const Span& /*span*/) override {}
  [[nodiscard]] Grouping summary_grouping(const std::string& /*itrace*/) const override {
    return {.code = CodeKey::none};
  }
  void take(Summary /*summary*/) override {}
};

class ViewCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "view",
            .summary = "A page with a timeline and a flame graph, for a stored file or ring",
            .description =
                "Serves the page until it is interrupted, and prints its address. There you can choose and "
                "compare ranges of time, narrow to a process, and open a function.",
            .examples = R"(tracepipe view
tracepipe view trace/ --listen 8080
tracepipe view perf.data --symfs root --source-dir ~/src/app)"};
  }

  void declare(OptionList& list, Options& options) override {
    using enum Group;
    list.show({code, filters, bounds, live});
    for (const char* name : {"--input", "--itrace", "--source-dir", "--credentials", "--label"})
      list.show(name);
    list.value("--listen", "[HOST:]PORT", "Where to serve; a bare port is loopback (any free port)",
               store_in(options.listen));
    // How the server runs a query; see make_archive().
    list.value("--answer", "QUERY", "", store_in(query_)).shown = false;
    list.value("--within", "FILTER", "",
               [&options](const std::string& text) { options.filter = filters_in(text).front(); })
        .shown = false;
  }

  ExitStatus run(Options& options) override {
    if (!query_.empty()) return answer_query(options, query_);
    if (!options.outputs.empty())
      throw Error(ExitStatus::bad_usage,
                  "view writes nothing; for a file, use `tracepipe -i PATH -o html:FILE`");
    settle_inputs(options);
    if (options.listen.empty()) options.listen = "0";
    const Listening listening(options);

    // Each query reads the input anew, so what is not stored yet is stored in a file without a name.
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> spool(nullptr, std::fclose);
    Options first = without_server(options);
    first.quiet = true;
    ExitStatus status = ExitStatus::ok;
    if (std::ranges::all_of(options.inputs, is_stored_input)) {
      first.time = "last:1ns";
      first.filter = {};
      SessionPlan plan = plan_for(std::make_unique<Probe>());
      plan.checks_filter = false;
      status = run_session(first, std::move(plan));
    } else {
      if (!options.quiet) say("reading the recording to its end first; a .tpz or a ring opens at once");
      spool.reset(std::tmpfile());
      if (!spool) throw os_error("cannot make a temporary file for the recording", errno);
      first.time.clear();
      first.outputs = {{"tpz", "/proc/self/fd/" + std::to_string(fileno(spool.get()))}};
      status = run_session(first);
      options.itrace.reset();
    }
    if ((status != ExitStatus::ok && status != ExitStatus::damaged_input) || stop_requested() != Stop::no)
      return status;

    StoredSite site(listening.rules, make_archive(options, spool ? fileno(spool.get()) : -1));
    HttpServer server(listening.address.ip, listening.address.port, site);
    listening.announce(server.port(), options);
    for (pollfd stop{stop_descriptor(), POLLIN, 0}; stop_requested() == Stop::no;) poll(&stop, 1, -1);
    server.stop();
    site.close();
    return status;
  }

 private:
  static Options without_server(Options options) {
    options.listen.clear();
    options.token_file.clear();
    options.no_auth = options.follow = false;
    return options;
  }

  std::string query_;
};

}  // namespace

std::unique_ptr<Command> view_command() { return std::make_unique<ViewCommand>(); }

}  // namespace tracepipe
