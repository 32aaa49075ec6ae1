// `record` at work: with the fake perf, with a real one, and through a real sshd.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/e2e/record/fake_machine.hpp"
#include "tests/support/checked_run.hpp"
#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

using namespace support;

namespace {

#define SKIP_WITHOUT_REAL_PERF(options)                                                               \
  SKIP_WITHOUT_TOOL("perf");                                                                          \
  SKIP_UNLESS(run_shell("perf record --no-bpf-event -e cpu-clock -o - " options " true").status == 0, \
              "perf may not record here")

const std::string kSpin = "for ((i = 0; i < 40000; i++)); do :; done";
const Command kSamples{"record", "-e", "cpu-clock"};

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string rows_of(const std::string& input, const Command& more = {}) {
  return output_of(tracepipe(Command{"-i", input, "-o", "csv:-", "-q"} + more));
}

bool is_gone(const std::string& pid) {
  return run({"grep", "-qs", "^State:.[^Z]", "/proc/" + pid + "/status"}).status != 0;
}

std::string first_word_in(const std::string& path) {
  REQUIRE(eventually([&] { return exists(path) && contains(read_file(path), "\n"); }));
  return words_of(read_file(path)).at(0);
}

int free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  REQUIRE(bind(probe, reinterpret_cast<sockaddr*>(&address), size) == 0);
  getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size);
  close(probe);
  return ntohs(address.sin_port);
}

// An sshd on loopback with a host name of its own, and a folder "device" whose files only it can see.
class Device {
 public:
  Device() {
    const std::string port = std::to_string(free_port());
    shell_output("mkdir device && ssh-keygen -q -t ed25519 -N '' -f key", {}, here);
    dir.write("sshd_config",
              "ListenAddress 127.0.0.1:" + port + "\nHostKey " + dir / "key" + "\nAuthorizedKeysFile " +
                  dir / "key.pub" +
                  "\nStrictModes no\nPidFile none\nPermitUserRC no\nSetEnv HOME=" + dir / "device\n");
    dir.write("known_hosts", "[127.0.0.1]:" + port + " " + dir.read("key.pub"));
    const std::string script =
        "hostname device && mount -t tmpfs none device && mount -t tmpfs none /run && mkdir /run/sshd && "
        // Bytes that are changed in its build id make it a program that this machine does not have.
        "objcopy --update-section .note.gnu.build-id=note /bin/bash device/app && exec /usr/sbin/sshd -D -e "
        "-f sshd_config";
    dir.write("note", std::string("\4\0\0\0\24\0\0\0\3\0\0\0GNU\0", 16) + "only on this device!");
    server_.emplace(Command{"unshare", "--mount", "--uts", "sh", "-c", script}, here);
    REQUIRE(eventually([&] { return contains(server_->err(), "listening") || !server_->running(); }));
    INFO(server_->err());
    REQUIRE(server_->running());
    options = {
        "--host", "root@127.0.0.1", "--ssh",
        "ssh -F none -oIdentitiesOnly=yes -oIdentityAgent=none -oUserKnownHostsFile=known_hosts -i key -p " +
            port};
  }

  TempDir dir;
  Launch here{.folder = dir.path(), .environment = {"HOME=" + dir.path()}};
  Command options;

 private:
  std::optional<Child> server_;
};

#define SKIP_WITHOUT_SSHD()                                                             \
  SKIP_WITHOUT_REAL_PERF("");                                                           \
  SKIP_UNLESS(exists("/usr/sbin/sshd") && has_tool("ssh"), "OpenSSH is not installed"); \
  SKIP_UNLESS(run({"unshare", "--mount", "--uts", "true"}).status == 0, "only root may make namespaces")

}  // namespace

TEST_CASE_METHOD(FakeMachine,
                 "record stores what perf writes, and the command keeps its streams and status") {
  add_etm();
  play("etm");
  const Result result = record(
      {"--symfs", "symfs", "--", "sh", "-c", "cat; echo \"$0 $OWN_PATH\" >&2; exit 7", "a 'b'"}, "typed");
  INFO(result.err);
  CHECK(result.status == 7);
  CHECK(result.out == "typed");
  CHECK(contains(result.err, "a 'b' \n"));
  CHECK(contains(result.err, "recording sh with ETM (TRBE)"));
  const std::string expected = rows_of(dir / "stream", {"--symfs", dir / "symfs"});
  REQUIRE(lines_of(expected).size() > 1000);
  CHECK((rows_of(dir / "tracepipe.tpz") == expected));

  const Result to_stdout = record({"--symfs", "symfs", "-o", "csv:-", "echo", "aside"});
  CHECK((to_stdout.out == expected));
  CHECK(contains(to_stdout.err, "aside"));
}

TEST_CASE_METHOD(FakeMachine, "what perf refuses gives way to the next best, and the command runs once") {
  add_etm();
  add_spe();
  play("spe");
  dir.write("refuses", "cs_etm\nfailed to mmap with 12 (Cannot allocate memory)\n");
  const Result result = record({"echo", "ran"});
  CHECK(result.status == 0);
  CHECK(result.out == "ran\n");
  CHECK(contains(result.err, "could not record ETM"));
  CHECK(contains(result.err, "with SPE"));

  dir.write("refuses",
            "--buildid-mmap\nFailed: no support to record build id in mmap events, update your kernel.\n");
  CHECK(record({"--trace", "spe", "true"}).status == 0);
  CHECK(record({"-o", "csv:-", "-F", "nonsense", "touch", "ran"}).status == 2);
  CHECK_FALSE(exists(dir / "ran"));
}

TEST_CASE_METHOD(FakeMachine, "record makes quiet CPUs deliver, passes on SIGUSR2, and stops at a signal") {
  add_spe();
  play("spe");
  const bool snapshot = GENERATE(false, true);
  Child child(command("record", {snapshot ? "--snapshot" : "-a", "--flush", "20ms"}), launch());
  const auto was_told = [&](const char* text) {
    return eventually([&] { return exists(dir / "commands") && contains(dir.read("commands"), text); });
  };
  REQUIRE(was_told("ping"));
  if (snapshot) child.signal(SIGUSR2);
  CHECK(was_told(snapshot ? "snapshot" : "disable arm_spe_0//\nenable arm_spe_0//"));
  child.signal(SIGTERM);
  const Result result = child.wait();
  CHECK(result.status == 0);
  CHECK_FALSE(contains(result.err, "perf says"));
  CHECK((rows_of(dir / "tracepipe.tpz") == rows_of(dir / "stream")));
}

TEST_CASE_METHOD(FakeMachine, "one SIGUSR2 takes a snapshot and fires a trigger") {
  add_spe();
  play("spe");
  Child child(command("record", {"--snapshot", "--trigger", "signal", "--before", "1h", "--flush", "20ms"}),
              launch());
  const auto was_told = [&](const char* text) {
    return eventually([&] { return exists(dir / "commands") && contains(dir.read("commands"), text); });
  };
  REQUIRE(was_told("ping"));
  child.signal(SIGUSR2);
  CHECK(was_told("snapshot"));
  child.signal(SIGTERM);
  CHECK(contains(child.wait().err, "triggers: 1 signal"));
}

TEST_CASE_METHOD(FakeMachine, "top records a target, unless it has an input") {
  add_spe();
  play("spe");
  Launch no_input = launch();
  no_input.stdin_path = "/dev/null";
  const Result result = run(command("top", {"--symfs", "symfs", "--", "true"}), {}, no_input);
  CHECK(result.status == 0);
  CHECK(contains(result.out, "kvserver"));
  CHECK(run(command("top", {"-a", "-i", "stream"}), {}, no_input).status == 2);
  CHECK(run_tracepipe({"top", "-C", "1", "-i", "stream"}, {}, no_input).status == 0);
  CHECK(lines_of(dir.read("calls")).size() == 1);
}

TEST_CASE("Ctrl-C loses none of what a real perf holds") {
  SKIP_WITHOUT_REAL_PERF("");
  const TempDir dir;
  Child child(tracepipe(kSamples + Command{"--flush", "1h", "bash", "-c", kSpin + "; echo spun; read"}),
              {.folder = dir.path()});
  REQUIRE(eventually([&] { return contains(child.out(), "spun"); }));
  kill(-child.pid(), SIGINT);
  CHECK(child.wait().status == 128 + SIGINT);
  CHECK(contains(rows_of(dir / "tracepipe.tpz"), "execute_command"));
}

TEST_CASE("no perf outlives a tracepipe that is killed") {
  SKIP_WITHOUT_REAL_PERF("");
  const TempDir dir;
  Child child(tracepipe(kSamples + Command{"sh", "-c", "echo $PPID >perf; exec sleep 100"}),
              {.folder = dir.path()});
  const std::string perf = first_word_in(dir / "perf");
  REQUIRE_FALSE(is_gone(perf));
  child.signal(SIGKILL);
  CHECK(eventually([&] { return is_gone(perf); }, std::chrono::seconds(20)));
}

TEST_CASE("a recording of every CPU has neither tracepipe nor its perf") {
  SKIP_WITHOUT_REAL_PERF("-a");
  const TempDir dir;
  Child child(tracepipe(kSamples + Command{"-a", "--freq", "2000", "--flush", "10ms", "bash", "-c",
                                           "echo $PPID >perf; " + kSpin}),
              {.folder = dir.path()});
  REQUIRE(child.finish().status == 0);
  const Csv rows(rows_of(dir / "tracepipe.tpz", {"-F", "pid,comm"}));
  CHECK(std::ranges::count(rows.column("comm"), "bash") > 0);
  for (const std::string& own : {std::to_string(child.pid()), first_word_in(dir / "perf")})
    CHECK(std::ranges::count(rows.column("pid"), own) == 0);
}

TEST_CASE("record stops before the disk is full, with a whole file") {
  SKIP_WITHOUT_REAL_PERF("");
  SKIP_UNLESS(run({"unshare", "--mount", "true"}).status == 0, "only root may mount");
  const TempDir dir;
  // It is the command that uses up the space.
  const Command record =
      tracepipe(kSamples + Command{"-o", "small/out.tpz", "bash", "-c",
                                   kSpin + "; head -c 2500K /dev/zero >small/filler; sleep 100"});
  const Result result = run({"unshare", "--mount", "sh", "-c",
                             "mkdir small && mount -t tmpfs -o size=4M none small && " + shell_words(record) +
                                 "; status=$?; cp small/out.tpz .; exit $status"},
                            {}, {.folder = dir.path()});
  CHECK(result.status == 1);
  CHECK(contains(result.err, "stopped early"));
  CHECK(contains(rows_of(dir / "out.tpz"), "execute_command"));
}

TEST_CASE("a program that starts on a CPU which perf -C leaves out is found in /proc") {
  SKIP_WITHOUT_REAL_PERF("-C 1");
  SKIP_IF_EMULATED("under an emulator, what perf records here is another machine's");
  SKIP_UNLESS(run({"taskset", "-c", "0", "taskset", "-c", "1", "true"}).status == 0, "it takes two CPUs");
  const TempDir dir;
  std::filesystem::copy_file("/bin/bash", dir / "mover");
  dir.write("work", "taskset -p -c 1 $$ >/dev/null; while :; do :; done");
  // perf sees the shell, but by the time that tracepipe asks /proc about it, it is usually the mover.
  dir.write("start", "exec taskset -c 0 ./mover work");
  // Unless addresses are random, the exec leaves the libraries where they were.
  const bool fixed = GENERATE(false, true) && run({"setarch", "-R", "true"}).status == 0;
  const std::string layout = fixed ? "setarch -R " : "";
  Child child(
      shell_command(
          "mkfifo control; perf record --no-bpf-event -e cpu-clock -C 1 --control fifo:control -o - -- " +
          layout + "taskset -c 1 sh start | " +
          shell_words(tracepipe(
              {"script", "--control", "control", "--flush", "20ms", "--window", "20ms", "--comm", "mover"}))),
      {.folder = dir.path()});
  CHECK(eventually([&] { return contains(child.out(), "execute_command"); }));
}

TEST_CASE("live SPE of a process with no mapping is named from /proc, and old SPE is not") {
  SKIP_IF_EMULATED("/proc shows the emulator's mappings");
  const bool live = GENERATE(true, false);
  timespec clock{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &clock);
  const std::uint64_t now = static_cast<std::uint64_t>(clock.tv_sec + (live ? 0 : 3600)) * 1'000'000'000;
  utsname host{};
  uname(&host);
  synth::PerfStream stream = synth::spe_stream();
  stream.machine(host.nodename, host.machine).text_feature(4, host.release);
  stream.switch_in({.pid = getpid(), .time = now});
  stream.fragment(
      {.pid = getpid(), .time = now + 200},
      synth::spe_bytes({{.pc = reinterpret_cast<std::uintptr_t>(&free_port), .timestamp = now + 100}}));
  const std::string rows = output_of(tracepipe({"-o", "csv:-", "-F", "comm,sym"}), stream.round().pipe());
  CHECK(contains(rows, "e2e_record") == live);
  CHECK(contains(rows, "free_port") == live);
}

TEST_CASE("--host records on a device, and fetches its binaries by build id") {
  SKIP_WITHOUT_SSHD();
  const Device device;
  const Command app{device.dir / "device/app", "-c", kSpin + "; cat; hostname >&2; exit 5"};
  const Result result = run_tracepipe(kSamples + device.options + app, synth::view_of("typed"), device.here);
  INFO(result.err);
  CHECK(result.status == 5);
  CHECK(result.out == "typed");
  CHECK(contains(result.err, "device\n"));
  CHECK(contains(rows_of(device.dir / "tracepipe.tpz", {"--dso", "app"}), "execute_command"));
  CHECK(exists(device.dir / ".debug/.build-id/6f/6e6c79206f6e20746869732064657669636521/elf"));
  CHECK(contains(run_tracepipe(Command{"doctor"} + device.options, {}, device.here).out, "perf version"));
}

TEST_CASE("perf on a device ends with tracepipe, however that ends") {
  SKIP_WITHOUT_SSHD();
  const Device device;
  const int signal = GENERATE(SIGINT, SIGKILL);
  const Command app{"bash", "-c", kSpin + "; echo $PPID >" + device.dir / "perf; exec sleep 20"};
  Child child(tracepipe(kSamples + device.options + Command{"--flush", "1h"} + app), device.here);
  const std::string perf = first_word_in(device.dir / "perf");
  kill(-child.pid(), signal);
  CHECK(child.wait().status == 128 + signal);
  CHECK(eventually([&] { return is_gone(perf); }, std::chrono::seconds(15)));
  if (signal == SIGINT) CHECK(contains(rows_of(device.dir / "tracepipe.tpz"), "execute_command"));
}

TEST_CASE("a device that cannot be reached is named, with ssh's reason") {
  const Result result =
      run_tracepipe({"record", "--host", "127.0.0.1", "--ssh", "sh -c 'echo refused >&2; exit 255' sh"});
  CHECK(result.status == 1);
  CHECK(contains(result.err, "cannot reach 127.0.0.1: refused"));
}

TEST_CASE_METHOD(FakeMachine, "the command keeps variables that a plain shell would drop") {
  play("brbe");
  const Result result =
      run(Command{"env", "a.b=kept"} + command("record", {"--", "printenv", "a.b"}), {}, launch());
  CHECK(result.out == "kept\n");
}
