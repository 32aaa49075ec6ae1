// Each export is read by the tool that it is for.
#include <map>
#include <protozero/pbf_reader.hpp>

#include "base/error.hpp"
#include "tests/sinks/rows/fixture.hpp"
#include "tests/support/skip.hpp"

using namespace fixture;
using support::contains;

namespace {

// A slice is "main{" and "}", an instant is "name!", and a counter's value is "=3".
using Tracks = std::map<std::string, std::string>;

std::string track_name(protozero::pbf_reader descriptor, std::uint64_t& uuid) {
  std::string name;
  while (descriptor.next()) {
    if (descriptor.tag() == 1) {
      uuid = descriptor.get_uint64();
    } else if (descriptor.tag() == 2) {
      name = descriptor.get_string();
    } else if (descriptor.tag() == 4) {
      protozero::pbf_reader thread = descriptor.get_message();
      REQUIRE(thread.next(2));
      name = "thread " + std::to_string(thread.get_int32());
    } else {
      descriptor.skip();
    }
  }
  return name;
}

Tracks read_perfetto(const std::string& bytes) {
  Tracks tracks;
  std::map<std::uint64_t, std::string> track_names;
  std::map<std::uint64_t, std::string> event_names;
  std::map<std::uint64_t, std::uint64_t> clocks;
  for (protozero::pbf_reader trace(bytes); trace.next(1);) {
    const protozero::pbf_reader packet = trace.get_message();
    if (auto field = packet; field.next(60)) {
      std::uint64_t uuid = 0;
      const std::string name = track_name(field.get_message(), uuid);
      track_names[uuid] = name;
    }
    if (auto field = packet; field.next(12)) {
      protozero::pbf_reader interned = field.get_message();
      REQUIRE(interned.next(2));
      protozero::pbf_reader entry = interned.get_message();
      REQUIRE(entry.next(1));
      const std::uint64_t id = entry.get_uint64();
      REQUIRE(entry.next(2));
      event_names[id] = entry.get_string();
    }
    auto field = packet;
    if (!field.next(11)) continue;
    std::map<unsigned, std::uint64_t> event;
    for (auto reader = field.get_message(); reader.next();) {
      const unsigned tag = reader.tag();
      event[tag] = reader.get_uint64();
    }
    field = packet;
    REQUIRE(field.next(8));
    const std::uint64_t time = field.get_uint64();
    REQUIRE(std::exchange(clocks[event.at(11)], time) <= time);
    std::string& text = tracks[track_names.at(event.at(11))];
    if (event.contains(10)) text += event_names.at(event[10]);
    text += std::string("?{}!=").at(event.at(9));
    if (event.contains(30)) text += std::to_string(event[30]);
  }
  return tracks;
}

// Calls, a tail call, a system call, a gap, a sample and SPE records.
void add_a_bit_of_everything(Machine& machine) {
  machine.run(Time{100}, 0x100, "EEEENEEE", {0x208, 0x108, 0x400, 0x114});
  machine.take(ExceptionKind::system_call);
  machine.run(Time{200}, 0x114, "E", {0x208}).begins = true;
  machine.gap(Time{300}, GapCause::overflow);
  machine.run(Time{400}, 0x200, "E");
  machine.thread(thread_on(1, 8));
  machine.sample(Time{500}, 0x304);
  for (const std::uint64_t time : {1'000'000U, 1'500'000U, 2'000'000U, 9'000'000U}) {
    machine.spe(Time{time}, 0x104).events = time < 2'000'000 ? 0x8 : 0;
  }
}

}  // namespace

TEST_CASE("Perfetto gets calls as slices, gaps as instants, and SPE as counters") {
  Machine machine;
  add_a_bit_of_everything(machine);
  const Tracks tracks = read_perfetto(output_of(machine, {.format = "perfetto"}));
  CHECK(tracks.at("thread 7") == "main{middle{leaf{}}tail{}leaf{}[system call]{}}middle{}");
  CHECK(tracks.at("thread 8") == "leaf!");
  CHECK(tracks.at("CPU 0 gaps") == "gap: overflow!");
  CHECK(tracks.at("CPU 1 SPE records") == "=2=1=0=1=0");
  CHECK(tracks.at("CPU 1 L1D misses") == "=2=0=0=0=0");
}

TEST_CASE("protoc knows every field by Perfetto's schema") {
  const char* const schema = std::getenv("TRACEPIPE_PERFETTO_PROTO");
  SKIP_UNLESS(schema != nullptr, "set TRACEPIPE_PERFETTO_PROTO to the path of perfetto_trace.proto");
  SKIP_WITHOUT_TOOL("protoc");
  Machine machine;
  add_a_bit_of_everything(machine);
  const std::string trace = output_of(machine, {.format = "perfetto"});
  const support::Result decoded = support::run_shell(
      R"sh(protoc -I "$(dirname "$TRACEPIPE_PERFETTO_PROTO")" --decode=perfetto.protos.Trace "$TRACEPIPE_PERFETTO_PROTO")sh",
      synth::view_of(trace));
  REQUIRE(decoded.status == 0);
  // protoc gives a field that it does not know by its number.
  for (const std::string& line : support::lines_of(decoded.out))
    CHECK(std::isdigit(support::words_of(line).at(0)[0]) == 0);
  const Strings words = support::words_of(decoded.out);
  CHECK(std::ranges::count(words, "TYPE_SLICE_BEGIN") == 7);
  CHECK(std::ranges::count(words, "TYPE_SLICE_END") == 7);
  for (const char* part : {"process_name: \"app\"", "thread_name: \"app\"", "tid: 8", "name: \"middle\"",
                           "counter {", "counter_value: 2", "TYPE_INSTANT", "timestamp: 300"}) {
    CHECK(contains(decoded.out, part));
  }
}

TEST_CASE("an export that would be empty fails") {
  Machine machine;
  const std::string format = GENERATE("perf", "perfetto");
  CHECK_THROWS_AS(output_of(machine, {.format = format}), Error);
}

TEST_CASE("perf sees each sample under the mapping and the name of its own time") {
  SKIP_WITHOUT_TOOL("perf");
  Machine machine;
  machine.sample(Time{2000}, 0x104);
  const Location old_place = machine.at(0x108);
  machine.map(std::make_shared<support::FakeBinary>("/bin/next"), 0);
  machine.thread({.cpu = Cpu{0}, .pid = Pid{7}, .tid = Tid{7}, .comm = "next"});
  machine.sample(Time{3000}, 0x104);
  machine.thread({.cpu = Cpu{0}, .pid = Pid{7}, .tid = Tid{8}, .comm = "worker"});
  machine.sample(Time{4000}, 0x10c);
  machine.thread({.cpu = Cpu{0}, .pid = Pid{8}, .tid = Tid{8}, .comm = "reused"});
  machine.sample(Time{5000}, 0x10'0100);
  machine.thread(thread_on(1, 7));
  machine.set_late(true);
  machine.sample(Time{1000}, 0x108).ip = old_place;

  const support::TempDir dir;
  dir.write("out", output_of(machine, {.format = "perf"}));
  const support::Result result =
      support::run({"perf", "script", "-i", dir / "out", "-F", "comm,pid,tid,ip,dso"});
  CHECK(support::words_of(result.out) ==
        support::words_of("app 7/7 104 (/bin/app) next 7/7 104 (/bin/next) worker 7/8 10c (/bin/next) "
                          "reused 8/8 100100 (/lib/libx.so) app 7/7 108 (/bin/app)"));
}

TEST_CASE("perf names kernel code by kallsyms") {
  SKIP_WITHOUT_TOOL("perf");
  Machine machine;
  // No process has this id. If one had, perf would enter its namespace, and might not find its way back.
  machine.thread({.cpu = Cpu{0}, .pid = Pid{5'000'000}, .tid = Tid{5'000'000}, .comm = "app"});
  machine.sample(Time{1000}, 0x104);
  machine.sample(Time{2000}, kKernel + 0x204);
  const support::TempDir dir;
  dir.write("out", output_of(machine, {.format = "perf"}));
  // As after another boot, the kernel lies elsewhere.
  dir.write("kallsyms", "ffff000080000000 T _text\nffff000080000200 T service\nffff000080000300 T other\n");
  const support::Result result =
      support::run({"perf", "script", "-i", dir / "out", "--kallsyms", dir / "kallsyms", "-F", "ip,sym,dso"});
  CHECK(support::words_of(result.out) ==
        support::words_of("104 [unknown] (/bin/app) ffff000000000204 service ([kernel.kallsyms])"));
}

TEST_CASE("Python and sqlite3 read names with commas, quotes, line breaks and invalid UTF-8") {
  SKIP_WITHOUT_TOOL("python3");
  SKIP_WITHOUT_TOOL("sqlite3");
  SKIP_WITHOUT_TOOL("zstd");
  const std::string name = "a,\"b\"\r\n\\é\xFF\x1B<";
  const std::string expected = "a,\"b\"\r\n\\é\\xff\\x1b<";
  support::BatchBuilder builder;
  const auto binary = std::make_shared<support::FakeBinary>(name);
  binary->symbol(name, 0x100, 0x10);
  builder.map(binary, 0);
  builder.thread({.cpu = Cpu{3}, .comm = name});
  for (std::uint64_t time = 1; time <= 2000; ++time) {
    builder.sample(Time{time}, 0x104, {0x104}, {{builder.at(0x108), builder.at(0x100)}}, name);
  }

  const std::string suffix = GENERATE("", ".zst");
  const support::TempDir dir;
  for (const std::string format : {"csv", "jsonl"}) {
    play(builder.batch(), *sink_for({"+brstacksym", "", format}, dir / (format + suffix)));
  }
  const auto read = [&](const std::string& command) {
    const support::Result result =
        support::run_shell(command, {}, {.folder = dir.path(), .environment = {"PYTHONUTF8=1"}});
    CHECK(result.err.empty());
    return result.out;
  };
  if (!suffix.empty()) read("zstd -q -d csv.zst jsonl.zst");

  const std::string answer = expected + expected + expected + expected + expected + "|2001000\n";
  const std::string print =
      "r = rows[-1]; print(r['comm'] + r['event'] + r['sym'] + r['dso'] + "
      "''.join(r['brstacksym']).split('+')[0], "
      "sum(int(r['time']) for r in rows), sep='|')";
  CHECK(read(support::shell_words(
            {"python3", "-c",
             "import csv; rows = list(csv.DictReader(open('csv', newline=''), strict=True)); " + print})) ==
        answer);
  CHECK(read(support::shell_words(
            {"python3", "-c",
             "import json; rows = [json.loads(line) for line in open('jsonl')]; " + print})) == answer);
  CHECK(read("sqlite3 :memory: '.import --csv csv t' \"select comm || event || sym || dso || "
             "substr(brstacksym, 1, instr(brstacksym, '+') - 1), sum(time) from t\"") == answer);
}
