#include "live/web/site.hpp"

#include "base/error.hpp"
#include "live/model/feed.hpp"
#include "sinks/analysis/flame.hpp"
#include "sinks/export/pprof.hpp"
#include "tests/catch.hpp"
#include "tests/live/updates.hpp"
#include "tests/support/files.hpp"
#include "tests/support/process.hpp"
#include "tests/support/text.hpp"

namespace live_test {
namespace {

using namespace std::chrono_literals;
using support::contains;

constexpr const char* kToken = "0123456789abcdef";

struct Client final : HttpReply {
  void send(HttpResponse response) override { answer = std::move(response); }
  [[nodiscard]] bool client_gone() const override { return gone; }

  std::optional<HttpResponse> answer;
  bool gone = false;
};

struct Served {
  std::shared_ptr<Client> ask(const std::string& target, const std::string& method = "GET") {
    auto client = std::make_shared<Client>();
    site.handle({method, target, "localhost"}, client, updates.now);
    return client;
  }
  HttpResponse get(const std::string& target) { return ask(target)->answer.value(); }
  bool pass(std::chrono::milliseconds time, bool last = false) {
    site.add(updates.next(time, last));
    return site.advance(updates.now);
  }

  std::optional<Archive> archive;
  Updates updates{pprof_grouping(0)};
  LiveSite site{AccessRules(ListenAddress::parse("1"), {}, false), pprof_grouping(0), kStart, archive};
};

unsigned status_for(const AccessRules& rules, const std::string& host,
                    const std::string& authorization = "") {
  return rules.refusal({"GET", "/metrics", host, authorization}).value_or(HttpResponse{}).status;
}

TEST_CASE("a bare port means loopback", "[access]") {
  CHECK(ListenAddress::parse("9090").to_text() == "127.0.0.1:9090");
  CHECK(ListenAddress::parse("LocalHost:1").to_text() == "127.0.0.1:1");
  CHECK(ListenAddress::parse("[::1]:80").to_text() == "[::1]:80");
  CHECK(ListenAddress::parse(":80").to_text() == "0.0.0.0:80");
  for (const char* bad : {"", "x", "65536", "-1", "80x", "127.0.0.1", "127.0.0.1:", "::1:80", "[::1]"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(ListenAddress::parse(bad), Error);
  }
}

TEST_CASE("any other address needs a token, unless that is turned off", "[access]") {
  for (const char* open : {":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1"}) {
    const ListenAddress address = ListenAddress::parse(open);
    CHECK_THROWS_WITH(AccessRules(address, {}, false), Catch::Matchers::EndsWith("stay on loopback"));
    CHECK(status_for(AccessRules(address, {}, true), "192.0.2.1:1") == 200);
    CHECK(status_for(AccessRules(address, {}, true), "site.example") == 403);
  }
  const AccessRules rules(ListenAddress::parse(":1"), kToken, false);
  CHECK(status_for(rules, "board.example", std::string("bearer ") + kToken) == 200);
  for (const char* wrong : {"", "Bearer", "Bearer ", "Bearer 0123456789abcde", "Bearer 0123456789abcdeF",
                            "Bearer 0123456789abcdef0123456789abcdef", "Basic 0123456789abcdef", kToken}) {
    CAPTURE(wrong);
    CHECK(status_for(rules, "localhost", wrong) == 401);
  }
}

TEST_CASE("without a token, the Host header must name this machine", "[access]") {
  const AccessRules rules(ListenAddress::parse("9090"), {}, false);
  for (const char* host : {"localhost", "LOCALHOST:1", "127.0.0.1:9090", "[::1]", "[::1]:9090"}) {
    CAPTURE(host);
    CHECK(status_for(rules, host) == 200);
  }
  for (const char* host : {"", ":9090", "site.example:9090", "localhost.site.example",
                           "127.0.0.1.site.example", "localhost:1@site.example"}) {
    CAPTURE(host);
    CHECK(status_for(rules, host) == 403);
  }
}

TEST_CASE("a token file holds one long word", "[access]") {
  const support::TempDir dir;
  CHECK(read_token(dir.write("token", std::string(kToken) + "\r\n")) == kToken);
  for (const std::string& bad :
       support::Strings{"", "\n", "short", "0123456789 abcdefgh", std::string(5000, 'a')}) {
    CHECK_THROWS_AS(read_token(dir.write("token", bad)), Error);
  }
  CHECK_THROWS_AS(read_token(dir / "absent"), Error);
}

TEST_CASE("metrics give every counter, and SPE's misses and latencies", "[site]") {
  Served served;
  for (std::uint64_t value = 100; const CounterField& field : counter_fields()) {
    served.updates.status.counters.*field.member = value++;
  }
  served.updates.status.counters.gaps[raw(GapCause::overflow)] = 3;
  served.updates.status.lag = 1500ms;
  for (const int latency : {4, 5, 1024, 1025, 60000}) {
    served.updates.load(kStore, static_cast<std::uint16_t>(latency), latency > 100);
    served.pass(1s);
  }
  const std::string text = served.get("/metrics").body;
  for (std::uint64_t value = 100; const CounterField& field : counter_fields()) {
    CHECK(contains(text,
                   "\ntracepipe_" + std::string(field.name) + "_total " + std::to_string(value++) + "\n"));
  }
  for (const std::string line :
       {R"(gaps_total{cause="overflow"} 3)", "lag_seconds 1.5", R"(spe_accesses_total{unit="l1d"} 5)",
        R"(spe_misses_total{unit="l1d"} 3)", R"(spe_misses_total{unit="tlb"} 0)",
        R"(spe_latency_cycles_bucket{le="4"} 1)", R"(spe_latency_cycles_bucket{le="512"} 2)",
        R"(spe_latency_cycles_bucket{le="1024"} 3)", R"(spe_latency_cycles_bucket{le="4096"} 4)",
        R"(spe_latency_cycles_bucket{le="+Inf"} 5)", "spe_latency_cycles_sum 62058"}) {
    CAPTURE(line);
    CHECK(contains(text, "\ntracepipe_" + line + "\n"));
  }
}

TEST_CASE("profiles are limited in length and number, and end with the capture", "[site]") {
  Served served;
  for (const std::string bad : {"0", "301", "-1", "1.5", "x", "", "99999999999999999999999"}) {
    CHECK(served.get("/debug/pprof/profile?seconds=" + bad).status == 400);
  }
  const auto brief = served.ask("/debug/pprof/profile?x=1&seconds=2");
  std::vector<std::shared_ptr<Client>> others;
  while (others.size() + 1 < LiveSite::kMostProfiles) others.push_back(served.ask("/debug/pprof/profile"));
  CHECK(served.get("/debug/pprof/profile").status == 429);

  others.front()->gone = true;
  served.pass(1s);
  CHECK_FALSE(brief->answer);
  CHECK_FALSE(served.ask("/debug/pprof/profile")->answer);
  served.pass(1s);
  CHECK(brief->answer.value().body.starts_with("\x1f\x8b"));
  CHECK_FALSE(others.back()->answer);
  CHECK_FALSE(served.pass(1s, true));
  CHECK(others.back()->answer.value().status == 200);
}

TEST_CASE("the site waits to tell an open page of the end, but not for long", "[site]") {
  Served served;
  CHECK(contains(served.get("/internal/page-state").body, R"("sequence": 1,"ended": false)"));
  const auto waiting = served.ask("/internal/page-state?after=1");
  CHECK_FALSE(waiting->answer);
  served.pass(1s);
  CHECK(waiting->answer);
  CHECK(served.pass(100ms, true));
  CHECK(contains(served.get("/internal/page-state?after=2").body, R"("ended": true)"));
  CHECK_FALSE(served.site.advance(served.updates.now + 3s));
}

TEST_CASE("the last seconds and the plots go by the samples' times, whenever they come", "[site]") {
  Served served;
  for (unsigned second = 0; second < 20; ++second) {
    served.updates.delay = std::chrono::seconds(20 - second);
    served.updates.samples(second < 10 ? 30 : 7, second < 10 ? kParse : kStore);
  }
  served.updates.status.counters.input_bytes = 3900;
  served.pass(1s);
  const std::string recent = served.get("/internal/page-state").body;
  CHECK(contains(recent, R"("total": "35 samples")"));
  CHECK_FALSE(contains(recent, "parse"));
  CHECK(contains(recent, R"("age": 18,"bytes": 310,"samples": 30,)"));
  CHECK(contains(recent, R"("age": 0,"bytes": 80,"samples": 7,)"));
  CHECK(contains(served.get("/internal/page-state?scope=whole").body, R"("total": "370 samples")"));

  // The next recording's clock starts afresh.
  served.updates.delay = 30min;
  served.updates.samples(2, kMain);
  Update restart = served.updates.next();
  restart.new_clock = true;
  served.site.add(restart);
  CHECK(contains(served.get("/internal/page-state").body, R"("total": "2 samples")"));
}

TEST_CASE("the page is told why nothing is counted", "[site]") {
  Served served;
  served.updates.recording.filter = "cpu=1";
  served.updates.status.counters.samples = 10;
  served.pass(1s);
  CHECK(contains(served.get("/internal/page-state").body, "The filter cpu=1 has kept none"));
  CHECK(contains(served.get("/internal/page-state").body, "--sample-cpu"));
  served.updates.status.counters.deferred_bytes = 10;
  served.pass(1s);
  CHECK(contains(served.get("/internal/page-state").body, "stored undecoded, by --defer"));
}

TEST_CASE("queries are limited in number, hold up nothing else, and end when their client goes", "[site]") {
  std::atomic<std::size_t> started = 0;
  const auto until_abandoned = [&](const std::string& query, const std::atomic<bool>& abandoned) {
    ++started;
    std::ignore = support::eventually([&] { return query == "quick" || abandoned; });
    return HttpResponse{.body = query};
  };
  Served served{Archive{.answer = until_abandoned}};
  std::vector<std::shared_ptr<Client>> slow;
  while (slow.size() + 1 < QueryPool::kMostQueries) slow.push_back(served.ask("/internal/query?slow"));
  const auto quick = served.ask("/internal/query?quick");
  CHECK(served.get("/internal/query?quick").status == 429);
  served.pass(1s);
  REQUIRE(support::eventually([&] { return started == QueryPool::kMostRunning; }));
  CHECK(served.get("/healthz").status == 200);
  CHECK_FALSE(quick->answer);

  for (const auto& client : slow) client->gone = true;
  REQUIRE(support::eventually([&] { return served.pass(1ms) && quick->answer; }));
  CHECK(quick->answer->body == "quick");
  CHECK(started == QueryPool::kMostRunning + 1);
}

TEST_CASE("a rate of few accesses is marked", "[site]") {
  Served served;
  for (int index = 0; index < 40; ++index) served.updates.load(kStore, 10, index < 10);
  for (int index = 0; index < 2; ++index) served.updates.load(kParse, 10, true);
  served.pass(1s);
  const std::string state = served.get("/internal/page-state").body;
  CHECK(contains(state, R"([25,"25.0%"])"));
  CHECK(contains(state, R"([100,"100.0%",1])"));
}

TEST_CASE("a sample counts once for each caller and callee, however deep it recurses", "[site]") {
  Served served;
  served.updates.samples(5, kParse, {kParse, kParse + 8, kParse + 8, kMain + 8});
  served.updates.samples(2, kStore, {kStore, kParse + 8, kMain + 8});
  served.pass(1s);
  CHECK(contains(
      served.get("/internal/page-state").body,
      R"("pairs": [[0,1,7],[1,1,5],[1,2,2]],"functions": [["main","app",7],["parse","app",7],["store","app",2]])"));
  CHECK(contains(served.get("/internal/download?what=svg").body, "store in app: 2 "));
  CHECK(served.get("/internal/download?what=pprof").body.starts_with("\x1f\x8b"));
}

TEST_CASE("the other routes", "[site]") {
  Served served;
  CHECK(served.get("/healthz").body == "ok\n");
  CHECK(served.get("/../etc/passwd").status == 404);
  CHECK(served.ask("/metrics", "POST")->answer.value().status == 405);
  const std::string page = served.get("/").body;
  CHECK(contains(page, "class FlameGraph"));
  for (const char* absent : {" src=", "stylesheet", "{nonce}", "innerHTML"})
    CHECK_FALSE(contains(page, absent));
  served.updates.now += 1min;
  CHECK(served.get("/healthz").status == 503);
}

TEST_CASE("a flame graph keeps its widest frames and all its weight", "[site]") {
  Updates updates(pprof_grouping(0));
  updates.samples(5, kStore, {kStore, kParse + 8, kMain + 8});
  updates.samples(2, kParse, {kParse, kMain + 8});
  updates.samples(1, kHostile, {kHostile, kMain + 8});
  const ProfilePtr profile = updates.next().profile;
  const auto outline = [&](std::size_t most) {
    std::string text;
    for (const FlameNode& node : make_flame(*profile, EventId{0}, most).nodes) {
      text +=
          std::to_string(node.depth) + node.name.substr(0, 5) + "=" + std::to_string(node.weights[0]) + " ";
    }
    return text;
  };
  CHECK(outline(100) == "0all=8 1app=8 2main=8 3<scri=1 3parse=7 4store=5 ");
  CHECK(outline(4) == "0all=8 1app=8 2main=8 3parse=7 ");
}

TEST_CASE("a viewer that is not ready is skipped, and misses nothing", "[live]") {
  struct Stuck final : Viewer {
    [[nodiscard]] bool ready() const override { return false; }
    void show(Update update) override { seen.push_back(std::move(update)); }
    std::vector<Update> seen;
  };
  auto owned = std::make_unique<Stuck>();
  const Stuck& viewer = *owned;
  const auto sinks = feed_viewer(std::move(owned), {});
  REQUIRE(sinks.size() == 1);
  Updates updates;
  for (int round = 0; round < 3; ++round) {
    updates.samples(2, kMain);
    updates.builder.feed(*sinks[0]);
    sinks[0]->flush({});
  }
  sinks[0]->finish({});
  REQUIRE(viewer.seen.size() == 1);
  CHECK(viewer.seen[0].profile->total()[Measure::samples] == 6);
}

TEST_CASE("addresses are counted from the moment they are demanded, and no longer", "[live]") {
  struct Fickle final : Viewer {
    [[nodiscard]] bool ready() const override { return true; }
    [[nodiscard]] bool demands() const override { return demanding; }
    void show(Update update) override { rows.push_back(update.profile->rows.size()); }
    bool demanding = false;
    std::vector<std::size_t> rows;
  };
  auto owned = std::make_unique<Fickle>();
  Fickle& viewer = *owned;
  const auto sinks = feed_viewer(std::move(owned), LiveSite::plan_for(pprof_grouping(0)));
  Updates updates;
  const auto sample_three_addresses = [&] {
    for (const Address ip : {kMain, kMain + 4, kMain + 8}) updates.samples(1, ip);
    updates.builder.feed(*sinks[0]);
  };
  sample_three_addresses();
  viewer.demanding = true;
  sample_three_addresses();
  viewer.demanding = false;
  REQUIRE(support::eventually([&] {
    sinks[0]->flush({});
    return viewer.rows.size() == 2;
  }));
  sample_three_addresses();
  sinks[0]->finish({});
  CHECK(viewer.rows == std::vector<std::size_t>{1, 3, 1});
}

}  // namespace
}  // namespace live_test
