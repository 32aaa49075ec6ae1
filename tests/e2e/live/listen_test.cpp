#include <csignal>

#include "tests/e2e/live/captures.hpp"

namespace live_test {
namespace {

std::string status_of(const Command& request) {
  return curl(Command{"-o", "/dev/null", "-w", "%{http_code}"} + request);
}

// Asks for a profile of a long time, feeds the recording once the request is in, and ends the capture.
std::string profile_of(Listener& listener, synth::View recording, const support::TempDir& dir) {
  support::Child fetch({"curl", "-sv", "--noproxy", "*", "-o", dir / "profile.pb.gz",
                        listener.url("/debug/pprof/profile?seconds=300")});
  REQUIRE(eventually([&] { return contains(fetch.err(), "> GET"); }));
  REQUIRE(curl({listener.url("/healthz")}) == "ok\n");
  listener.child.feed(recording);
  REQUIRE(listener.child.finish().status == 0);
  REQUIRE(fetch.finish().status == 0);
  return dir / "profile.pb.gz";
}

TEST_CASE("--listen counts what a plain run counts, while the input is open", "[listen]") {
  SKIP_WITHOUT_TOOL("curl");
  const support::TempDir dir;
  const synth::Buffer recording = demo_recording(dir, GENERATE("etm", "spe", "brbe"));
  const std::string samples = samples_in(dir, recording);
  REQUIRE(samples != "0");

  Listener listener(dir);
  CHECK(listener.metric("samples_total") == "0");
  listener.child.feed(recording);
  CHECK(eventually([&] { return listener.metric("samples_total") == samples; }));
  CHECK(listener.child.finish().status == 0);
  CHECK(support::run_tracepipe({"info", "-i", dir / "out.tpz"}).status == 0);
}

TEST_CASE("--listen refuses a port in use and an open address before it reads any input", "[listen]") {
  const support::TempDir dir;
  const Listener first(dir);
  const auto refusal = [&](const Command& arguments) {
    return support::Child(support::tracepipe(Command{"-o", dir / "second.tpz"} + arguments)).wait();
  };
  const support::Result in_use = refusal({"--listen", first.port});
  CHECK(in_use.status == 1);
  CHECK(contains(in_use.err, "in use"));
  const support::Result open = refusal({"--listen", "0.0.0.0:0"});
  CHECK(open.status == 2);
  CHECK(contains(open.err, "--token-file"));
  CHECK_FALSE(support::exists(dir / "second.tpz"));
}

TEST_CASE("--listen checks the Host header, or the token on every route", "[listen]") {
  SKIP_WITHOUT_TOOL("curl");
  const support::TempDir dir;
  const Listener open(dir);
  CHECK(status_of({open.url("/")}) == "200");
  CHECK(status_of({"-H", "Host: site.example", open.url("/metrics")}) == "403");

  const Listener locked(dir, {"--token-file", dir.write("token", "0123456789abcdef\n")});
  for (const char* path :
       {"/", "/metrics", "/healthz", "/debug/pprof/profile?seconds=1", "/internal/page-state"}) {
    CHECK(status_of({locked.url(path)}) == "401");
    CHECK(status_of({"-H", "Authorization: Bearer 0123456789abcdef", locked.url(path)}) == "200");
  }
}

TEST_CASE("--listen and top follow a ring that another process writes", "[listen][top]") {
  SKIP_WITHOUT_TOOL("curl");
  const support::TempDir dir;
  Recorder recorder(dir);
  support::Child writer(support::tracepipe(
      {"-o", "ring:" + dir / "ring", "--symfs", dir / "symfs", "--flush", "100ms", "--window", "100ms"}));
  writer.feed(recorder.sample(Recorder::parse, 3).take());
  REQUIRE(eventually([&] { return support::exists(dir / "ring"); }));

  support::Child top(support::tracepipe({"top", "-i", dir / "ring", "--listen", "0"}));
  REQUIRE(eventually([&] { return contains(top.out(), " parse "); }));
  writer.feed(recorder.sample(Recorder::store, 4).take());
  CHECK(eventually([&] { return contains(top.out(), " store "); }));
  const std::string metrics = "http://127.0.0.1:" + digits_after(top.err(), "http://127.0.0.1:") + "/metrics";
  CHECK(eventually([&] { return contains(curl({metrics}), "\ntracepipe_samples_total 7\n"); }));
  top.signal(SIGINT);
  CHECK(contains(top.wait().out, "7 samples, whole capture"));
}

TEST_CASE("Prometheus scrapes --listen with a token, and promtool finds no fault", "[listen][heavy]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_TOOL("prometheus");
  const support::TempDir dir;
  const synth::Buffer recording = demo_recording(dir, "spe");
  const std::string samples = samples_in(dir, recording);
  Listener listener(dir, {"--token-file", dir.write("token", "0123456789abcdef\n")});
  listener.child.feed(recording);

  const std::string configuration = dir.write(
      "prometheus.yml",
      "scrape_configs: [{job_name: tracepipe, scrape_interval: 1s, authorization: {credentials_file: " +
          dir / "token" + "}, static_configs: [{targets: ['127.0.0.1:" + listener.port + "']}]}]\n");
  const support::Child prometheus({"prometheus", "--config.file=" + configuration,
                                   "--storage.tsdb.path=" + dir / "data",
                                   "--web.listen-address=127.0.0.1:0"});
  std::string port;
  REQUIRE(
      eventually([&] { return (port = digits_after(prometheus.err(), "address=127.0.0.1:")).size() > 1; }));
  for (const std::string series : {"tracepipe_samples_total", "tracepipe_spe_latency_cycles_count"}) {
    CHECK(eventually([&] {
      return contains(curl({"http://127.0.0.1:" + port + "/api/v1/query?query=" + series}),
                      ",\"" + samples + "\"]");
    }));
  }

  const std::string metrics =
      curl({"-H", "Authorization: Bearer 0123456789abcdef", listener.url("/metrics")});
  const support::Result checked = support::run({"promtool", "check", "metrics"}, synth::view_of(metrics));
  CHECK(checked.status == 0);
  CHECK(checked.out + checked.err == "");
}

TEST_CASE("go tool pprof fetches the next seconds, with symbols", "[listen][heavy]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_TOOL("go");
  const support::TempDir dir;
  Recorder recorder(dir);
  Listener listener(dir);
  listener.child.feed(recorder.sample(Recorder::store, 5).take());
  REQUIRE(eventually([&] { return listener.metric("samples_total") == "5"; }));

  support::Child pprof({"go", "tool", "pprof", "-top", listener.url("/debug/pprof/profile?seconds=1")},
                       {.environment = {"PPROF_TMPDIR=" + dir.path()}});
  REQUIRE(eventually(
      [&] { return !listener.child.feed(recorder.sample(Recorder::parse, 1).take()) || !pprof.running(); }));
  const support::Result result = pprof.wait();
  INFO(result.out << result.err);
  CHECK(result.status == 0);
  CHECK(contains(result.out, " parse\n"));
  CHECK(contains(result.out, " main\n"));
  CHECK_FALSE(contains(result.out, "store"));
}

TEST_CASE("a fetched profile has the numbers of a written one", "[listen][heavy]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_TOOL("go");
  const auto [kind, more] =
      GENERATE(table<std::string, Command>({{"etm", {}}, {"etm", {"--itrace=g"}}, {"spe", {}}}));
  const support::TempDir dir;
  const synth::Buffer recording = demo_recording(dir, kind);
  Listener listener(dir, more + Command{"-o", "pprof:" + dir / "written.pb.gz"});
  const auto top_of = [](const std::string& path) {
    const std::string text = support::run({"go", "tool", "pprof", "-top", "-nodefraction=0", path}).out;
    REQUIRE(contains(text, "Showing"));
    return text.substr(text.find("Showing"));
  };
  const std::string fetched = top_of(profile_of(listener, recording, dir));
  CHECK(support::lines_of(fetched).size() > 8);
  CHECK(fetched == top_of(dir / "written.pb.gz"));
}

}  // namespace
}  // namespace live_test
