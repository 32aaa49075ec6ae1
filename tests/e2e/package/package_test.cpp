// What is installed: the manual page, completion, the service and the .deb.
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <set>

#include "tests/support/checked_run.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"

namespace {

using namespace support;
using Names = std::set<std::string>;

const std::string kPackaging = support::in_source("packaging");

std::string shell(const std::string& script, const std::string& input = "", const Launch& launch = {}) {
  return shell_output(script, synth::view_of(input), launch);
}

Names names_in(const std::string& text) {
  const Strings words = words_of(text);
  return {words.begin(), words.end()};
}

Names commands_in_help() {
  return names_in(
      shell(R"(sed -n '/^Commands/,/^$/s/^  \([a-z0-9]*\) .*/\1/p')", run_tracepipe({"--help"}).out));
}

// The long options, from the lines of every command's --help that declare them.
Names options_in_help() {
  std::string help = run_tracepipe({"--help"}).out;
  for (const std::string& command : commands_in_help()) help += run_tracepipe({command, "--help"}).out;
  Names options = names_in(shell("grep -oE '^  (-[a-zA-Z-]+,? ?)+' | grep -oE -- '--[a-z-]+'", help));
  REQUIRE(options.contains("--symfs"));
  return options;
}

// What bash offers for the last of these words.
Names completions(const Strings& words, const Launch& launch = {}) {
  const std::string script = "source " + shell_words({std::string(kPackaging) + "/completion.bash"}) +
                             "; COMP_WORDS=(tracepipe " + shell_words(words) +
                             "); COMP_CWORD=" + std::to_string(words.size()) +
                             R"(; _tracepipe; printf '%s\n' "${COMPREPLY[@]}")";
  return names_in(shell(script, "", launch));
}

// The command that runs an installed copy: through the emulator, in a cross build.
Command installed(const std::string& path, const Command& arguments) {
  Command command = support::tracepipe();
  command.back() = path;
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

TEST_CASE("the manual page describes exactly the options that there are", "[package]") {
  const std::string page = read_file(support::in_build("tracepipe.1"));
  CHECK(names_in(shell(R"(sed -n '/^\.TP/{n;s/\\-/-/g;p}' | grep -oE -- '--[a-z-]+')", page)) ==
        options_in_help());
  SKIP_WITHOUT_TOOL("groff");
  CHECK(shell("groff -man -ww -z 2>&1", page).empty());
}

TEST_CASE("each command has examples, each heading once, and a place in the manual page", "[package]") {
  const Names commands = commands_in_help();
  REQUIRE(commands.contains("record"));
  CHECK(names_in(shell(R"(sed -n '/^.SH COMMANDS/,/^.SH/{/^.TP/{n;p}}' | awk '{ print $2 }')",
                       read_file(support::in_build("tracepipe.1")))) == commands);
  for (const std::string& command : commands) {
    CAPTURE(command);
    const std::string help = run_tracepipe({command, "--help"}).out;
    CHECK(contains(shell("sed -n '/^Examples:/,$p'", help), "tracepipe " + command));
    CHECK(shell("sed -n '/^[A-Z].*:$/p' | sort | uniq -d", help).empty());
    CHECK(completions({command}).contains(command));
  }
}

TEST_CASE("bash completes every option, and commands, values and files", "[package]") {
  CHECK(completions({"script", "--"}) == options_in_help());
  CHECK(completions({"re"}) == Names{"record", "report"});
  CHECK(completions({"--on-overload", "d"}) == Names{"defer", "drop"});
  CHECK(completions({"--decoder", "=", "n"}) == Names{"native"});
  CHECK(completions({"-F", "comm,xl"}) == Names{"comm,xlat_lat"});

  const TempDir dir;
  dir.write("profile.csv", "");
  const Launch there{.folder = dir.path()};
  CHECK(completions({"-o", "pro"}, there) == Names{"profgen:", "profile.csv"});
  CHECK(completions({"report", "-g", "pro"}, there) == Names{"profile.csv"});
  CHECK(completions({"report", "-g", "--sor"}) == Names{"--sort"});
  CHECK(completions({"-o", "csv", ":", "pro"}, there) == Names{"profile.csv"});
}

TEST_CASE("the fields and sort keys that bash offers are accepted", "[package]") {
  const TempDir dir;
  const std::string input =
      run(tracepipe_demo({"--kind", "spe", "--size", "0.01", "--symfs", dir.path()})).out;
  for (Command arguments : {Command{"-o", "csv:-", "-F"}, Command{"report", "--sort"}}) {
    const Names offered = completions({arguments.back(), ""});
    REQUIRE(offered.size() > 10);
    arguments.emplace_back();
    for (const std::string& name : offered) {
      arguments.back() = name;
      CAPTURE(name);
      CHECK(run_tracepipe(arguments, synth::view_of(input)).status == 0);
    }
  }
}

TEST_CASE("both completions offer every field and sort key", "[package]") {
  const Names in_zsh =
      names_in(shell("tr -c 'a-z0-9_' ' '", read_file(std::string(kPackaging) + "/completion.zsh")));
  const auto [usage, listed] =
      GENERATE(table<Command, std::string>({{{"script", "-F"}, "s/.*the fields are//"},
                                            {{"report", "--sort"}, "s/.*rows by//; s/; order them by//"}}));
  Command wrong = usage;
  wrong.emplace_back("nonsense");
  const Names known = names_in(shell("sed '" + listed + "'", run_tracepipe(wrong).err));
  CHECK(completions({usage.back(), ""}) == known);
  CHECK(std::ranges::includes(in_zsh, known));
}

TEST_CASE("zsh's completion parses, and has every option", "[package]") {
  const std::string script = read_file(std::string(kPackaging) + "/completion.zsh");
  CHECK(names_in(shell("grep -oE -- '--[a-z][a-z-]+'", script)) == options_in_help());
  SKIP_WITHOUT_TOOL("zsh");
  CHECK(shell("zsh -n 2>&1", script).empty());
}

TEST_CASE("the main job runs from the unpacked .deb", "[package]") {
  SKIP_WITHOUT_TOOL("dpkg-shlibdeps");
  SKIP_UNLESS(support::tracepipe().size() == 1 ||
                  !contains(run({"file", support::tracepipe().back()}).out, "dynamically"),
              "a cross-built .deb must be static");
  const TempDir dir;
  const Launch there{.folder = dir.path()};
  const std::string settings = support::in_build("CPackConfig.cmake");
  shell(shell_words({"cpack", "--config", settings, "-B", dir.path()}) +
            " && dpkg-deb --extract tracepipe_*.deb root",
        "", there);
  for (const char* file :
       {"bin/tracepipe-capture", "lib/systemd/system/tracepipe.service", "share/man/man1/tracepipe.1.gz",
        "share/bash-completion/completions/tracepipe", "share/doc/tracepipe/copyright"}) {
    CAPTURE(file);
    CHECK(exists(dir / "root/usr/" + file));
  }
  const std::string program = dir / "root/usr/bin/tracepipe";
  shell(shell_words(tracepipe_demo({"--symfs", "symfs", "--size", "0.1"})) + " | " +
            shell_words(installed(program, {"--symfs", "symfs"})),
        "", there);
  CHECK(contains(shell(shell_words(installed(program, {"script", "-i", "tracepipe.tpz"})), "", there),
                 "kvserver"));
}

TEST_CASE("the service's command captures with a real perf, and stops cleanly", "[package]") {
  SKIP_WITHOUT_TOOL("perf");
  SKIP_IF_EMULATED("the script cannot start an emulated program");
  SKIP_UNLESS(run_shell("perf record -e cpu-clock:u --buildid-mmap -o - -- true").status == 0,
              "perf may not record here");
  const TempDir dir;
  shell(shell_words({"cmake", "--install", support::in_build(""), "--prefix", dir.path()}));
  Child busy({"bash", "-c", "while :; do :; done"});
  const std::string ring = dir / "ring";
  Child capture(
      {dir / "bin/tracepipe-capture", ring},
      {.environment = {"TRACEPIPE_EVENT=cpu-clock:u", "TRACEPIPE_TARGET=-p " + std::to_string(busy.pid()),
                       "TRACEPIPE_PERF_OPTIONS=-F 100", "TRACEPIPE_OPTIONS=--flush 100ms --window 100ms"}});
  const auto has_samples = [&] { return contains(run_tracepipe({"script", "-i", ring}).out, "bash"); };
  REQUIRE(eventually([&] { return !capture.running() || has_samples(); }));
  REQUIRE(kill(-capture.pid(), SIGTERM) == 0);
  const Result result = capture.wait();
  INFO(result.err);
  CHECK(result.status == 0);
  CHECK(has_samples());
  CHECK(run_tracepipe({"info", "-i", ring}).status == 0);
}

TEST_CASE("a .tpz written on either architecture reads on the other", "[package]") {
  const char* other_build = std::getenv("TRACEPIPE_OTHER_BUILD");
  SKIP_UNLESS(other_build != nullptr, "only scripts/cross.sh test has two builds to compare");
  const std::string kind = GENERATE("etm", "spe", "brbe");
  const TempDir dir;
  const Launch there{.folder = dir.path()};
  shell(shell_words(tracepipe_demo({"--kind", kind, "--symfs", "symfs", "--size", "0.1", "-o", "in.perf"})),
        "", there);
  const auto rows = [&](const std::string& program, const std::string& input) {
    return shell(program + " -o csv:- --window inf -i " + input, "", there);
  };
  const std::string ours = shell_words(support::tracepipe());
  const std::string theirs = shell_words({other_build});
  const std::string expected = rows(theirs, "in.perf --symfs symfs -o theirs.tpz");
  REQUIRE(lines_of(expected).size() > 100);
  // Compared apart from Catch, which would print megabytes on a failure.
  CHECK((rows(ours, "in.perf --symfs symfs -o ours.tpz") == expected));
  CHECK((rows(ours, "theirs.tpz") == expected));
  CHECK((rows(theirs, "ours.tpz") == expected));
}

}  // namespace
