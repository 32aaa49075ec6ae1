// --inline, with addr2line as the right answer.
#include <map>

#include "tests/support/checked_run.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/recordings.hpp"

namespace {

using namespace support;

constexpr std::uint64_t kBias = 0x40'0000;

// A sample at each instruction of a function, called from the function's own first call.
struct Inlined {
  struct Frame {
    std::string function;
    std::string line;
  };

  Inlined() {
    dir.write("code.c", R"(extern int atoi(const char*);
static inline int leaf(const char* text) { return atoi(text) * 3; }
static inline int middle(const char** texts, int count) {
  int sum = 0;
  for (int at = 0; at < count; ++at) sum += leaf(texts[at]);
  return sum;
}
int outer(const char** texts, int count) { return middle(texts, count) * count; }
)");
    const Strings symbol =
        words_of(shell("aarch64-linux-gnu-gcc -O2 -g -shared -fPIC code.c -o code && aarch64-linux-gnu-nm -S "
                       "code | grep outer"));
    const std::uint64_t call = number_of(
        "0x" + words_of(shell("aarch64-linux-gnu-objdump -d code | grep 'bl.*atoi' | tr : ' '")).at(0));
    synth::PerfStream stream =
        synth::sample_stream({{.sample_type = synth::field::kUsual | synth::field::kCallchain}});
    stream.comm({.time = 1}, "app").mmap({.time = 1}, {.start = kBias, .path = "/code"});
    const std::vector callers = frames_at(call);
    REQUIRE(callers.size() == 3);
    const std::uint64_t start = number_of("0x" + symbol.at(0));
    for (std::uint64_t at = start; at < start + number_of("0x" + symbol.at(1)); at += 4) {
      stream.sample({.time = at},
                    {.ip = kBias + at, .callchain = {synth::kUserContext, kBias + at, kBias + call + 4}});
      std::vector<Frame>& stack = stacks.emplace_back(frames_at(at));
      stack.insert(stack.end(), callers.begin(), callers.end());
    }
    input = stream.round().pipe();
  }

  [[nodiscard]] std::string shell(const std::string& script) const {
    return shell_output(script, {}, {.folder = dir.path()});
  }
  [[nodiscard]] std::vector<Frame> frames_at(std::uint64_t address) const {
    const Strings lines = lines_of(shell("aarch64-linux-gnu-addr2line -fi -e code " + hex(address)));
    std::vector<Frame> frames;
    for (std::size_t at = 0; at < lines.size(); at += 2)
      frames.push_back({lines[at], words_of(lines[at + 1])[0]});
    return frames;
  }
  [[nodiscard]] std::string output(Command arguments) const {
    arguments.insert(arguments.end(), {"--inline", "--symfs", dir.path()});
    return output_of(tracepipe(arguments), input);
  }

  TempDir dir;
  synth::Buffer input;
  std::vector<std::vector<Frame>> stacks;  // Innermost first.
};

TEST_CASE("--inline gives the frames that addr2line -i gives", "[inline]") {
  SKIP_WITHOUT_TOOL("aarch64-linux-gnu-gcc");
  const Inlined code;
  Strings script;
  std::map<std::string, std::uint64_t> folded;
  std::map<std::string, std::uint64_t> leaves;
  for (const auto& stack : code.stacks) {
    std::string text;
    for (const auto& [function, line] : stack) {
      script.insert(script.end(), {function, line});
      text.insert(0, ";" + function);
    }
    ++folded["app" + text];
    ++leaves[stack.front().function];
  }
  const auto counts_in = [](const Strings& names, const std::vector<std::uint64_t>& counts) {
    std::map<std::string, std::uint64_t> all;
    for (std::size_t at = 0; at < names.size(); ++at) all.emplace(names[at], counts.at(at));
    return all;
  };

  Strings printed = words_of(code.output({"script", "-F", "sym,srcline,callchain"}));
  std::erase_if(printed, [](const std::string& word) { return word.starts_with("40"); });
  CHECK(printed == script);
  CHECK(contains(code.output({"script"}), " (inlined)\n"));

  // The footer has the least and the greatest name as plain text.
  CHECK(contains(code.output({"-o", "parquet:-", "-F", "sym"}), leaves.begin()->first));

  std::string stacks = code.output({"-o", "folded:-"});
  std::ranges::replace(stacks, ' ', ',');
  const Csv table("stack,count\n" + stacks);
  CHECK(counts_in(table.column("stack"), table.numbers("count")) == folded);

  for (const char* children : {"--no-children", "--children"}) {
    const Csv report(code.output({"report", "--sort", "sym", "--format", "csv", children}));
    CHECK(counts_in(report.column("sym"), report.numbers("samples")) == leaves);
  }

  SKIP_WITHOUT_TOOL("go");
  std::ignore = code.output({"-o", code.dir / "out.pb.gz"});
  const std::string traces = code.shell("go tool pprof -symbolize=none -traces out.pb.gz");
  Strings words = words_of(traces);
  std::erase_if(
      words, [](const std::string& word) { return word != "leaf" && word != "middle" && word != "outer"; });
  CHECK(words.size() == script.size() / 2);
}

}  // namespace
