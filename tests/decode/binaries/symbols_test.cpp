// The binaries here come from real toolchains, and the expected answers from binutils.
#include <unistd.h>

#include <future>

#include "decode/binaries/binary_store.hpp"
#include "decode/binaries/demangle.hpp"
#include "tests/support/checked_run.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"

namespace tracepipe {
namespace {

using support::TempDir;

constexpr std::string_view kSource = R"(extern int puts(const char*);
extern int atoi(const char*);
static int helper(const char* text) {
  return atoi(text) + 1;
}
int exported(const char* text) {
  puts(text);
  return helper(text);
}
)";

std::string shell(const TempDir& dir, const std::string& script) {
  return support::shell_output(script, {}, {.folder = dir.path()});
}

BinaryPtr open_binary(const TempDir& dir, const std::string& path) {
  BinaryStore store({.symfs = {dir.path()}, .inlined = true});
  BinaryPtr binary = store.map({.start = 0x40'0000, .length = 0x10'0000, .path = path})->binary;
  REQUIRE(binary->has_code());
  return binary;
}

std::string name_at(const Binary& binary, FileOffset offset) {
  const Symbol* symbol = binary.symbol_at(offset);
  return symbol == nullptr ? "" : symbol->name;
}

// objdump -F heads each function with "ADDRESS <NAME> (File Offset: 0xOFFSET):".
FileOffset offset_of(const std::string& listing, const std::string& name) {
  const std::string head = " <" + name + "> (File Offset: ";
  for (const std::string& line : support::lines_of(listing)) {
    const std::size_t at = line.find(head);
    if (at != std::string::npos && line.ends_with("):"))
      return std::stoull(line.substr(at + head.size()), nullptr, 16);
  }
  FAIL("objdump lists no " << name);
  return 0;
}

TEST_CASE("functions and PLT entries are where objdump says", "[binaries][symbols]") {
  const auto [tools, flags] = GENERATE(table<std::string, std::string>({
      {"aarch64-linux-gnu-", "-shared -fPIC"},
      {"aarch64-linux-gnu-", "-shared -fPIC -mbranch-protection=standard -nostdlib -Wl,-z,pac-plt"},
      {"aarch64-linux-gnu-", "-no-pie -nostartfiles -e exported -mbranch-protection=bti"},
      {"aarch64-linux-gnu-",
       "-shared -fPIC -Wl,-z,max-page-size=65536,-z,separate-code,-Ttext-segment=0x70000"},
      {"", "-shared -fPIC"},
      {"", "-shared -fPIC -fuse-ld=gold"},
  }));
  SKIP_WITHOUT_TOOL(tools + "gcc");
  if (flags.ends_with("gold")) SKIP_WITHOUT_TOOL("ld.gold");
  CAPTURE(tools, flags);
  const TempDir dir;
  dir.write("code.c", kSource);
  const std::string listing =
      shell(dir, tools + "gcc code.c -o code " + flags + " && " + tools + "objdump -dF code");
  const BinaryPtr binary = open_binary(dir, "/code");
  for (const std::string name : {"helper", "exported", "puts@plt", "atoi@plt"}) {
    CHECK(name_at(*binary, offset_of(listing, name)) == name);
    CHECK(name_at(*binary, offset_of(listing, name) + 12) == name);
  }

  shell(dir, tools + "strip code -o stripped");
  const BinaryPtr stripped = open_binary(dir, "/stripped");
  CHECK(name_at(*stripped, offset_of(listing, "helper")).empty());
  if (flags.starts_with("-shared")) CHECK(name_at(*stripped, offset_of(listing, "exported")) == "exported");
}

TEST_CASE("labels, aliases and mapping symbols in assembly", "[binaries][symbols]") {
  SKIP_WITHOUT_TOOL("aarch64-linux-gnu-as");
  const TempDir dir;
  dir.write("code.s", R"(
    .global bare, __sized, sized
    .weak weak_name
    .type sized, %function; .type __sized, %function; .type weak_name, %function
    bare: nop; .word 7; nop
    weak_name: __sized: sized: nop
    inner_label: nop
    .size sized, 8; .size __sized, 8; .size weak_name, 8
    nop
    last: nop; nop
  )");
  const FileOffset bare =
      offset_of(shell(dir,
                      "aarch64-linux-gnu-as code.s -o code.o && aarch64-linux-gnu-ld -e bare code.o -o code"
                      " && aarch64-linux-gnu-objdump -dF code"),
                "bare");
  const BinaryPtr binary = open_binary(dir, "/code");
  support::Strings names;
  for (FileOffset at = bare; at < bare + 36; at += 4) names.push_back(name_at(*binary, at));
  CHECK(names == support::Strings{"bare", "bare", "bare", "sized", "sized", "", "last", "last", ""});
  CHECK(binary->symbol_at(bare)->size == 12);
}

TEST_CASE("a 32-bit Thumb function starts at an even offset", "[binaries][symbols]") {
  SKIP_WITHOUT_TOOL("arm-linux-gnueabihf-as");
  const TempDir dir;
  dir.write("code.s", R"(
    .syntax unified; .arch armv7-a; .global wide, narrow
    .arm; .type wide, %function
    wide: bl puts; bl atoi; .size wide, 8
    .thumb; .type narrow, %function
    narrow: nop; bx lr; .size narrow, 4
  )");
  const std::string listing =
      shell(dir,
            "arm-linux-gnueabihf-as code.s -o code.o && arm-linux-gnueabihf-ld -shared code.o -o code"
            " && arm-linux-gnueabihf-objdump -dF code");
  const BinaryPtr binary = open_binary(dir, "/code");
  for (const std::string name : {"wide", "narrow", "puts@plt", "atoi@plt"}) {
    REQUIRE(name_at(*binary, offset_of(listing, name)) == name);
    CHECK(binary->symbol_at(offset_of(listing, name))->start == offset_of(listing, name));
  }
}

TEST_CASE("lines and local symbols come from the binary or from its own debug file", "[binaries][symbols]") {
  SKIP_WITHOUT_TOOL("aarch64-linux-gnu-gcc");
  const std::string objcopy = "aarch64-linux-gnu-objcopy ";
  const std::string split =
      objcopy + "--only-keep-debug --compress-debug-sections whole split && " + objcopy + "-S whole code && ";
  const std::string link = objcopy + "--add-gnu-debuglink=split code";
  const auto [build_id, install, found] = GENERATE_COPY(table<std::string, std::string, bool>({
      {"none", objcopy + "-R .debug_aranges whole code", true},
      {"0xaabbccdd", split + "install -D split usr/lib/debug/.build-id/aa/bbccdd.debug", true},
      {"none", split + link + " && mkdir .debug && mv split .debug", true},
      {"none", split + link + " && echo changed >> split", false},
      {"0xaabbccdd", split + link + " && aarch64-linux-gnu-gcc -g -shared -fPIC code.c -o split", false},
  }));
  CAPTURE(install);
  const TempDir dir;
  dir.write("code.c", kSource);
  const std::string listing =
      shell(dir, "aarch64-linux-gnu-gcc -g -shared -fPIC code.c -o whole -Wl,--build-id=" + build_id +
                     " && " + install + " && aarch64-linux-gnu-objdump -dF whole");
  const BinaryPtr binary = open_binary(dir, "/code");
  const FileOffset helper = offset_of(listing, "helper");
  CHECK(name_at(*binary, helper) == (found ? "helper" : ""));
  CHECK(binary->line_at(helper).has_value() == found);
  if (!found) return;

  // In this library, addresses are file offsets.
  std::string addresses;
  std::string lines;
  for (FileOffset at = helper; at < helper + 64; at += 4) {
    const SourceLine line = binary->line_at(at).value();
    addresses += " " + support::hex(at);
    lines += line.file + ":" + std::to_string(line.line) + "\n";
  }
  CHECK(lines ==
        shell(dir, "aarch64-linux-gnu-addr2line -e whole" + addresses + " | sed 's/ (discriminator.*//'"));
}

TEST_CASE("threads that ask at once get the inlined calls that addr2line gives", "[binaries][symbols]") {
  SKIP_WITHOUT_TOOL("aarch64-linux-gnu-gcc");
  const TempDir dir;
  dir.write("code.c", R"(extern int atoi(const char*);
static inline int leaf(const char* text) { return atoi(text) * 3; }
static inline int middle(const char** texts, int count) {
  int sum = 0;
  for (int at = 0; at < count; ++at) sum += leaf(texts[at]);
  return sum;
}
int outer(const char** texts, int count) {
  return middle(texts, count) +
         leaf(texts[count]);
}
)");
  const FileOffset outer = offset_of(
      shell(
          dir,
          "aarch64-linux-gnu-gcc -O2 -g -shared -fPIC code.c -o code && aarch64-linux-gnu-objdump -dF code"),
      "outer");
  const std::uint64_t size = open_binary(dir, "/code")->symbol_at(outer)->size;
  std::string addresses;
  for (FileOffset at = outer; at < outer + size; at += 4) addresses += " " + support::hex(at);
  const std::string expected =
      shell(dir, "aarch64-linux-gnu-addr2line -fi -e code" + addresses + " | sed 's/ (discriminator.*//'");
  REQUIRE(support::contains(expected, "\nmiddle\n"));

  const BinaryPtr binary = open_binary(dir, "/code");
  const auto describe_all = [&] {
    std::string text;
    for (FileOffset at = outer; at < outer + size; at += 4) {
      SourceLine line = binary->line_at(at).value_or(SourceLine{});
      std::vector calls = binary->inlined_at(at);
      calls.push_back({name_at(*binary, at), {}});
      for (const InlinedCall& call : calls) {
        text += call.function + "\n" + line.file + ":" + std::to_string(line.line) + "\n";
        line = call.call_site;
      }
    }
    return text;
  };
  std::array<std::future<std::string>, 4> answers;
  for (auto& answer : answers) answer = std::async(std::launch::async, describe_all);
  for (auto& answer : answers) CHECK(answer.get() == expected);
}

TEST_CASE("C++ names are as c++filt gives them without parameters", "[binaries][symbols]") {
  SKIP_WITHOUT_TOOL("c++filt");
  const support::Strings names{"main",
                               "_Znot_valid",
                               "_Znwm",
                               "_ZL5localv",
                               "_ZNK3Foo3barEi",
                               "_ZNO3FooclEv",
                               "_ZN3FooD2Ev.cold",
                               "_Z3fooi.isra.0",
                               "_Z3maxIiET_S0_S0_",
                               "_Z4nameB5cxx11v",
                               "_ZlsIiER3FooS1_T_",
                               "_ZNK3FoocvPFviEEv",
                               "_Z4pickIiEPFvT_Ev",
                               "_ZThn8_N3Foo3barEv",
                               "_ZN12_GLOBAL__N_14workEv",
                               "_ZZ4mainENKUliE_clEi",
                               "_ZSt4sortIPiEvT_S1_",
                               "_ZNSt6vectorIiSaIiEE9push_backERKi",
                               "_ZNKSt8functionIFviEEclEi"};
  support::Command filter{"c++filt", "--no-params", "--no-verbose"};
  support::Strings ours;
  for (const std::string& name : names) {
    filter.push_back(name);
    ours.push_back(demangle(name));
  }
  CHECK(ours == support::lines_of(support::run(filter).out));
  CHECK(demangle("_ZN3Foo3barEv@plt") == "Foo::bar@plt");
  CHECK(demangle("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42") == "core::fmt::write");
}

}  // namespace
}  // namespace tracepipe
