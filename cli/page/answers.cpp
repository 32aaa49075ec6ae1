#include "cli/page/answers.hpp"

#include <algorithm>

#include "base/names.hpp"
#include "base/printable.hpp"
#include "cli/clickhouse.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/option_values.hpp"
#include "cli/session.hpp"
#include "live/web/answers/profile_json.hpp"
#include "live/web/answers/survey.hpp"
#include "live/web/query_string.hpp"
#include "sinks/export/svg/flame_svg.hpp"

namespace tracepipe {
namespace {

constexpr std::uint32_t kSlowestCalls = 10;
constexpr std::uint32_t kMostSharedLines = 20;

// A query can narrow what the command line's filters keep, and never widen it.
void narrow(Filter& filter, const QueryString& query) {
  const auto choose = [](const std::string& name, auto& list, const auto& value, bool kept) {
    if (!kept) throw Error(ExitStatus::bad_usage, "that " + name + " is outside tracepipe's own --" + name);
    list = {value};
  };
  const auto choose_id = [&]<class Id>(const std::string& name, std::vector<Id>& list) {
    if (!query.has(name)) return;
    const Id id{id_value("--" + name, query[name])};
    choose(name, list, id, list.empty() || std::ranges::count(list, id) != 0);
  };
  choose_id("pid", filter.pids);
  choose_id("tid", filter.tids);
  choose_id("cpu", filter.cpus);
  if (query.has("comm")) choose("comm", filter.comms, query["comm"], filter.keeps_comm(query["comm"]));
  if (const std::string binary = query["binary"]; !binary.empty()) {
    // The page knows only its file name, and --dso can be a path.
    const auto typed = std::ranges::find(filter.dsos, binary, file_name_of);
    const bool is_typed = typed != filter.dsos.end();
    choose("dso", filter.dsos, is_typed ? *typed : binary, is_typed || filter.dsos.empty());
  }
  if (const std::string container = query["container"]; !container.empty()) {
    choose("container", filter.containers, pattern_for(container),
           Filter{.containers = filter.containers}.keeps_cgroup("/", container));
  }
}

void narrow_to_host(clickhouse::Labels& labels, const std::string& host) {
  const auto is_host = [](const auto& label) { return label.first == clickhouse::kHostLabel; };
  const bool kept = std::ranges::any_of(
      labels, [&](const auto& label) { return is_host(label) && matches_pattern(label.second, host); });
  if (std::erase_if(labels, is_host) != 0 && !kept)
    throw Error(ExitStatus::bad_usage, "that host is outside tracepipe's own --label");
  labels.emplace_back(clickhouse::kHostLabel, pattern_for(host));
}

class Answerer {
 public:
  Answerer(Options options, const std::string& text) : options_(std::move(options)), query_(text) {
    options_.quiet = true;
    options_.format = TableFormat::json;
    if (query_.has("time")) options_.time = query_["time"];
    narrow(options_.filter, query_);
    if (query_.has("host") && reads_fleet(options_)) narrow_to_host(options_.labels, query_["host"]);
  }

  ExitStatus run() {
    const std::string what = query_["what"];
    if (what == "survey") return survey();
    if (what == "profile" || what == "svg") return profile(what == "svg");
    if (what == "annotate" || what == "calls" || what == "c2c") return run_command(what);
    if (what != "pprof")
      throw Error(ExitStatus::bad_usage, "the page has no query \"" + printable(what) + '"');
    options_.outputs = {{"pprof", "-"}};
    return run_session(options_);
  }

 private:
  [[nodiscard]] bool failed() const {
    return status_ != ExitStatus::ok && status_ != ExitStatus::damaged_input;
  }

  [[nodiscard]] ExitStatus print(const std::string& answer) const {
    write_whole("-", answer);
    return status_;
  }

  ExitStatus survey() {
    Survey survey(Time{std::min<std::uint64_t>(query_.number("width").value_or(0), kEndOfTime.count() / 4)});
    status_ = run_session(options_, survey.sink(reads_fleet(options_)));
    return failed() ? status_ : print(survey.json());
  }

  DiffSide gather(const std::string& time) {
    Options options = options_;
    options.time = time;
    const DiffGatherer gatherer(flame_grouping(options.stack_depth()), time);
    if (const ExitStatus status = run_session(std::move(options), plan_for(gatherer));
        status != ExitStatus::ok)
      status_ = status;
    return gatherer.take();
  }

  ExitStatus profile(bool drawn) {
    const DiffSide after = gather(options_.time);
    if (failed()) return status_;
    if (!query_.has("baseline")) {
      return print(drawn ? flame_svg(after.profile, event_named(after.profile, query_["event"]), after.header)
                         : profile_json(after));
    }
    const DiffSide before = gather(query_["baseline"]);
    if (failed()) return status_;
    for (const auto& [side, name] : {std::pair{&after, "chosen range"}, std::pair{&before, "baseline"}}) {
      if (side->captured == Time{} && side->header.samples == 0)
        throw Error(ExitStatus::bad_usage, std::string("nothing was captured in the ") + name);
    }
    if (!drawn) return print(change_json(before, after));
    const Comparison comparison(before, after, after.profile.grouping, false);
    return print(change_svg(comparison, event_named(comparison.after(), query_["event"]), after.header));
  }

  ExitStatus run_command(const std::string& name) {
    const std::vector commands = all_commands();
    Command& command =
        **std::ranges::find(commands, name, [](const auto& each) { return each->info().name; });
    OptionList list;
    command.declare(list, options_);
    if (name == "calls") {
      list.find("--slowest")->take(std::to_string(kSlowestCalls));
      list.find("--tree")->take("");
    }
    if (name == "c2c") options_.limit = kMostSharedLines;
    options_.symbol = pattern_for(query_["function"]);
    return command.run(options_);
  }

  Options options_;
  QueryString query_;
  ExitStatus status_ = ExitStatus::ok;
};

}  // namespace

ExitStatus answer_query(Options options, const std::string& text) {
  return Answerer(std::move(options), text).run();
}

}  // namespace tracepipe
