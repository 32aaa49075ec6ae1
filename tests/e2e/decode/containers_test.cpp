// Cgroups and containers: where they come from, what they are called, and that they are stored.
#include <unistd.h>

#include "decode/binaries/containers/cgroup_tracker.hpp"
#include "decode/binaries/containers/container_names.hpp"
#include "tests/catch.hpp"
#include "tests/e2e/decode/workbench.hpp"

namespace e2e {
namespace {

const std::string kId = "0123456789ab" + std::string(52, 'c');
const std::string kPod =
    "/kubepods.slice/kubepods-burstable.slice/"
    "kubepods-burstable-pod0b1c2d3e_1111_2222_3333_444455556666.slice";
constexpr std::uint64_t kHelperId = 0xC6;

Buffer words_of(std::initializer_list<std::uint64_t> words) {
  Buffer bytes;
  for (const std::uint64_t word : words) put(bytes, word);
  return bytes;
}

// Adds a counter whose samples have a cgroup, and the cgroups 10 and 11.
PerfStream with_cgroups(PerfStream stream, std::string_view event_name) {
  constexpr std::uint64_t kCgroupField = 1U << 21U;
  constexpr std::uint64_t kSampleIdAll = 1U << 18U;
  const auto with_text = [](Buffer body, std::string_view text, std::size_t trailer) {
    body.insert(body.end(), text.begin(), text.end());
    body.resize((body.size() / 8 * 8) + 8 + trailer);
    return body;
  };
  stream.record(64, words_of({1 | (std::uint64_t{64} << 32U), 3, 1, field::kUsual | kCgroupField, 0,
                              kSampleIdAll, 0, 0, kHelperId}));
  stream.record(78, with_text(words_of({2, kHelperId}), event_name, 0));
  stream.record(19, with_text(words_of({10}), "/docker/" + kId, 32));
  stream.record(19, with_text(words_of({11}), "/system.slice/cron.service", 32));
  return stream;
}

void see(PerfStream& stream, std::uint64_t tid, std::uint64_t time, std::uint64_t cgroup) {
  stream.record(9, words_of({kHelperId, 0x40'1000, tid | (tid << 32U), time, 0, cgroup}), 2);
}

TEST_CASE("each runtime's path and files give a container's name", "[containers]") {
  struct Case {
    std::string path;
    std::string file;
    std::string contents;
    std::string name;
  };
  const std::string docker = "var/lib/docker/containers/" + kId + "/config.v2.json";
  const std::string podman = "containers/storage/overlay-containers/containers.json";
  const std::string listed = R"([{"id":"ff","names":["other"]},{"id":")" + kId + R"(","names":["db"]}])";
  const std::vector<Case> cases{
      {"/docker/" + kId, "none", "", "0123456789ab"},
      {"/system.slice/docker-" + kId + ".scope/init.scope", docker,
       R"({"Name":"/web","Config":{"Env":["KEY=1"]}})", "web"},
      {"/docker/" + kId, docker, R"({"Name":"/we)", "0123456789ab"},
      {"/docker/" + kId, docker, R"({"Name":7,"Config":[{"Labels":"x"}]})", "0123456789ab"},
      {kPod + "/docker-" + kId + ".scope", docker,
       R"({"Name":"/k8s_c_p","Config":{"Labels":{"io.kubernetes.pod.name":"p","io.kubernetes.pod.namespace":"n","io.kubernetes.container.name":"c"}}})",
       "n/p/c"},
      {"/system.slice/nerdctl-" + kId + ".scope",
       "run/containerd/io.containerd.runtime.v2.task/default/" + kId + "/config.json",
       R"({"annotations":{"nerdctl/name":"cache"}})", "cache"},
      {"/libpod_parent/libpod-" + kId, "var/lib/" + podman, R"([3,{"id":")" + kId + R"(","names":[]}])",
       "0123456789ab"},
      {"/docker/" + kId, docker, std::string(100'000, '['), "0123456789ab"},
      {kPod + "/cri-containerd-" + kId + ".scope", "var/log/containers/web-7d9_shop_my-app-" + kId + ".log",
       "", "shop/web-7d9/my-app"},
      {"/system.slice/containerd.service/kubepods.slice:cri-containerd:" + kId,
       "run/containerd/io.containerd.runtime.v2.task/k8s.io/" + kId + "/config.json",
       R"({"annotations":{"io.kubernetes.cri.sandbox-name":"web","io.kubernetes.cri.sandbox-namespace":"shop"}})",
       "shop/web/POD"},
      {"/kubepods/pod0b1c2d3e-1111-2222-3333-444455556666/crio-" + kId,
       "run/containers/storage/overlay-containers/" + kId + "/userdata/config.json",
       R"({"annotations":{"io.kubernetes.pod.name":"p","io.kubernetes.pod.namespace":"n","io.kubernetes.container.name":"c"}})",
       "n/p/c"},
      {kPod + "/crio-" + kId + ".scope", "var/log/pods/shop_web_0b1c2d3e-1111-2222-3333-444455556666/0.log",
       "", "shop/web/0123456789ab"},
      {"/machine.slice/libpod-" + kId + ".scope/container", "var/lib/" + podman, listed, "db"},
      {"/user.slice/user-1000.slice/user@1000.service/libpod-" + kId + ".scope",
       "home/u/.local/share/" + podman, listed, "db"},
      {"/machine.slice/libpod-conmon-" + kId + ".scope", "var/lib/" + podman, listed,
       "libpod-conmon-" + kId + ".scope"},
      {"/system.slice/nginx.service/workers", "none", "", "nginx.service"},
      {"/", "none", "", ""}};
  for (const Case& each : cases) {
    CAPTURE(each.path, each.file);
    const TempDir root;
    root.write(each.file, each.contents);
    root.write("etc/passwd", "root:x:0:0::/root:/bin/sh\nu:x:1000:1000::/home/u:/bin/sh\n");
    CHECK(tracepipe::container_name(each.path, std::vector{root.path()}) == each.name);
  }
}

TEST_CASE("a version 1 hierarchy that has perf's controller outweighs the unified one", "[containers]") {
  CHECK(tracepipe::perf_cgroup_in("3:cpu:/a\n0::/b:/c\n") == "/b:/c");
  CHECK(tracepipe::perf_cgroup_in("4:perf_event:/a\n0::/b\n") == "/a");
}

TEST_CASE("SPE records get their thread's cgroup from samples of another event", "[containers]") {
  const Workbench bench;
  write_file(bench.symfs + "/var/lib/docker/containers/" + kId + "/config.v2.json", R"({"Name":"/web"})");
  PerfStream stream = with_cgroups(Workbench::spe(), "tracepipe_cgroups");
  // Each sighting comes after the time slice that it describes. The child is never seen.
  see(stream, 100, 1100, 10);
  stream.fork({.pid = 200, .time = 1150}, 100, 100);
  see(stream, 100, 1300, 11);
  stream
      .fragment({.time = 1500}, spe_series(0x40'1000, 2, 1000) + spe_series(0x40'1000, 3, 1200) +
                                    spe_series(0x40'1000, 1, 1400, 1, 200))
      .round();
  const Buffer input = stream.pipe();

  const Strings web{"100", "/docker/" + kId, "web", "demo-board"};
  const Strings cron{"100", "/system.slice/cron.service", "cron.service", "demo-board"};
  const Strings child{"200", web[1], web[2], web[3]};
  const std::string fields = "tid,cgroup,container,host";
  CHECK(bench.decode(input, fields).rows() == Rows{web, web, cron, cron, cron, child});

  const std::string stored = bench.dir / "stored.tpz";
  REQUIRE(run_tracepipe({"--symfs", bench.symfs, "-o", stored}, input).status == 0);
  const auto kept = [&](const Command& filter) {
    return Csv(run_tracepipe(Command{"-i", stored, "-o", "csv:-", "-F", fields} + filter).out).rows;
  };
  CHECK(kept({}) == Rows{web, web, cron, cron, cron, child});
  CHECK(kept({"--container", "w*"}) == Rows{web, web, child});
  CHECK(kept({"--container", "0123456789ab"}) == Rows{web, web, child});
  CHECK(kept({"--container", "cron"}) == Rows{cron, cron, cron});
  CHECK(kept({"--cgroup", "system.slice"}) == Rows{cron, cron, cron});
  CHECK(kept({"--cgroup", "/system"}).empty());

  const Csv report(run_tracepipe({"report", stored, "--sort", "host,container", "--format", "csv"}).out);
  CHECK(report.column("container") == Strings{"cron.service", "web"});
  CHECK(report.column("host") == Strings{"demo-board", "demo-board"});
  CHECK(contains(run_tracepipe({"top", stored, "--sort", "container"}).out, "cron.service"));
  CHECK(
      contains(run_shell(shell_words(support::tracepipe({"-i", stored, "-o", "pprof:-"})) + " | gzip -d").out,
               "cron.service"));
}

TEST_CASE("a pod's container is chosen by any part of its name, and a name stays text", "[containers]") {
  const Workbench bench;
  write_file(bench.symfs + "/var/log/containers/web-7d9_=shop_app-" + kId + ".log", "");
  PerfStream stream = with_cgroups(Workbench::spe(), "cycles");
  see(stream, 100, 1100, 10);
  see(stream, 101, 1200, 11);
  see(stream, 102, 1300, 12);
  see(stream, 103, 1400, 1);
  const Buffer input = stream.round().pipe();
  const auto column = [&](const std::string& field, const Command& filter) {
    return Csv(run_tracepipe(Command{"--symfs", bench.symfs, "-o", "csv:-", "-F", "tid," + field} + filter,
                             input)
                   .out)
        .column(field);
  };
  // No record has named the cgroup 12, and the root needs none.
  CHECK(column("cgroup", {}) == Strings{"/docker/" + kId, "/system.slice/cron.service", "", "/"});
  const Strings pod{"'=shop/web-7d9/app"};
  for (const char* name : {"=shop", "web-7d9", "app", "=shop/web-7d9", "web-*/app"}) {
    CAPTURE(name);
    CHECK(column("container", {"--container", name}) == pod);
  }
  CHECK(column("container", {"--container", "web"}).empty());
  CHECK(column("container", {"--container", "0123"}).empty());
  CHECK(column("container", {"--cgroup", "/docker/*"}) == pod);

  const Command report{"report", "--symfs", bench.symfs, "--sort", "container"};
  const std::string table = run_tracepipe(report, input).out;
  CHECK(contains(table, "[none]"));
  CHECK(contains(table, "[unknown]"));
  CHECK(contains(run_tracepipe(report + Command{"--container", "cron.servce"}, input).err,
                 "did you mean cron.service"));
}

TEST_CASE("trace that is stored undecoded keeps its threads' cgroups", "[containers]") {
  Workbench bench;
  PerfStream stream = with_cgroups(Workbench::etm(), "context-switches");
  see(stream, 100, 1600, 11);
  stream.itrace_start({.time = 900})
      .fragment({.time = 2000}, framed(trace_id_of(0), bench.trace().bytes))
      .round();
  const std::string stored = bench.dir / "stored.tpz";
  REQUIRE(run_tracepipe({"--defer", "-o", stored}, stream.pipe()).status == 0);
  const Decoded read = bench.decode({}, "container", "", {"-i", stored});
  CHECK(read.samples.rows.size() > 100);
  CHECK(read.distinct("container") == Strings{"cron.service"});
}

TEST_CASE("a live thread's cgroup comes from /proc, and an old recording's does not", "[containers]") {
  using namespace tracepipe;
  const std::string text = run({"cat", "/proc/self/cgroup"}).out;
  const Pid pid{getpid()};
  const Tid tid{getpid()};
  const Time now = std::chrono::steady_clock::now().time_since_epoch();
  ProcessHistory history;
  history.rename(Time{1}, pid, tid, "test");
  CgroupTracker tracker(history, {}, true);
  tracker.runs(now + std::chrono::hours(1), pid, tid);
  CHECK_FALSE(history.thread_at(tid, now)->cgroup);
  tracker.runs(now, pid, tid);
  CHECK(history.thread_at(tid, now)->cgroup.path() == perf_cgroup_in(text));
}

}  // namespace
}  // namespace e2e
