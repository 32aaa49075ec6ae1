#include <sys/utsname.h>

#include <cstdio>

#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/a64.hpp"
#include "tests/synth/elf_image.hpp"
#include "tests/synth/etm_tracer.hpp"
#include "tests/synth/recordings.hpp"

namespace {

using namespace support;
using namespace synth;

constexpr const char* kOtherId = "bb112233445566778899aabbccddeeff00112233";
constexpr EtmUnit kUnit{.ete = true};

// Three functions of two instructions, each of which jumps to the next.
ElfImage three_steps(std::uint64_t base = 0x40'0000, const std::string& first = "first") {
  ElfImage image{.base = base};
  for (const std::string& name : Strings{first, "second", "third"})
    image.function(name, {a64::kNop, a64::b(4)});
  return image;
}

void run_two_steps(PerfStream& stream, std::uint64_t start, std::uint64_t time = 100) {
  EtmTracer tracer(kUnit);
  tracer.start(start, 100).timestamp(time);
  tracer.branch({.from = start + 4, .to = start + 8})
      .branch({.from = start + 12, .to = start + 16})
      .timestamp(time + 10);
  stream.fragment({.time = time + 20}, tracer.take(), aux_flag::kRaw).round();
}

Buffer recording_of(const Mmap& mapping, std::uint64_t start) {
  PerfStream stream = etm_stream({.unit = kUnit});
  stream.comm({.time = 1}, "app").mmap({.pid = mapping.kernel ? -1 : 100, .time = 2}, mapping);
  run_two_steps(stream, start);
  return stream.pipe();
}

Result instructions(Command arguments, View input = {}) {
  arguments.insert(arguments.end(), {"--itrace=i1i", "-o", "csv:-", "-F", "ip,sym"});
  return run_tracepipe(arguments, input);
}

Strings names_in(const Result& result) { return Csv(result.out).column("sym"); }

TEST_CASE("trace is decoded with the recorded build, wherever it is, and never with another", "[binaries]") {
  const TempDir dir;
  const ElfImage image = three_steps();
  ElfImage rebuilt = image;
  rebuilt.build_id = kOtherId;
  dir.write("root/usr/bin/app", rebuilt.bytes());
  dir.write("archive/app-1.0", image.bytes());
  const Buffer input = recording_of(image.mapping("/usr/bin/app"), image.text_start());

  const Result refused = instructions({"--symfs", dir / "root"}, input);
  CHECK(refused.status == 3);
  CHECK(names_in(refused).empty());
  CHECK(contains(refused.err, "/usr/bin/app"));
  CHECK(contains(refused.err, "another build"));

  const Result found = instructions({"--symfs", dir / "root", "--symfs", dir / "archive"}, input);
  CHECK(found.status == 0);
  CHECK(names_in(found) == Strings{"first", "first", "second", "second"});
}

TEST_CASE("a --symfs folder must exist by the time that the recording starts", "[binaries]") {
  const TempDir dir;
  const ElfImage image = three_steps();
  const Buffer input = recording_of(image.mapping("/app"), image.text_start());
  REQUIRE(run_tracepipe({"-o", dir / "kept.tpz"}, input).status == 3);
  for (const std::string& source : Strings{"-", dir / "kept.tpz"}) {
    const Result mistyped = instructions({"-i", source, "--symfs", dir / "root"}, input);
    CHECK(mistyped.status == 2);
    CHECK(contains(mistyped.err, "--symfs " + dir / "root" + ": No such file"));
  }

  Child child(support::tracepipe({"--symfs", dir / "root", "--itrace=i1i", "-o", "csv:-", "-F", "sym"}));
  REQUIRE(child.feed(View(input).first(4)));
  child.wait_until_read();
  dir.write("root/app", image.bytes());
  REQUIRE(child.feed(View(input).subspan(4)));
  CHECK(names_in(child.finish()).size() == 4);
}

TEST_CASE("a foreign recording takes this machine's file only by build id", "[binaries]") {
  const TempDir dir;
  const ElfImage image = three_steps();
  Mmap mapping = image.mapping(dir.write("app", image.bytes()));
  CHECK(names_in(instructions({}, recording_of(mapping, image.text_start()))).size() == 4);
  mapping.build_id.clear();
  const Result unchecked = instructions({}, recording_of(mapping, image.text_start()));
  CHECK(unchecked.status == 3);
  CHECK(contains(unchecked.err, "--symfs"));
}

TEST_CASE("a binary that is deleted after its mapping has arrived still decodes", "[binaries]") {
  const TempDir dir;
  const ElfImage image = three_steps();
  const std::string path = dir.write("app", image.bytes());
  PerfStream stream = etm_stream({.unit = kUnit});
  stream.comm({.time = 1}, "app").mmap({.time = 2}, image.mapping(path)).round();

  Child child(support::tracepipe({"--itrace=i1i", "-o", "csv:-", "-F", "sym"}));
  REQUIRE(child.feed(stream.take()));
  const std::string descriptors = "/proc/" + std::to_string(child.pid()) + "/fd";
  REQUIRE(eventually([&] { return contains(run({"ls", "-l", descriptors}).out, path); }));
  REQUIRE(std::remove(path.c_str()) == 0);
  run_two_steps(stream, image.text_start());
  REQUIRE(child.feed(stream.take()));
  CHECK(names_in(child.finish()) == Strings{"first", "first", "second", "second"});
}

TEST_CASE("kernel trace is decoded under KASLR, at once or from kept trace", "[binaries][kernel]") {
  constexpr std::uint64_t kMoved = 0xFFFF'C123'4561'0000;
  const std::string anchor = GENERATE("_text", "_stext");
  const TempDir dir;
  const ElfImage image = three_steps(0xFFFF'8000'8000'F000, anchor);
  const std::string vmlinux = dir.write("vmlinux", image.bytes());
  const Buffer input = recording_of({.start = kMoved,
                                     .offset = kMoved,
                                     .path = "[kernel.kallsyms]" + anchor,
                                     .build_id = image.build_id,
                                     .kernel = true},
                                    kMoved);
  const Strings expected{anchor, anchor, "second", "second"};

  const Result direct = instructions({"--vmlinux", vmlinux}, input);
  CHECK(names_in(direct) == expected);
  CHECK(Csv(direct.out).numbers("ip") == std::vector{kMoved, kMoved + 4, kMoved + 8, kMoved + 12});
  CHECK(contains(direct.err, "patches its own text"));

  CHECK(run_tracepipe({"-o", dir / "kept.tpz"}, input).status == 3);
  CHECK(names_in(instructions({"-i", dir / "kept.tpz", "--vmlinux", vmlinux})) == expected);

  const Result from_memory = instructions(
      {"--vmlinux", vmlinux, "--kcore", dir.write("kcore", three_steps(kMoved - 0x1000).bytes())}, input);
  CHECK(names_in(from_memory) == expected);
  CHECK_FALSE(contains(from_memory.err, "patches its own text"));
}

TEST_CASE("a real perf's samples get the names that perf gives them, with no option", "[binaries]") {
  SKIP_WITHOUT_TOOL("perf");
  SKIP_WITHOUT_TOOL("g++");
  utsname host{};
  REQUIRE(uname(&host) == 0);
  SKIP_UNLESS(lines_of(run({"uname", "-m"}).out).at(0) == host.machine,
              "under an emulator, perf records another machine");
  const TempDir dir;
  dir.write("busy.cpp", R"(
    namespace work { template <class T> T spin(volatile T left) { while (left) left = left - 1; return left; } }
    int main() { return work::spin<int>(100000000); })");
  const std::string ids = GENERATE("", "--buildid-mmap");
  const Launch there{.folder = dir.path(), .environment = {"HOME=" + dir.path()}};
  REQUIRE(run_shell("g++ busy.cpp -o busy", {}, there).status == 0);
  const Result recorded =
      run_shell("perf record -e cpu-clock:u " + ids + " -o - -- ./busy > busy.perf", {}, there);
  SKIP_UNLESS(recorded.status == 0, "perf may not record here: " + recorded.err);

  const auto own_code = [](const Strings& names) {
    // Newer perf adds the parameters.
    return std::ranges::count_if(names,
                                 [](const std::string& name) { return name.starts_with("work::spin<int>"); });
  };
  const Strings theirs = words_of(run_shell("perf script -i - -F ip,sym < busy.perf", {}, there).out);
  REQUIRE(own_code(theirs) > 0);
  CHECK(own_code(names_in(run_tracepipe({"-i", dir / "busy.perf", "-o", "csv:-", "-F", "ip,sym"}))) ==
        own_code(theirs));
}

}  // namespace
