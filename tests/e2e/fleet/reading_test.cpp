// -i clickhouse:URL answers as the hosts' own recordings do.
#include "base/names.hpp"
#include "sinks/export/clickhouse/conditions.hpp"
#include "tests/e2e/fleet/fleet.hpp"

namespace fleet_test {
namespace {

namespace clickhouse = ::tracepipe::clickhouse;

std::string output(const Command& arguments) { return output_of(support::tracepipe(arguments)); }

void check_hosts_add_up(const Port& server) {
  const TempDir dir;
  const std::string url = server.url("sums");
  ModelledHost one(dir, 20);
  ModelledHost other(dir, 7, 0, "serve");
  other.lose_records(0);
  output_of(sending(dir, url, {"--label", "host=a", "--label", "release=1.0", "--label", "zone=x"}),
            minutes(one, 0, 4));
  output_of(sending(dir, url, {"--label", "release=1.1", "--label", "host=b"}), minutes(other, 0, 6, 30));

  CHECK(reported(url) == sum_of(one.truth(), other.truth()));
  CHECK(reported(url, "host") == Counts{{"a", 240}, {"b", 180}});
  CHECK(reported(url, "release") == Counts{{"1.0", 240}, {"1.1", 180}});
  CHECK(reported(url, "label:zone") == Counts{{"x", 240}, {"[none]", 180}});
  CHECK(reported(url, "symbol", {"--label", "release=*.1"}) == other.truth());
  CHECK(reported(url, "host", {"--label", "host=a", "--label", "host=b", "--label", "zone="}) ==
        Counts{{"b", 180}});
  CHECK(reported(url, "symbol", {"--dso", "app20"}) == one.truth());
  CHECK(reported(url, "symbol", {"--time", "2026-03-02T00:01Z+2m"}) ==
        sum_of(one.truth(1, 3), other.truth(1, 3)));
  CHECK(reported(url, "symbol", {"--time", "2026-03-02T00:01:30Z,2026-03-02T00:02Z"}) ==
        sum_of(one.truth(1, 2), other.truth(1, 2)));
  CHECK(reported(url, "symbol", {"--time", "last:90s"}) == other.truth(4, 6));
  CHECK(reported(url, "time", {"--time-quantum", "2m"}) ==
        Counts{{"1772409600.000000000", 180}, {"1772409720.000000000", 180}, {"1772409840.000000000", 60}});
  CHECK(contains(output({"info", url}), "hosts:        a and b\nlabel:        release is 1.0 and 1.1\n"));
  const std::string header = output({"report", url});
  CHECK(contains(header, "on 2 hosts"));
  CHECK(contains(header, "1 gap (1 lost_records); 7 perf records"));

  const std::string folded = output({url, "-o", "folded:-", "-o", dir / "a.svg", "-o", dir / "a.pb.gz"});
  CHECK(contains(folded, "app;serve;f3 " + std::to_string(1000 * other.truth().at("f3")) + "\n"));
  CHECK(contains(dir.read("a.svg"), "serve"));
  CHECK(contains(output_of({"gzip", "-dc", dir / "a.pb.gz"}), "serve"));

  // Host a, with a sample a second, has stopped.
  const Csv change(output({"diff", url, "--time", "2026-03-02T00:04Z+1m", "--baseline",
                           "2026-03-02T00:00Z+3m", "--sort", "release", "--format", "csv"}));
  CHECK(change.column("release") == Strings{"1.0", "1.1"});
  CHECK(change.numbers("baseline_samples") == std::vector<std::uint64_t>{180, 90});
  CHECK(std::stod(change.column("change").front()) == -1.0);

  // One stack for each build, however many hosts and steps have it.
  output_of(sending(dir, url, {"--label", "host=c"}), [&] {
    ModelledHost twin(dir, 20);
    return minutes(twin, 0, 2);
  }());
  CHECK(server.sql("SELECT count() FROM sums.stacks_v1") == "2");

  for (const auto& [option, hint] :
       {std::pair("--sort=relaese", "did you mean release?"), std::pair("--sort=pid", "needs samples"),
        std::pair("--label=a=b", "host, release and zone")}) {
    const Result result = run_tracepipe({"report", url, option});
    CHECK(result.status == 2);
    CHECK(contains(result.err, hint));
  }
  CHECK(contains(run_tracepipe({"report", server.url("never")}).err, "there is no table"));
}
TEST_ON_BOTH_ENGINES("a fleet's tables are the sums of its hosts'", check_hosts_add_up)

void check_mixed_steps(const Port& server) {
  const TempDir dir;
  const std::string url = server.url("mixed");
  for (const std::string step : {"1m", "5m"}) {
    ModelledHost host(dir);
    output_of(sending(dir, url, {"--label", "host=" + step, "--history-step", step}),
              minutes(host, 0, 15, 6));
  }
  CHECK(reported(url, "host", {"--time", "2026-03-02T00:07Z+1m"}) == Counts{{"1m", 30}, {"5m", 30}});
  CHECK(contains(
      run_tracepipe({"diff", url, "--time", "2026-03-02T00:08Z+1m", "--baseline", "2026-03-02T00:06Z+1m"})
          .err,
      "the two ranges overlap"));
  CHECK(contains(run_tracepipe({"report", url, "--label", "host=none"}).err, "matches no host"));
  ModelledHost later(dir, 20, 20);
  output_of(sending(dir, url), minutes(later, 20, 21));
  CHECK(contains(output({"report", url}), "Missing: no capture from "));
  CHECK(contains(run_tracepipe({"report", url, "--comm", "apps"}).err, "did you mean app?"));
}
TEST_ON_BOTH_ENGINES("hosts with different steps are counted for the same time", check_mixed_steps)

TEST_CASE("the page answers for a fleet", "[fleet]") {
  SKIP_WITHOUT_CLICKHOUSE();
  SKIP_WITHOUT_QUERIES();
  const TempDir dir;
  const std::string url = debian_server().url("page");
  for (const std::string name : {"a", "b"}) {
    ModelledHost host(dir, 3, 0, "caller_" + name);
    output_of(sending(dir, url, {"--label", "host=" + name}), minutes(host, 0, 2));
  }
  Child view(support::tracepipe(
      {"view", url, "--label", "host=b*", "--credentials", dir.write("login", "reader:open sesame")}));
  const std::string query = "http://127.0.0.1:" + port_of(view) + "/internal/query?what=";
  CHECK(contains(live_test::curl({query + "survey"}), R"(["app",120])"));
  const std::string profile = live_test::curl({query + "profile"});
  CHECK(contains(profile, "caller_b"));
  CHECK(!contains(profile, "caller_a"));
  CHECK(contains(live_test::curl({query + "profile&host=b"}), "caller_b"));
  CHECK(contains(live_test::curl({query + "profile&host=a"}), "outside tracepipe's own --label"));

  Child whole(support::tracepipe({"view", url}));
  const std::string of_all = "http://127.0.0.1:" + port_of(whole) + "/internal/query?what=";
  CHECK(contains(live_test::curl({of_all + "survey"}), R"("hosts": [["a",120],["b",120]])"));
  const std::string of_one = live_test::curl({of_all + "profile&host=a"});
  CHECK(contains(of_one, "caller_a"));
  CHECK(!contains(of_one, "caller_b"));
}

void check_measures(const Port& server) {
  for (const std::string kind : {"spe", "etm", "brbe"}) {
    CAPTURE(kind);
    const TempDir dir;
    const std::string url = server.url(kind);
    output_of(tracepipe_demo({"--kind", kind, "--size", "0.05", "--symfs", dir / "symfs", "-o", dir / "in"}));
    output_of(sending(dir, url, {dir / "in", "--itrace=g"}));
    output_of(sending(dir, "ring:" + dir / "ring", {dir / "in", "--itrace=g", "--history", "8M"}));
    for (const Command& view : {Command{"--sort", "comm,dso,symbol"}, {"--sort", "address"}, {"-g"}}) {
      const Command report = Command{"report", "--limit", "0"} + view;
      const auto tables = [&](const std::string& input) {
        const std::string text = output(report + Command{input});
        return lines_of(text.substr(text.find("\n\n")) + output(report + Command{input, "--format", "csv"}));
      };
      CHECK(first_difference(tables(url), tables(dir / "ring/history")).empty());
    }
  }
}
TEST_ON_BOTH_ENGINES("every measure, address and stack of a history is in the fleet", check_measures)

void check_odd_names(const Port& server) {
  const TempDir dir;
  const std::string url = server.url("names");
  const std::string odd = "a'); DROP TABLE x; -- \\' `\"{b:c}%_\t\n\xff";
  ModelledHost host(dir, 3, 0, odd);
  output_of(sending(dir, url, {"--label", "host=" + odd, "--label", odd + "=" + odd}), minutes(host, 0, 1));
  CHECK(reported(url, "symbol", {"--label", "host=" + odd, "--label", odd + "=*DROP*"}) == host.truth());
  CHECK(contains(output({"report", url, "-g"}), R"(DROP TABLE x; -- \' `"{b:c}%_)"));
  for (const char* option : {"--comm", "--dso", "--cgroup", "--container", "--symbols"})
    CHECK(reported(url, "symbol", {option, "*x' OR 1 OR '\\"}).empty());
  CHECK(reported(url, "symbol", {"--label", "host=a_)*"}).empty());
}
TEST_ON_BOTH_ENGINES("names stay data in every query", check_odd_names)

void check_filters(const Port& server) {
  const std::string id = "0123456789ab" + std::string(52, 'c');
  const std::vector<std::pair<std::string, std::string>> owners{
      {"", ""},
      {"/", "[none]"},
      {"/system.slice/a_b.service", "a_b.service"},
      {"/system.slice/docker-" + id + ".scope", "web"},
      {"/kubepods/pod1/" + id, "shop/web-1/nginx"},
      {"/kubepods2", "shop/db"}};
  std::string rows;
  for (const auto& [cgroup, container] : owners)
    rows += (rows.empty() ? "(" : ",(") + clickhouse::literal(cgroup) + "," + clickhouse::literal(container) +
            ")";
  for (const std::string& pattern :
       ::tracepipe::split_list("*,/,kubepods,/kubepods/,*pod1,system.*,a_b,a%,a*e,web,web*,w*x,shop,shop/"
                               "web-1,web-1/nginx,nginx,hop,"
                               "*b,s*1,[none],0123456789a,0123456789ab,123456789abc")) {
    for (const ::tracepipe::Filter& filter :
         {::tracepipe::Filter{.cgroups = {pattern}}, {.containers = {pattern}}}) {
      std::string kept;
      for (const auto& [cgroup, container] : owners)
        kept += filter.keeps_cgroup(cgroup, container) ? "1\n" : "0\n";
      CAPTURE(pattern, filter.cgroups.size());
      CHECK(server.sql("SELECT " + clickhouse::condition_for(filter) +
                       " FROM (SELECT owner.1 AS cgroup, owner.2 AS container FROM (SELECT arrayJoin([" +
                       rows + "]) AS owner))") +
                "\n" ==
            kept);
    }
  }
}
TEST_ON_BOTH_ENGINES("the server filters by cgroup and container as tracepipe does", check_filters)

void check_rare_rows(const Port& server) {
  const TempDir dir;
  const std::string url = server.url("rare");
  ModelledHost host(dir, 4000);
  host.run(0, 6000);
  output_of(sending(dir, url, {"-o", "ring:" + dir / "ring", "--history", "64K"}), host.take());
  const std::uint64_t hidden =
      total_of(host.truth()) - total_of(reported(url, "symbol", {"--symbols", "f*"}));
  std::string text = output({"report", url, "--symbols", "f*"});
  std::erase(text, ',');
  CHECK(contains(text, "Left out: " + std::to_string(hidden) + " samples"));
  CHECK_FALSE(contains(output({"report", url, "--symbols", "f*", "--comm", "other"}), "Left out"));
}
TEST_ON_BOTH_ENGINES("a filter says how many samples of rare code it could not judge", check_rare_rows)

void check_release(const Port& server) {
  const TempDir dir;
  const std::string folder = in_source("tests/e2e/fleet/version1/");
  server.sql("CREATE DATABASE old");
  for (const std::string& statement : lines_of(read_file(folder + "tables.sql"))) {
    const std::string table = words_of(statement).at(2);
    server.sql(statement);
    const std::string rows = read_file(folder + table.substr(table.find('.') + 1) + ".bin.gz");
    REQUIRE(server
                .post({"/?wait_end_of_query=1&query=INSERT%20INTO%20" + table + "%20FORMAT%20RowBinary", rows,
                       true})
                .status == 200);
  }
  const Command report{"report", server.url("old"), "--format", "csv", "--sort", "host,dso,symbol"};
  CHECK(output(report) == read_file(folder + "report.csv"));
  CHECK(reported(server.url("old"), "release").begin()->first == "1.0");

  // The history remembers its labels, and its steps and stacks still have the same ids.
  CHECK(contains(run(sending(dir, server.url("old"), {folder + "history"})).err, "sent 0 steps"));
  const std::string stacks = server.sql("SELECT count() FROM old.stacks_v1");
  output({folder + "history", "-o", server.url("old"), "--label", "release=2.0"});
  CHECK(reported(server.url("old"), "release").at("2.0") == reported(server.url("old"), "release").at("1.0"));
  CHECK(server.sql("SELECT count() FROM old.stacks_v1") == stacks);
  CHECK(server.sql(
            "SELECT DISTINCT n FROM (SELECT key, start_ns, count() AS n FROM old.counts_v1 GROUP BY key, "
            "start_ns)") == "2");
}
TEST_ON_BOTH_ENGINES("tables and a bookmark of version 1 stay in use", check_release)

TEST_CASE("the tables still work with the changes that the manual allows", "[fleet][chdb]") {
  SKIP_WITHOUT_CHDB();
  const TempDir dir;
  const Port& engine = current_engine();
  const std::string url = engine.url("tuned");
  ModelledHost host(dir);
  std::string recording(synth::text_of(minutes(host, 0, 2)));
  output_of(sending(dir, url), synth::view_of(recording));
  for (const std::string change :
       {"MODIFY COLUMN host LowCardinality(String)", "MODIFY COLUMN event LowCardinality(String)",
        "MODIFY COLUMN symbol LowCardinality(String)", "MODIFY COLUMN samples CODEC(T64, ZSTD)",
        "ADD COLUMN team String DEFAULT 'a' FIRST", "MODIFY TTL time + INTERVAL 70 YEAR"})
    engine.sql("ALTER TABLE tuned.counts_v1 " + change);
  output_of(sending(dir, url), synth::view_of(recording += synth::text_of(minutes(host, 2, 4))));
  CHECK(reported(url, "symbol", {"--symbols", "f*"}) == host.truth());
}

void check_parquet(const Port& engine) {
  const TempDir dir;
  output_of(tracepipe_demo({"--kind", "spe", "--size", "0.5", "--symfs", dir / "symfs", "-o", dir / "in"}));
  output_of(sending(dir, dir / "a.parquet",
                    {dir / "in", "-o", dir / "a.csv", "-F", "time,sym,addr,total_lat,late"}));
  const Csv rows(dir.read("a.csv"));
  std::string expected;
  for (const char* column : {"time", "addr", "total_lat"}) {
    std::uint64_t sum = 0;
    for (const std::uint64_t value : rows.numbers(column)) sum += value;
    expected += std::to_string(sum) + "\t";
  }
  const Strings symbols = rows.column("sym");
  expected += std::to_string(std::ranges::count(rows.column("addr"), "")) + "\t" +
              std::to_string(std::ranges::count(symbols, symbols.front()));
  CHECK(engine.sql("SELECT sum(time), sum(addr), sum(total_lat), countIf(addr IS NULL), countIf(sym = " +
                   clickhouse::literal(symbols.front()) + ") FROM file('" + dir / "a.parquet" + "')") ==
        expected);
}

TEST_CASE("ClickHouse reads the same sums from Parquet as CSV has", "[parquet][chdb]") {
  SKIP_WITHOUT_CHDB();
  check_parquet(current_engine());
}

}  // namespace
}  // namespace fleet_test
