// What `view` and a capture answer to the page's queries, and the files that -o html: writes.
#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/e2e/live/captures.hpp"

namespace live_test {
namespace {

using nlohmann::json;

std::string ask(const Listener& server, const std::string& query) {
  return curl({server.url("/internal/query?" + query)});
}

json answer_to(const Listener& server, const std::string& query) {
  const std::string text = ask(server, query);
  INFO(text.substr(0, 500));
  REQUIRE(text.starts_with('{'));
  return json::parse(text).at("answer");
}

e2e::Counts samples_by_function(const json& profile) {
  e2e::Counts counts;
  for (const json& row : profile.at("events").at(0).at("table").at("rows"))
    counts[row.at(0).get<std::string>()] = row.at(2).at(1).at(0).get<std::uint64_t>();
  return counts;
}

std::uint64_t sum_of(const json& rows, std::size_t column) {
  std::uint64_t sum = 0;
  for (const json& row : rows) sum += row.at(column).get<std::uint64_t>();
  return sum;
}

TEST_CASE("view answers for a range of time from samples and from summaries", "[view]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_QUERIES();
  const support::TempDir dir;
  const e2e::ModelledHost host = store_night(dir, 20);
  const std::string busy = "time=2026-03-02T00:10Z%2B2m";
  for (const std::string input : {"ring", "ring/history"}) {
    CAPTURE(input);
    Listener view({"view", dir / input, "--symfs", dir / "symfs"});
    CHECK(samples_by_function(answer_to(view, "what=profile")) == host.truth());
    CHECK(samples_by_function(answer_to(view, "what=profile&comm=app&" + busy)) == host.truth(10, 12));
    CHECK(answer_to(view, "what=profile&comm=nobody").at("events").empty());

    const json survey = answer_to(view, "what=survey");
    const json& bars = survey.at(input == "ring" ? "bars" : "steps");
    CHECK(sum_of(bars, 2) == 4800);
    CHECK(sum_of(bars, 3) == 1);
    const auto gap = std::ranges::find_if(bars, [](const json& bar) { return bar.at(3) == 1; });
    REQUIRE(gap != bars.end());
    CHECK(std::abs(gap->at(0).get<double>() - (1'772'409'600 + 300)) < 2);
    CHECK(survey.at("names") == json::parse(R"([["app",4800]])"));

    const json change = answer_to(view, "what=profile&baseline=2026-03-02T00:00Z%2B5m&" + busy);
    const json& greatest = change.at("events").at(0).at("table").at("rows").at(0);
    CHECK(greatest.at(0) == "f3");
    const double rise = (static_cast<double>(host.truth(10, 12)["f3"]) / 120) -
                        (static_cast<double>(host.truth(0, 5)["f3"]) / 300);
    CHECK(std::abs(greatest.at(2).at(0).at(0).get<double>() - rise) < 0.05);

    CHECK(contains(ask(view, "what=svg&" + busy), ">f3</text>"));
    CHECK(ask(view, "what=pprof&" + busy).starts_with("\x1f\x8b"));
    CHECK(contains(ask(view, "what=profile&time=teatime"), "is no time"));
    CHECK(contains(ask(view, "what=record"), "no query"));
    CHECK(contains(ask(view, "what=profile&pid=1"), "needs samples") == (input != "ring"));
    CHECK(contains(curl({"-i", "--compressed", view.url("/internal/query?what=profile")}), "Encoding: gzip"));
    view.child.signal(SIGINT);
    CHECK(view.child.wait().status == 0);
  }
}

TEST_CASE("the page follows a ring only if --time has no end", "[view]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_QUERIES();
  const support::TempDir dir;
  store_night(dir, 20);
  const auto follows = [&](const std::string& time) {
    const Listener view({"view", dir / "ring", "--time", time});
    return json::parse(curl({view.url("/internal/page-state")})).at("archive").at("grows").get<bool>();
  };
  CHECK(follows("last:5m"));
  CHECK(follows("2026-03-02T00:10Z,"));
  CHECK_FALSE(follows("2026-03-02T00:10Z+2m"));
}

TEST_CASE("view keeps to its token and its filters, and refuses at once what it cannot read", "[view]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_QUERIES();
  const support::TempDir dir;
  const std::string recording = dir.write("perf.data", Recorder(dir).sample(Recorder::parse, 3).take());
  const Listener locked({"view", recording, "--token-file", dir.write("token", "0123456789abcdef")});
  CHECK(contains(curl({"-i", locked.url("/internal/query?what=survey")}), " 401 "));

  const Listener filtered({"view", recording, "--symfs", dir / "symfs", "--comm", "other"});
  CHECK(answer_to(filtered, "what=profile").at("events").empty());
  CHECK(contains(ask(filtered, "what=profile&comm=app"), "outside tracepipe's own --comm"));

  const Listener one_binary({"view", recording, "--symfs", dir / "symfs", "--dso", "/lib/other.so"});
  CHECK(
      contains(ask(one_binary, "what=annotate&function=parse&binary=app"), "outside tracepipe's own --dso"));
  CHECK(contains(ask(one_binary, "what=annotate&function=parse&binary=other.so"), "no samples"));

  for (const std::string& bad : {dir / "absent.tpz", dir / "token", dir / "symfs"}) {
    const support::Result result = support::run_tracepipe({"view", bad});
    CAPTURE(bad, result.err);
    CHECK(result.status != 0);
    CHECK_FALSE(contains(result.err, "listening"));
  }
}

TEST_CASE("a capture answers from what it stores, and tells the page why it failed", "[view]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_QUERIES();
  const support::TempDir dir;
  Recorder recorder(dir);
  Listener capture(dir, {"--flush", "50ms", "--window", "0"});
  capture.child.feed(recorder.sample(Recorder::parse, 3).wait(10).sample(Recorder::store, 4).take());
  REQUIRE(eventually([&] { return contains(ask(capture, "what=profile"), R"("samples": 7,)"); }));
  CHECK(samples_by_function(answer_to(capture, "what=profile&time=0,5")) == e2e::Counts{{"parse", 3}});

  support::Child page(
      support::shell_command("until curl -s --noproxy '*' " + capture.url("/internal/page-state") +
                             " | tee /dev/stderr | grep '\"ended\": true'; do sleep 0.05; done"));
  REQUIRE(eventually([&] { return contains(page.err(), "sequence"); }));
  capture.child.feed(synth::Buffer(5, 0xff));
  CHECK(capture.child.finish().status == 3);
  const json state = json::parse(page.wait().out).at("capture");
  CHECK(state.at("failed") == true);
  CHECK(contains(state.at("notices").dump(), "The capture failed: "));
  CHECK_FALSE(contains(state.at("facts").dump(), "none"));
}

TEST_CASE("-o html: holds the answers, with no name as markup", "[view]") {
  const support::TempDir dir;
  const auto saved_answers = [&](const Command& arguments, const synth::Buffer& input) {
    REQUIRE(
        support::run_tracepipe(arguments + Command{"--symfs", dir / "symfs", "-o", dir / "page.html"}, input)
            .status == 0);
    const std::string page = dir.read("page.html");
    CHECK_FALSE(contains(page, "<img"));
    const std::size_t start = page.find("{\"view\":");
    REQUIRE(start != std::string::npos);
    return json::parse(page.substr(start, page.find("</script>", start) - start)).at("answers");
  };
  const json hostile = saved_answers({}, Recorder(dir).sample(Recorder::hostile, 2).take());
  CHECK(samples_by_function(hostile.at(0).at(1).at("answer")) ==
        e2e::Counts{{std::string(kHostileShown), 2}});

  const e2e::ModelledHost host = store_night(dir, 20);
  const json night = saved_answers({"-i", dir / "ring/history"}, {});
  CHECK(samples_by_function(night.at(0).at(1).at("answer")) == host.truth());
  CHECK(sum_of(night.at(1).at(1).at("answer").at("steps"), 2) == 4800);
}

}  // namespace
}  // namespace live_test
