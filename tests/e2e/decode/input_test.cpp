// The forms that input takes, and what becomes of input that is wrong.
#include <algorithm>

#include "tests/e2e/decode/workbench.hpp"
#include "tests/support/checked_run.hpp"

using namespace e2e;

namespace {

const Numbers kHundredPcs = pc_series(0x40'1000, 100);

Buffer bytes_of(std::string_view text) { return {text.begin(), text.end()}; }

Buffer filtered(const std::string& command, View input) { return bytes_of(shell_output(command, input)); }

Buffer words(std::initializer_list<std::uint64_t> values) {
  Buffer out;
  for (const std::uint64_t value : values) put(out, value);
  return out;
}

Buffer with_word(Buffer bytes, std::size_t at, std::uint64_t value) {
  overwrite(bytes, at, value);
  return bytes;
}

}  // namespace

TEST_CASE_METHOD(Workbench, "either form is read from a pipe, a FIFO, a redirected file and -i") {
  const Traced piece = trace();
  PerfStream stream = etm();
  stream.fragment({.time = 2000}, piece.bytes, aux_flag::kRaw).round();
  dir.write("recording", GENERATE(false, true) ? stream.file() : stream.pipe());
  const std::string command = shell_words(tracepipe(arguments("ip", "i1i")));

  for (const std::string& script :
       {"cat recording | " + command, command + " < recording", command + " -i recording",
        "mkfifo fifo; cat recording > fifo & " + command + " -i fifo"}) {
    const Decoded got = read(run_shell(script, {}, {.folder = dir.path()}));
    INFO(script << "\n" << got.err);
    CHECK(got.status == 0);
    CHECK(difference(got.ips(), piece.ips) == kSame);
  }
}

TEST_CASE_METHOD(Workbench, "a recording is read from a socket") {
  SKIP_WITHOUT_TOOL("perl");
  const std::string through_socket =
      R"(use Socket; socketpair(my $near, my $far, AF_UNIX, SOCK_STREAM, 0) or die;
      if (!fork) { local $/; print $far <STDIN>; exit } close $far; open(STDIN, "<&", $near); exec @ARGV)";
  const Decoded got = read(
      run(Command{"perl", "-e", through_socket} + tracepipe(arguments("ip", "")), simple_spe(100).pipe()));
  CHECK(got.status == 0);
  CHECK(got.ips() == kHundredPcs);
}

TEST_CASE_METHOD(Workbench, "a perf.data whose writer was killed is read to its last record") {
  PerfStream stream = simple_spe(100);
  const Buffer records = stream.take_records();
  CHECK(decode(stream.file_head(false) + records, "ip").ips() == kHundredPcs);
}

TEST_CASE_METHOD(Workbench, "a stream compressed with zstd or gzip is read, and one cut off is reported") {
  const std::string tool = GENERATE("zstd", "gzip");
  SKIP_WITHOUT_TOOL(tool);
  const Buffer packed = filtered(tool + " -c", simple_spe(100).pipe());
  CHECK(decode(packed, "ip").ips() == kHundredPcs);
  CHECK(try_decode(part_of(packed, 0, packed.size() - 3), "ip").status == 3);
}

TEST_CASE_METHOD(Workbench, "perf's status text after the last record is no damage") {
  const Buffer text = bytes_of(
      "[ perf record: Woken up 1 times to write data ]\n[ perf record: Captured and wrote 0.000 MB - ]\n");
  CHECK(decode(simple_spe(100).pipe() + text, "ip").ips() == kHundredPcs);
}

TEST_CASE_METHOD(Workbench, "each stream after a restart of perf starts afresh, after a gap") {
  const Traced piece = trace();
  // The same pid and address, no mapping, an earlier time and another kind of trace.
  PerfStream last = spe_stream();
  last.fragment({.time = 600}, spe_series(0x40'1000, 100, 400)).round();
  const Buffer between = GENERATE(Buffer{}, bytes_of("[ perf record: Captured and wrote 0.000 MB - ]\n"));

  const Decoded got = decode(
      etm().fragment({.time = 2000}, piece.bytes, aux_flag::kRaw).round().pipe() + between + last.pipe(),
      "ip,dso", "i1i");
  CHECK(difference(got.ips(), piece.ips + kHundredPcs) == kSame);
  CHECK(got.distinct("dso") == Strings{kApp, ""});
  CHECK(got.gaps == Strings{"restart"});
  CHECK(got.counters.at("streams") == 2);
}

TEST_CASE_METHOD(Workbench, "unknown records and other kinds of AUX data are skipped and counted") {
  PerfStream stream = with_app(sample_stream());
  stream.auxtrace_info(1, Numbers{8, 0, 0});  // Intel PT.
  stream.record(57, Buffer(24)).record(200, Buffer(13));
  stream.record(66, words({16}));  // Tracing data, whose 16 bytes follow the record.
  const Buffer head = stream.take() + Buffer(16, 0xFF);
  stream.fragment({.time = 5}, Buffer(64, 0x02)).sample({.time = 10}, {.ip = 0x40'1000}).round();

  const Decoded got = decode(head + stream.take(), "ip");
  CHECK(got.ips() == Numbers{0x40'1000});
  CHECK(got.counters.at("unknown_records") == 2);
  CHECK(got.counters.at("other_aux_bytes") == 64);
}

TEST_CASE_METHOD(Workbench,
                 "a stream that is cut off ends with status 3, and all before the cut is written") {
  PerfStream stream = simple_spe(100);
  const Buffer whole = stream.take();
  const Buffer more = stream.fragment({.time = 3000}, spe_series(0x40'1000 + 400, 10, 2000)).take();
  constexpr std::size_t kPayload = 320;
  for (const std::size_t cut :
       {std::size_t{3}, std::size_t{20}, more.size() - kPayload - 10, more.size() - 100}) {
    CAPTURE(cut);
    const Result stored = run_tracepipe({"-o", "tpz:-"}, whole + part_of(more, 0, cut));
    CHECK(stored.status == 3);
    CHECK(contains(stored.err, "cut off"));
    const std::size_t whole_records = (std::max(cut + kPayload, more.size()) - more.size()) / 32;
    CHECK(difference(try_decode(view_of(stored.out), "ip").ips(),
                     pc_series(0x40'1000, 100 + whole_records)) == kSame);
  }
}

TEST_CASE_METHOD(Workbench,
                 "input that cannot be read is refused by name, and leaves an earlier output alone") {
  const Buffer pipe = simple_spe(100).pipe();
  PerfStream threads_header = sample_stream();
  threads_header.feature(24, words({1}));  // The version of a folder's layout.
  Buffer through_terminal;
  for (const std::uint8_t byte : pipe)
    append(through_terminal, byte == '\n' ? Buffer{'\r', '\n'} : Buffer{byte});
  const Buffer attrs_last = part_of(pipe, 0, 16) +
                            with_app(PerfStream()).sample({.time = 9}, {.ip = 4}).take_records() +
                            part_of(pipe, 16);

  const std::vector<std::pair<Buffer, std::string>> inputs{
      {{}, "perf probably failed to start"},
      {bytes_of("perf: permission denied, says this text\n"), "text"},
      {program().image.bytes(), "ELF"},
      {Buffer(100, 0xFE), "no perf recording"},
      {bytes_of("2ELIFREP") + part_of(pipe, 8), "big-endian"},
      {threads_header.file(), "--threads"},
      {attrs_last, "--tail-synthesize"},
  };
  for (const auto& [input, message] : inputs) {
    const Result result = run_tracepipe({"-o", dir.write("out.tpz", "earlier")}, input);
    INFO(message << "\n" << result.err);
    CHECK(result.status == 2);
    CHECK(contains(result.err, message));
    CHECK(dir.read("out.tpz") == "earlier");
    CHECK(!exists(dir / "out.tpz.old"));
  }

  const Result mangled = run_tracepipe({"-o", "null:-"}, through_terminal);
  CHECK(mangled.status == 2);
  CHECK(contains(mangled.err, "ssh -T"));

  const Result folder =
      run_tracepipe({"-o", "null:-", "-i",
                     dir.write("threads/data", threads_header.file()).substr(0, (dir / "threads").size())});
  CHECK(folder.status == 2);
  CHECK(contains(folder.err, "--threads"));
}

TEST_CASE_METHOD(Workbench, "input past a limit is refused at once, with all before it kept") {
  const Buffer good = simple_spe(100).pipe();
  const auto record = [](std::uint32_t type, const Buffer& body) {
    return PerfStream().record(type, body).take_records();
  };
  Buffer attrs;
  for (std::uint64_t id = 5000; id < 15'000; ++id)
    append(attrs, record(64, with_word(Buffer(128), 0, std::uint64_t{128} << 32U) + words({id})));
  PerfStream bomb;
  bomb.compress(Compression::original);
  for (int count = 0; count < 5000; ++count) bomb.record(57, Buffer(65'000));

  const std::vector<std::pair<std::string, Buffer>> excesses{
      {"payload", record(71, words({std::uint64_t{1} << 50U, 4096, 0, 0, 0}))},
      {"cpu", record(71, words({8, 0, 0, 0, 2'000'000'000})) + Buffer(8)},
      {"attrs", attrs},
      {"decompressed size", bomb.take_records()},
  };
  for (const auto& [name, excess] : excesses) {
    // The input stays open, so waiting for what a record announces would hang.
    Child child(tracepipe(arguments("ip", "")));
    child.feed(good + excess);
    const Decoded got = read(child.wait());
    INFO(name << "\n" << got.err);
    CHECK(got.status == 3);
    CHECK(contains(got.err, "limit"));
    CHECK(got.ips() == kHundredPcs);
  }
}

TEST_CASE_METHOD(Workbench, "damaged input ends with status 0, 2 or 3") {
  const Command kind = GENERATE(Command{"--raw"}, Command{"--framed", "--file"}, Command{"--kind", "spe"},
                                Command{"--kind", "brbe"});
  REQUIRE(run(tracepipe_demo(Command{"--symfs", symfs, "--size", "0.008", "--fragment", "300", "--churn",
                                     "30", "-o", dir / "demo"} +
                             kind))
              .status == 0);
  const Buffer sound = bytes_of(dir.read("demo"));
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    Random random(seed);
    Buffer input = sound;
    for (std::uint32_t edits = 1U << (seed % 6); edits != 0; --edits) {
      const std::size_t at = random.below(input.size() - 8);
      if (random.percent(70)) {
        input[at] = static_cast<std::uint8_t>(random.next());
      } else if (random.percent(85)) {
        overwrite(input, at & ~std::size_t{3}, random.percent(50) ? 0 : ~std::uint64_t{0});
      } else {
        input = part_of(input, 0, at) + part_of(input, at + random.between(1, 8));
      }
    }
    const Result result =
        run_tracepipe({"--symfs", symfs, "--memory", "32M", "-j2", "--decoder",
                       seed % 2 == 0 ? "auto" : "opencsd", "-o", "tpz:/dev/null", "-o", "csv:/dev/null"},
                      input);
    const Result dump = run_tracepipe({"dump"}, input, {.stdout_path = "/dev/null"});
    INFO(shell_words(kind) << ", seed " << seed << "\n" << result.err << dump.err);
    for (const int status : {result.status, dump.status}) CHECK((status == 0 || status == 2 || status == 3));
  }
}
