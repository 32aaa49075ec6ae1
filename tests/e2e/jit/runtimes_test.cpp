// The real node and java under the real perf, whose own report is the right answer.
#include <unistd.h>

#include <map>

#include "tests/e2e/jit/jit_bench.hpp"

namespace jit_test {
namespace {

constexpr std::string_view kScript = R"(function fibJs(n) {
  return n < 2 ? n : fibJs(n - 1) + fibJs(n - 2);
}
console.log(process.pid);
for (let round = 0; round < 12; ++round) fibJs(32);
)";

constexpr std::string_view kJava = R"(public class Fib {
  static int fibJava(int n) { return n < 2 ? n : fibJava(n - 1) + fibJava(n - 2); }
  public static void main(String[] arguments) {
    System.out.println(ProcessHandle.current().pid());
    for (int round = 0; round < 20; ++round) fibJava(33);
  }
})";

constexpr const char* kOtherMachine = "under an emulator, what perf records here is another machine's";
constexpr const char* kRecord = "perf record -q -N -e cpu-clock:u -F 2000 ";

struct RuntimeBench : JitBench {
  RuntimeBench() {
    dir.write("fib.js", kScript);
    dir.write("Fib.java", kJava);
  }
  RuntimeBench(const RuntimeBench&) = delete;
  RuntimeBench& operator=(const RuntimeBench&) = delete;
  ~RuntimeBench() {
    if (exists(dir / "pid"))
      unlink(("/tmp/perf-" + std::to_string(number_of(dir.read("pid"))) + ".map").c_str());
  }

  [[nodiscard]] std::string shell(const std::string& script) const {
    return shell_output(script, {}, {.folder = dir.path()});
  }
  [[nodiscard]] bool can_record() const {
    return has_tool("perf") && run_shell(std::string(kRecord) + "-o /dev/null true").status == 0;
  }
  [[nodiscard]] static std::string ours(const std::string& fields) {
    return shell_words(tracepipe({"--quiet", "-o", "csv:-", "-F", fields}));
  }
};

// How many of `names` there are of each that holds `part`.
std::map<std::string, std::size_t> counts_of(const Strings& names, std::string_view part) {
  std::map<std::string, std::size_t> counts;
  for (const std::string& name : names) {
    if (contains(name, part)) ++counts[name];
  }
  return counts;
}

// Lines of "perf script -F ip,sym".
Strings symbols_by_perf(const std::string& text) {
  Strings names = lines_of(text);
  for (std::string& name : names) name.erase(0, name.find(' ', name.find_first_not_of(' ')) + 1);
  return names;
}

TEST_CASE_METHOD(RuntimeBench, "a runtime's map gives the names that perf gives", "[jit]") {
  const auto [command, function] = GENERATE(table<std::string, std::string>(
      {{"node --perf-basic-prof fib.js", "fibJs"},
       {"java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Fib.java", "fibJava"}}));
  SKIP_WITHOUT_TOOL(function == "fibJs" ? "node" : "javac");
  SKIP_IF_EMULATED(kOtherMachine);
  SKIP_UNLESS(can_record(), "perf may not record here");
  std::ignore = shell(kRecord + ("-o perf.data " + command + " > pid"));
  const auto expected = counts_of(symbols_by_perf(shell("perf script -f -i perf.data -F ip,sym")), function);
  REQUIRE_FALSE(expected.empty());
  CHECK(counts_of(Csv(shell(ours("ip,sym") + " -i perf.data")).column("sym"), function) == expected);
}

TEST_CASE_METHOD(RuntimeBench, "record asks a JVM for its map", "[jit]") {
  SKIP_WITHOUT_TOOL("javac");
  SKIP_IF_EMULATED(kOtherMachine);
  SKIP_UNLESS(can_record(), "perf may not record here");
  // It goes on for a while after the map has been written.
  dir.write("Wait.java", R"(public class Wait {
    static int fibJava(int n) { return n < 2 ? n : fibJava(n - 1) + fibJava(n - 2); }
    public static void main(String[] arguments) throws Exception {
      long pid = ProcessHandle.current().pid();
      System.out.println(pid);
      var map = java.nio.file.Path.of("/tmp/perf-" + pid + ".map");
      for (int round = 0, named = 0; round < 5000 && named < 20; ++round) {
        fibJava(33);
        if (java.nio.file.Files.exists(map) && java.nio.file.Files.readString(map).contains("fibJava")) ++named;
      }
    }
  })");
  std::ignore = shell(shell_words(tracepipe({"record", "--trace", "samples", "-o", "out.tpz"})) +
                      " -- java Wait.java > pid");
  CHECK_FALSE(counts_of(Csv(shell(ours("ip,sym") + " -i out.tpz")).column("sym"), "fibJava").empty());
}

TEST_CASE_METHOD(RuntimeBench, "node's dump gives lines, and the names that perf finds in its map", "[jit]") {
  SKIP_WITHOUT_TOOL("node");
  SKIP_IF_EMULATED(kOtherMachine);
  SKIP_UNLESS(can_record(), "perf may not record here");
  std::ignore = shell(std::string(kRecord) + "-o perf.data node --perf-prof --perf-basic-prof fib.js > pid");
  const auto expected = counts_of(symbols_by_perf(shell("perf script -f -i perf.data -F ip,sym")), "fibJs");
  REQUIRE_FALSE(expected.empty());
  const Csv rows(shell(ours("sym,srcline") + " -i perf.data"));
  CHECK(counts_of(rows.column("sym"), "fibJs") == expected);
  CHECK_FALSE(counts_of(rows.column("srcline"), dir / "fib.js:").empty());
}

TEST_CASE_METHOD(RuntimeBench, "a container's files are found while it runs, and its links stay inside",
                 "[jit]") {
  SKIP_WITHOUT_TOOL("node");
  SKIP_IF_EMULATED(kOtherMachine);
  SKIP_UNLESS(can_record() && run_shell("unshare -mpf true").status == 0, "perf and namespaces are needed");
  // The link leads to the map only if it is followed within the container's root.
  const auto [prepare, flag] =
      GENERATE(table<std::string, std::string>({{"true", "--perf-basic-prof"},
                                                {"ln -s /tmp/real.map /tmp/perf-1.map", "--perf-basic-prof"},
                                                {"true", "--perf-prof"}}));
  CAPTURE(prepare, flag);
  // It runs until tracepipe has named it, which perf's small ring lets happen soon.
  const std::string script =
      "function fibJs(n) { return n < 2 ? n : fibJs(n - 1) + fibJs(n - 2); }"
      "for (let n = 0; ; ++n) { fibJs(30); new Function('for (let i = 0; i < 1e5; ++i); return ' + n)(); }";
  const Command container{
      "unshare",
      "-mpf",
      "--kill-child",
      "sh",
      "-c",
      "mount -t tmpfs none /tmp && cd /tmp && " + prepare + " && exec node " + flag + " -e \"$0\"",
      script};
  const Child child(shell_command(kRecord + ("-m 8 -o - " + shell_words(container)) + " | " +
                                  ours("dso,sym") + " --flush 50ms"));
  CHECK(eventually([&] { return contains(child.out(), "fibJs"); }));
  CHECK_FALSE(contains(child.out(), "-1."));
}

TEST_CASE_METHOD(RuntimeBench,
                 "code that node adds to its dump only as it exits has names in the stored file", "[jit]") {
  SKIP_WITHOUT_TOOL("node");
  SKIP_IF_EMULATED(kOtherMachine);
  SKIP_UNLESS(can_record(), "perf may not record here");
  dir.write("long.js",
            std::string(kScript) + "for (const end = Date.now() + 1000; Date.now() < end;) fibJs(25);");
  std::ignore = shell(shell_words(tracepipe({"record", "-e", "cpu-clock:u", "-o", "a.tpz", "--", "node",
                                             "--perf-prof", "long.js"})) +
                      " > pid");
  const Strings names = Csv(shell(ours("ip,sym") + " -i a.tpz")).column("sym");
  CHECK(std::ranges::count(names, "") <
        std::ranges::count_if(names, [](const std::string& name) { return contains(name, "fibJs"); }) / 4);
}

}  // namespace
}  // namespace jit_test
