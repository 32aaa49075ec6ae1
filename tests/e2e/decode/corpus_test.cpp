// Other people's recordings, where the acceptance corpus lies beside the project.
#include <algorithm>
#include <cstring>

#include "tests/e2e/decode/workbench.hpp"

using namespace e2e;

namespace {

std::uint64_t field_of(const std::string& file, std::size_t at, std::size_t size) {
  std::uint64_t value = 0;
  std::memcpy(&value, &file.at(at), size);
  return value;
}

}  // namespace

TEST_CASE_METHOD(Workbench, "the corpus gives its expected rows", "[corpus]") {
  SKIP_WITHOUT_CORPUS();
  SKIP_WITHOUT_TOOL("python3");
  SKIP_WITHOUT_TOOL("zstd");
  // The checker takes the path of one program, which may have to start an emulator.
  const std::string program =
      dir.write("tracepipe", "#!/bin/sh\nexec " + shell_words(tracepipe()) + " \"$@\"\n");
  REQUIRE(run({"chmod", "+x", program}).status == 0);
  const Command mode = GENERATE(Command{}, Command{"--stored"}, Command{"--", "--decoder", "opencsd", "-j1"});

  // One case at a time, as all of them together can outlast the patience of run() under a sanitizer.
  unsigned cases = 0;
  for (const std::string& name : list_folder(*corpus_path())) {
    const std::string description = *corpus_path() + "/" + name + "/case.json";
    if (!exists(description) || !contains(read_file(description), "\"args\"")) continue;
    if (mode.size() > 1 && !name.starts_with("et")) continue;
    const Result result = run(Command{"python3", *corpus_path() + "/check", program, name} + mode);
    INFO(shell_words(mode) << "\n" << result.out << result.err);
    CHECK(result.status == 0);
    ++cases;
  }
  CHECK(cases > 0);
}

TEST_CASE_METHOD(Workbench,
                 "a kernel image that is not what ran gives gaps, and no instruction at a zero opcode",
                 "[corpus]") {
  SKIP_WITHOUT_CORPUS();
  const std::string vmlinux = *corpus_path() + "/root/vmlinux";
  const std::string image = read_file(vmlinux);
  const Decoded got = decode(view_of(read_file(*corpus_path() + "/wrong-image/input.perf")), "ip", "i1i",
                             {"--vmlinux", vmlinux, "--decoder", GENERATE("native", "opencsd")});
  CHECK(got.has_gap("wrong_code"));

  const auto field = [&](std::size_t at, std::size_t size) { return field_of(image, at, size); };
  std::size_t checked = 0;
  std::size_t at_zero = 0;
  for (const std::uint64_t ip : got.ips()) {
    for (std::uint64_t index = 0; index < field(56, 2); ++index) {  // The program headers.
      const std::size_t segment = field(32, 8) + (56 * index);
      const std::uint64_t offset = ip - field(segment + 16, 8);
      if (offset >= field(segment + 32, 8)) continue;
      ++checked;
      if (field(field(segment + 8, 8) + offset, 4) == 0) ++at_zero;
    }
  }
  CHECK(checked == got.samples.rows.size());
  CHECK(at_zero == 0);
}

TEST_CASE("info counts the fragments of simpleperf's files, and names what is missing", "[corpus]") {
  SKIP_WITHOUT_CORPUS();
  const std::string path = *corpus_path() + "/simpleperf/" +
                           GENERATE("perf_with_missing_aux_data.data", "perf_with_unformatted_trace.data");
  const std::string file = read_file(path);
  const auto field = [&](std::size_t at, std::size_t size) { return field_of(file, at, size); };
  std::size_t fragments = 0;
  for (std::size_t at = field(40, 8); at < field(40, 8) + field(48, 8);) {
    const std::uint64_t type = field(at, 4);
    if (type == 11) ++fragments;  // AUX; the payload of an AUXTRACE follows its record.
    at += field(at + 6, 2) + (type == 71 ? field(at + 8, 8) : 0);
  }

  const Result result = run_tracepipe({"info", "-i", path});
  INFO(result.out << result.err);
  const Strings words = words_of(result.out);
  const auto label = std::ranges::find(words, "fragments:");
  REQUIRE(label != words.end());
  CHECK(label[1] == std::to_string(fragments));
  CHECK(contains(result.out, "missing"));
}
