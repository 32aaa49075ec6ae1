// -o clickhouse:URL counts each sample once, whatever happens to the server or the capture.
#include <csignal>

#include "sinks/export/clickhouse/sender.hpp"
#include "tests/e2e/fleet/fleet.hpp"

namespace fleet_test {
namespace {

Command with_history(const TempDir& dir, const std::string& cap = "8M") {
  return {"-o", "ring:" + dir / "ring", "--history", cap};
}

// The statements of the manual's block that follows a heading.
Strings sql_in_manual(const std::string& heading) {
  const std::string page = read_file(in_source("docs/clickhouse-schema.md"));
  const std::size_t start = page.find("```sql\n", page.find(heading)) + 7;
  return split(page.substr(start, page.find(";\n```", start) - start), ';');
}

class Metrics {
 public:
  explicit Metrics(const Child& child) : port_(port_of(child)) {}

  [[nodiscard]] bool reaches(const std::string& line) const {
    return eventually([&] {
      return contains(live_test::curl({"http://127.0.0.1:" + port_ + "/metrics"}),
                      "\ntracepipe_" + line + "\n");
    });
  }

 private:
  std::string port_;
};

TEST_CASE("a cluster loses nothing when one of its servers is killed in mid-run", "[fleet]") {
  SKIP_WITHOUT_CLICKHOUSE();
  const TempDir dir;
  std::array<Server, 2> servers;
  const Strings shards{servers[0].native.port(), servers[1].native.port()};
  for (Server& server : servers) {
    server.start(shards);
    output_of(sending(dir, server.url("shard"), {"--time", "0,0"}), ModelledHost(dir).take());
    for (const std::string& statement : sql_in_manual("## A cluster")) server.sql(statement);
  }

  constexpr std::size_t kHosts = 4;
  std::deque<ModelledHost> hosts;
  std::deque<Child> captures;
  for (std::size_t index = 0; index < kHosts; ++index) {
    const std::string name = "web-" + std::to_string(index);
    Command options{"--label", "host=" + name, "--listen", "0"};
    if (index % 2 == 0) options = options + Command{"-o", "ring:" + dir / name, "--history", "8M"};
    hosts.emplace_back(dir, 10 + index);
    captures.emplace_back(sending(dir, servers[index / 2].url("profiles"), options));
    captures.back().feed(minutes(hosts.back(), 0, 3));
  }
  for (const Child& capture : captures) REQUIRE(Metrics(capture).reaches("clickhouse_sent_steps_total 2"));
  for (const Server& server : servers) REQUIRE(server.sql("SELECT count() FROM shard.counts_v1") != "0");

  servers[1].kill();
  for (std::size_t index = 0; index < kHosts; ++index) captures[index].feed(minutes(hosts[index], 3, 8));
  for (const Child& capture : captures) CHECK(Metrics(capture).reaches("clickhouse_backlog_steps 5"));
  CHECK(run_tracepipe({"report", servers[0].url("profiles")}).status == 1);

  servers[1].start(shards);
  Counts truth;
  for (std::size_t index = 0; index < kHosts; ++index) {
    const Result result = captures[index].finish();
    INFO(result.err);
    CHECK(result.status == 0);
    CHECK(contains(result.err, "Steps wait, and are sent later"));
    truth = sum_of(truth, hosts[index].truth());
  }
  for (const Server& server : servers) CHECK(reported(server.url("profiles")) == truth);
  CHECK(contains(output_of(support::tracepipe({servers[0].url("profiles"), "-o", "folded:-"})),
                 "app;main;f12 "));

  // Rows are withdrawn on the shard that has them.
  ModelledHost again(dir, 10);
  const std::string url = servers[0].url("profiles");
  const std::string recording = dir.write("again", minutes(again, 0, 8));
  again.run(8, 60);
  output_of(sending(dir, url, {"--label", "host=web-0", "--history-step", "10m"}),
            synth::view_of(read_file(recording) + std::string(synth::text_of(again.take()))));
  CHECK(reported(url) == sum_of(truth, again.truth(8)));
  for (const std::string& query : sql_in_manual("## Queries")) CHECK(!servers[0].sql(query).empty());

  servers[0].sql("DROP TABLE profiles.counts_v1");
  servers[0].sql(
      "CREATE TABLE profiles.counts_v1 AS shard.counts_v1 ENGINE = Distributed(fleet, shard, counts_v1, "
      "rand())");
  CHECK(contains(run(sending(dir, url, {recording})).err, "would count a step twice"));
}

void check_restarts(const Port& server) {
  const TempDir dir;
  const std::string url = server.url("restarts");
  const auto capture = [&](const std::string& to, const std::string& release, std::uint64_t first) {
    ModelledHost host(dir, 20, first);
    return run(sending(dir, to, with_history(dir) + Command{"--label", "release=" + release}),
               minutes(host, first, first + 3));
  };
  CHECK(capture(url, "1", 0).status == 0);
  const Result unsent = capture(Port().url(), "2", 10);
  CHECK(unsent.status == 1);
  CHECK(contains(unsent.err, "3 steps were not sent"));
  CHECK(contains(unsent.err, "Connection refused"));

  // It goes on from its bookmark, and each run keeps its labels.
  const Result resumed = capture(url, "3", 20);
  CHECK(contains(resumed.err, "sent 6 steps"));
  CHECK(!contains(resumed.err, "already"));
  const Counts releases{{"1", 180}, {"2", 180}, {"3", 180}};
  CHECK(reported(url, "release") == releases);
  CHECK(contains(run(sending(dir, url, {dir / "ring"})).err, "it had 9 already"));
  CHECK(reported(url, "release") == releases);

  // A server that has lost everything gets all that the history holds.
  server.sql("DROP DATABASE restarts");
  CHECK(capture(url, "4", 30).status == 0);
  CHECK(reported(url, "release") == sum_of(releases, {{"4", 180}}));
}
TEST_ON_BOTH_ENGINES("sending goes on where it stopped", check_restarts)

void check_repeats(const Port& server) {
  const TempDir dir;
  const std::string url = server.url("repeats");
  ModelledHost host(dir);
  std::string recording(synth::text_of(minutes(host, 0, 2)));
  output_of(sending(dir, url), synth::view_of(recording));
  recording += synth::text_of(minutes(host, 2, 12));
  host.run(1, 5);  // These are late.
  recording += synth::text_of(host.take());
  const std::string file = dir.write("in", recording);
  for (const char* step : {"1m", "1m", "10m", "20s"}) {
    CAPTURE(step);
    const Result result = run(sending(dir, url, {file, "--history-step", step}));
    CHECK(result.status == 0);
    CHECK(reported(url) == host.truth());
  }
  CHECK(reported(url, "symbol", {"--time", "2026-03-02T00:01:30Z+1s"}) == host.truth(1, 2));

  ModelledHost rival(dir);
  CHECK(contains(run(sending(dir, url), minutes(rival, 0, 5, 7)).err, "already has other counts"));
  CHECK(reported(url) == host.truth());
}
TEST_ON_BOTH_ENGINES("a recording that is sent again, or in other steps, counts once", check_repeats)

void check_crossing_steps(const Port& server) {
  const TempDir dir;
  ModelledHost host(dir);
  const std::string file = dir.write("in", synth::text_of(minutes(host, 0, 30, 6)));
  for (const auto& [first, second] : {std::pair("15m", "10m"), std::pair("2m", "5m")}) {
    const std::string url = server.url(std::string("crossing") + first);
    for (const char* step : {first, second}) output_of(sending(dir, url, {file, "--history-step", step}));
    CHECK(reported(url) == host.truth());
  }
}
TEST_ON_BOTH_ENGINES("steps whose lengths do not divide each other count once", check_crossing_steps)

void check_merged(const Port& server) {
  const TempDir dir;
  const std::string url = server.url("merged");
  std::atomic<bool> up = true;
  const MockServer proxy(
      [&](Request request) { return up ? std::optional(server.post(std::move(request))) : std::nullopt; });
  ModelledHost host(dir, 100);
  Child capture(sending(dir, proxy.url("merged"), with_history(dir, "64K")));
  capture.feed(minutes(host, 0, 4));
  REQUIRE(eventually(
      [&] { return server.post({"/", "SELECT sum(samples) FROM merged.counts_v1 FINAL"}).body == "180\n"; }));
  up = false;
  capture.feed(minutes(host, 4, 500));
  CHECK(capture.finish().status == 1);
  output_of(sending(dir, url, {dir / "ring/history"}));
  CHECK(server.sql("SELECT argMin(step_ns, start_ns) > 60e9 FROM merged.steps_v1 FINAL WHERE end_ns != 0") ==
        "1");
  CHECK(reported(url) == host.truth());
  CHECK(server.sql("SELECT sum(samples) FROM merged.steps_v1 FINAL") == "30000");
}
TEST_ON_BOTH_ENGINES("a merged step takes the place of its parts that were sent", check_merged)

TEST_CASE("any request can be the last before an outage", "[fleet]") {
  SKIP_WITHOUT_CLICKHOUSE();
  const Port& server = debian_server();
  const std::string url = server.url("cuts");
  const TempDir dir;
  ModelledHost host(dir);
  std::string recording(synth::text_of(minutes(host, 0, 2)));
  const std::string start = dir.write("start", recording);
  const std::string half = dir.write("half", recording += synth::text_of(minutes(host, 2, 5)));
  const std::string whole = dir.write("whole", recording += synth::text_of(minutes(host, 5, 9)));

  // Each host meets the outage one request later, while it replaces steps. Longer ones then replace those.
  constexpr int kCuts = 12;
  std::deque<MockServer> proxies;
  std::deque<Child> children;
  const auto as_host = [](int number) { return Command{"--label", "host=" + std::to_string(number)}; };
  for (int cut = 1; cut <= kCuts; ++cut) {
    output_of(sending(dir, url, as_host(cut) + Command{start}));
    proxies.emplace_back([&server, left = cut](Request request) mutable -> std::optional<Response> {
      if (left == 0) return std::nullopt;
      const Response response = server.post(std::move(request));
      return --left == 0 ? std::nullopt : std::optional(response);
    });
    children.emplace_back(
        sending(dir, proxies.back().url("cuts"), as_host(cut) + Command{half, "--history-step", "5m"}));
  }
  Counts expected;
  for (int cut = 1; Child & child : children) {
    const int status = child.finish().status;
    if (cut == 1 || cut == kCuts) CHECK(status == (cut == 1 ? 1 : 0));
    output_of(sending(dir, url, as_host(cut) + Command{whole, "--history-step", "10m"}));
    expected[std::to_string(cut++)] = 540;
  }
  CHECK(reported(url, "host") == expected);
  CHECK(server.sql("SELECT sum(samples) FROM cuts.steps_v1 FINAL") == std::to_string(540 * kCuts));
}

TEST_CASE("a server that never answers holds up no other output", "[fleet]") {
  const TempDir dir;
  const Port silent;
  silent.listen();
  ModelledHost host(dir);
  Child capture(sending(dir, silent.url(), {"-o", dir / "rows.csv", "--listen", "0", "--window", "0"}));
  capture.feed(minutes(host, 0, 30));
  CHECK(Metrics(capture).reaches("clickhouse_backlog_steps 29"));
  CHECK(eventually([&] { return lines_of(dir.read("rows.csv")).size() == 1801; }));
  capture.signal(SIGINT);
  const Result result = capture.finish();
  CHECK(result.status == 1);
  CHECK(contains(result.err, "30 steps were not sent"));
}

TEST_CASE("steps that are deleted before they can be sent are an error", "[fleet]") {
  SKIP_WITHOUT_CLICKHOUSE();
  using namespace ::tracepipe::clickhouse;
  const Port& server = debian_server();
  std::atomic<bool> up = false;
  const MockServer proxy(
      [&](Request request) { return up ? std::optional(server.post(std::move(request))) : std::nullopt; });
  MemoryBacklog backlog(1);  // It holds one step.
  Sender sender({.url = Url::parse("127.0.0.1:" + proxy.port() + "/deleted", "")}, backlog);
  constexpr ::tracepipe::Time kStep = std::chrono::minutes(1);
  const std::uint32_t stream = backlog.begin({.step = kStep});
  for (std::uint64_t minute = 1; minute <= 3; ++minute)
    backlog.write(
        {.times = {stream, minute * kStep, (minute + 1) * kStep, minute * kStep, (minute + 1) * kStep}});
  up = true;
  std::string message;
  try {
    sender.finish();
  } catch (const ::tracepipe::Error& error) {
    message = error.what();
  }
  CHECK(contains(message, "steps were deleted before"));
  CHECK(server.sql("SELECT toUInt32(time) FROM deleted.steps_v1") == "180");
}

TEST_CASE("a password comes from a file or the environment, and is never shown", "[fleet]") {
  SKIP_WITHOUT_CLICKHOUSE();
  const TempDir dir;
  const std::string url = debian_server().url("secrets");
  ModelledHost host(dir);
  output_of(sending(dir, url), minutes(host, 0, 1));
  CHECK(reported(url, "symbol", {"--credentials", dir.write("login", "reader:open sesame\r\n")}) ==
        host.truth());
  const auto as_reader = [&](const std::string& password, const std::string& input) {
    return run_tracepipe({"report", input}, {},
                         {.environment = {"CLICKHOUSE_USER=reader", "CLICKHOUSE_PASSWORD=" + password}});
  };
  CHECK(as_reader("open sesame", url).status == 0);
  const MockServer echo([](const Request&) { return Response{500, "Code: 1. Not hunter2"}; });
  const MockServer web([](const Request&) { return Response{200, "<html>hunter2</html>"}; });
  for (const auto& [result, cause] :
       {std::pair(as_reader("hunter2", url), "refused the user or the password"),
        std::pair(as_reader("hunter2", echo.url()), "Code: 1. Not ***"),
        std::pair(as_reader("hunter2", web.url()), "HTTP address"),
        std::pair(run_tracepipe({"report", url, "--credentials", "reader:hunter2"}), "cannot read the file"),
        std::pair(run_tracepipe({"info", "clickhouse:http://a:hunter2@127.0.0.1:" + web.port()}),
                  "takes no user"),
        std::pair(run_tracepipe({"-o", web.url() + "?password=hunter2"}), "takes no user"),
        std::pair(run_tracepipe({"-o", "http://a:hunter2@127.0.0.1:" + web.port()}), "-o clickhouse:http")}) {
    INFO(result.err);
    CHECK(result.status != 0);
    CHECK(contains(result.err, cause));
    CHECK(!contains(result.err, "hunter2"));
  }
}

TEST_CASE("HTTPS needs a trusted certificate of the right name", "[fleet]") {
  SKIP_WITHOUT_CLICKHOUSE();
  SKIP_WITHOUT_TOOL("openssl");
  const TempDir dir;
  Server server;
  shell_output(
      "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost -keyout "
      "key "
      "-out trusted && cat key trusted >server.pem",
      {}, {.folder = server.folder.path()});
  server.start();
  const Launch trusting{.environment = {"SSL_CERT_FILE=" + server.folder / "trusted"}};
  const std::string url = "clickhouse:https://localhost:" + server.port();
  ModelledHost host(dir);
  output_of(sending(dir, url), minutes(host, 0, 2), trusting);
  CHECK(contains(run_tracepipe({"report", url}, {}, trusting).out, "Samples: 120"));
  CHECK(contains(run_tracepipe({"report", url}).err, "certificate is not trusted: self"));
  CHECK(contains(run_tracepipe({"report", "clickhouse:https://127.0.0.1:" + server.port()}, {}, trusting).err,
                 "IP address mismatch"));
}

}  // namespace
}  // namespace fleet_test
