// The command line around decoding: help, exit statuses, dump, info, --stats and the filters.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "tests/e2e/decode/workbench.hpp"

using namespace e2e;

namespace {

// What `dump` prints for each AUX record.
Strings sections_of(const std::string& dump) {
  Strings sections;
  for (const std::string& line : lines_of(dump)) {
    if (line.starts_with("== ")) sections.emplace_back();
    if (!sections.empty() && !line.starts_with("PERF_RECORD")) sections.back() += line + "\n";
  }
  return sections;
}

// The word after "LABEL:" in what `info` prints.
std::string value_in(const std::string& info, const std::string& label) {
  const Strings words = words_of(info);
  const auto found = std::ranges::find(words, label + ":");
  return found == words.end() ? "" : found[1];
}

class Terminal {
 public:
  Terminal() : master_(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) {
    REQUIRE((master_ >= 0 && grantpt(master_) == 0 && unlockpt(master_) == 0));
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { close(master_); }

  [[nodiscard]] std::string path() const { return ptsname(master_); }

  const std::string& shown() {
    std::array<char, 4096> block{};
    for (ssize_t size = 0; (size = read(master_, block.data(), block.size())) > 0;) {
      shown_.append(block.data(), static_cast<std::size_t>(size));
    }
    return shown_;
  }

 private:
  int master_;
  std::string shown_;
};

}  // namespace

TEST_CASE("--help has examples, and --version a number") {
  const Result help = run_tracepipe({"--help"});
  CHECK(help.status == 0);
  CHECK(contains(help.out, "perf record"));
  const Result version = run_tracepipe({"--version"});
  CHECK(version.status == 0);
  CHECK(version.out.starts_with("tracepipe "));
  CHECK(version.out.find_first_of("0123456789") != std::string::npos);
}

TEST_CASE_METHOD(Workbench, "bad usage ends with status 2, names the fault and writes nothing") {
  const std::vector<Command> usages{
      {"--no-such-option"}, {"-o", "bogus:out"},   {"--window", "soon"},
      {"--memory", "lots"}, {"-j", "-3"},          {"--decoder", "abacus"},
      {"--pid", "init"},    {"-i", "absent.data"}, {"-o", "out.csv", "-F", "colour"}};
  const std::string folder = dir / "symfs/bin";
  for (const Command& usage : usages) {
    const Result result = run_tracepipe(usage, simple_spe(1).pipe(), {.folder = folder});
    INFO(shell_words(usage) << "\n" << result.err);
    CHECK(result.status == 2);
    CHECK(contains(result.err, split(usage.back(), ':').at(0)));
    CHECK(list_folder(folder) == Strings{"app"});
  }
}

TEST_CASE_METHOD(Workbench, "an output that fails ends with status 1") {
  const std::string output = GENERATE("tpz:/dev/full", "csv:/dev/full", "no/such/folder.tpz");
  const Result result = run_tracepipe({"-o", output}, simple_spe(100).pipe(), {.folder = dir.path()});
  INFO(result.err);
  CHECK(result.status == 1);
  CHECK(contains(result.err, output.substr(4)));
}

TEST_CASE_METHOD(Workbench, "a --stats file that fails does not hide what was wrong with the input") {
  Buffer input = simple_spe(100).pipe();
  input.resize(input.size() - 20);
  const Result result = run_tracepipe({"-o", "null:-", "--stats", dir / "no/such.json"}, input);
  CHECK(result.status == 1);
  CHECK(contains(result.err, "no/such.json"));
  CHECK(contains(result.err, "cut off"));
}

TEST_CASE_METHOD(Workbench, "a ring's limits without a ring draw a warning") {
  const std::string output = GENERATE("tpz:", "ring:");
  const Command limit = GENERATE(Command{"--max-size", "1G"}, Command{"--max-age", "1h"});
  const Result result = run_tracepipe(Command{"-o", output + dir / "out"} + limit, simple_spe(1).pipe());
  CHECK(result.status == 0);
  CHECK(contains(result.err, "only a ring") == (output == "tpz:"));
}

TEST_CASE_METHOD(Workbench,
                 "with no -o, tracepipe.tpz is written, an earlier one is kept, and a summary is printed") {
  const Launch here{.folder = dir.path()};
  REQUIRE(run_tracepipe({}, simple_spe(3).pipe(), here).status == 0);
  const Result second = run_tracepipe({}, simple_spe(777).pipe(), here);
  CHECK(second.out.empty());
  CHECK(contains(second.err, "777"));
  CHECK(lines_of(run_tracepipe({"script", "-i", "tracepipe.tpz"}, {}, here).out).size() == 777);
  CHECK(lines_of(run_tracepipe({"script", "-i", "tracepipe.tpz.old"}, {}, here).out).size() == 3);

  // None of these may cost the older recording.
  for (const Command& more : {Command{}, Command{"-o", "tpz:tracepipe.tpz.old"},
                              Command{"-o", "null:-", "--stats", "tracepipe.tpz.old"}}) {
    CAPTURE(more);
    CHECK(run_tracepipe(Command{"-i", "tracepipe.tpz.old"} + more, {}, here).status == 2);
  }
  CHECK(lines_of(run_tracepipe({"script", "-i", "tracepipe.tpz.old"}, {}, here).out).size() == 3);
}

TEST_CASE_METHOD(Workbench, "with a terminal as stdin, it shows how to use it instead of waiting") {
  const Terminal terminal;
  const Result result = run_tracepipe({}, {}, {.folder = dir.path(), .stdin_path = terminal.path()});
  CHECK(result.status == 2);
  CHECK(contains(result.out + result.err, "perf record"));
  CHECK(!exists(dir / "tracepipe.tpz"));
}

TEST_CASE("a terminal shows a status line while input is open") {
  Terminal terminal;
  Child child({"bash", "-c", "exec " + shell_words(tracepipe({"-o", "null:-"})) + " 2> " + terminal.path()},
              {.environment = {"TERM=xterm"}});
  child.feed(simple_spe(777).pipe());
  CHECK(eventually([&] { return contains(terminal.shown(), "B/s"); }));
  CHECK(child.finish().status == 0);
}

TEST_CASE("dump has one section per AUX record, with its own packets") {
  const bool spe = GENERATE(false, true);
  const auto bytes_at = [&](std::uint64_t address) {
    if (spe) return spe_series(address, 1, 1000);
    return framed(trace_id_of(0),
                  EtmPackets().sync().trace_on().address(address, {.vmid = 100}).atoms("EN").bytes());
  };
  const Buffer first = bytes_at(0x11'1110);
  const Buffer second = bytes_at(0x22'2220);
  PerfStream stream = spe ? Workbench::spe() : Workbench::etm();
  stream.aux({.time = 2000}, 0, first.size()).auxtrace({}, 0, first + second).round();
  stream.aux({.time = 3000}, first.size(), second.size(), aux_flag::kTruncated).round();

  const Result result = run_tracepipe({"dump"}, stream.pipe());
  INFO(result.out << result.err);
  CHECK(result.status == 0);
  CHECK(contains(result.out, "PERF_RECORD_MMAP2"));
  const Strings sections = sections_of(result.out);
  REQUIRE(sections.size() == 2);
  for (const char* only_in_second : {"222220", "TRUNCATED"}) {
    CHECK(!contains(sections[0], only_in_second));
    CHECK(contains(sections[1], only_in_second));
  }
  CHECK(contains(sections[0], "111110"));
  CHECK(!contains(sections[1], "111110"));
}

TEST_CASE_METHOD(Workbench, "info says what a recording holds, what it lost and which binaries it needs") {
  PerfStream stream = etm();
  stream.fragment({.time = 1600}, trace().bytes, aux_flag::kRaw | aux_flag::kTruncated);
  stream.fragment({.time = 2600}, trace({.from = 2000}).bytes, aux_flag::kRaw).round();
  const bool stored = GENERATE(false, true);
  const std::string input = stored ? run_tracepipe({"--defer", "-o", "tpz:-"}, stream.pipe()).out
                                   : std::string(text_of(stream.pipe()));

  const Result result = run_tracepipe({"info"}, view_of(input));
  INFO(result.out << result.err);
  CHECK(value_in(result.out, "host") == "demo-board");
  CHECK(value_in(result.out, "fragments") == "2");
  for (const std::string& part : Strings{"truncated", kApp, program().image.build_id})
    CHECK(contains(result.out, part));
}

TEST_CASE("info verifies the checksums of a .tpz") {
  std::string stored = run_tracepipe({"-o", "tpz:-"}, simple_spe(1000).pipe()).out;
  CHECK(run_tracepipe({"info"}, view_of(stored)).status == 0);
  stored.at(stored.size() / 2) ^= 1;
  CHECK(run_tracepipe({"info"}, view_of(stored)).status == 3);
}

TEST_CASE_METHOD(Workbench, "--stats counts what went in and what came out") {
  const Traced piece = trace();
  const Buffer input =
      etm().fragment({.time = 2000}, piece.bytes, aux_flag::kRaw | aux_flag::kTruncated).round().pipe();
  const Decoded got = decode(input, "ip", "", {"-o", dir / "out.tpz"});
  CHECK(got.counters.at("input_bytes") == input.size());
  CHECK(got.counters.at("decoded_bytes") == piece.bytes.size());
  CHECK(got.counters.at("instructions") == piece.ips.size());
  CHECK(got.counters.at("stored_bytes") == dir.read("out.tpz").size());
  CHECK(got.counters.at("truncated") == 1);
  CHECK(got.counters.at("overflow") == 0);
}

TEST_CASE_METHOD(Workbench, "each filter keeps just its own trace, when decoding and when reading") {
  constexpr std::uint64_t kSecond = 1'000'000'000;
  const Program other(2);
  Execution execution(other, 0, 9);
  install("/bin/other", other.image);
  const Traced first = trace({.from = kSecond});
  const Traced second = trace({.tid = 101, .from = 2 * kSecond});
  const Traced third = trace_of(execution, {.tid = 200, .from = 3 * kSecond});
  PerfStream stream = etm();
  stream.fork({.tid = 101, .time = 4}, 100, 100).exec({.pid = 200, .time = 5}, "other");
  stream.mmap({.pid = 200, .time = 6}, other.image.mapping("/bin/other"));
  stream.fragment({.cpu = 0, .time = kSecond + 600}, first.bytes, aux_flag::kRaw);
  stream.fragment({.cpu = 1, .time = 4 * kSecond}, second.bytes + third.bytes, aux_flag::kRaw).round();
  const std::string whole = run_tracepipe({"--symfs", symfs, "-o", "tpz:-"}, stream.pipe()).out;

  const std::vector<std::pair<Command, Numbers>> filters{
      {{"--pid", "100"}, first.ips + second.ips},  {{"--tid", "100,200"}, first.ips + third.ips},
      {{"--cpu", "1"}, second.ips + third.ips},    {{"--comm", "other"}, third.ips},
      {{"--dso", "app"}, first.ips + second.ips},  {{"--time", "1.5,2.5"}, second.ips},
      {{"--cpu", "1", "--pid", "100"}, second.ips}};
  for (const auto& [filter, kept] : filters) {
    CAPTURE(filter);
    CHECK(difference(instructions(stream.pipe(), filter).ips(), kept) == kSame);
    CHECK(difference(instructions(view_of(whole), filter).ips(), kept) == kSame);
    const Result deferred = run_tracepipe(Command{"--defer", "-o", "tpz:-"} + filter, stream.pipe());
    CHECK(difference(instructions(view_of(deferred.out)).ips(), kept) == kSame);
  }

  // Stored again while its binaries are missing, the trace stays undecoded and has to obey both filters.
  const Result once = run_tracepipe({"--defer", "-o", "tpz:-", "--pid", "100"}, stream.pipe());
  const Result twice = run_tracepipe({"-o", "tpz:-", "--cpu", "1"}, view_of(once.out));
  CHECK(difference(instructions(view_of(twice.out)).ips(), second.ips) == kSame);
}
