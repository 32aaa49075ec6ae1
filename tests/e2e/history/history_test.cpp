// History and diff, through the commands.
#include <csignal>
#include <filesystem>
#include <numeric>

#include "tests/catch.hpp"
#include "tests/e2e/history/modelled_host.hpp"

namespace e2e {
namespace {

namespace fs = std::filesystem;

const Launch kInUtc{.environment = {"TZ=UTC"}};

struct Place {
  TempDir dir;
  std::string ring = dir / "ring";
  std::string history = dir / "ring/history";

  [[nodiscard]] Command storing(const Command& more = {}, const std::string& cap = "64M") const {
    return Command{"--symfs", dir / "symfs", "-o", "ring:" + ring, "--history", cap} + more;
  }
  void store(synth::View input, const Command& more = {}, const std::string& cap = "64M") const {
    const Result result = run_tracepipe(storing(more, cap), input);
    INFO(result.err);
    REQUIRE(result.status == 0);
  }
  [[nodiscard]] std::string demo(const Command& options) const {
    REQUIRE(run(tracepipe_demo(options + Command{"--symfs", dir / "symfs", "-o", dir / "input"})).status ==
            0);
    return dir / "input";
  }
  [[nodiscard]] std::uint64_t on_disk() const {
    std::uint64_t bytes = 4096;
    for (const auto& file : fs::directory_iterator(history)) bytes += (file.file_size() + 4095) / 4096 * 4096;
    return bytes;
  }
};

Result ask(const Command& arguments) { return run_tracepipe(arguments, {}, kInUtc); }

Counts counts_in(const Result& report) {
  const Csv table(report.out);
  Counts counts;
  for (const Strings& row : table.rows) counts[row.at(0)] += number_of(row.at(2));
  std::erase_if(counts, [](const auto& entry) { return entry.second == 0; });
  return counts;
}

Counts by_function(const std::string& path, const Command& more = {}) {
  return counts_in(ask(Command{"report", path, "--sort", "symbol", "--format", "csv"} + more));
}

TEST_CASE("a ring that has wrapped and its history count every sample once", "[history]") {
  const Place place;
  ModelledHost host(place.dir);
  for (unsigned minute = 0; minute < 12; ++minute) host.run(minute, 700, {}, 50);
  place.store(host.take(), {"--max-size", "2M"});
  REQUIRE_FALSE(exists(place.ring + "/tracepipe-0000000001.tpz"));

  CHECK(by_function(place.ring) == host.truth());
  CHECK(by_function(place.history) == host.truth());
  CHECK(by_function(place.ring, {"--time", "2026-03-02T00:01Z+10m"}) == host.truth(1, 11));
  CHECK(by_function(place.history, {"--time", "last:90s"}) == host.truth(10));
  CHECK(contains(ask({"report", place.ring, "--sort", "comm"}).out, "; samples after that"));

  const Result widened = ask({"report", place.ring, "--time", "2026-03-02T00:01:30Z+1m", "--sort", "comm"});
  CHECK(contains(widened.out, "Samples: 1,400"));
  CHECK(contains(widened.out, "widened to whole steps"));
  CHECK(total_of(by_function(place.ring, {"--time", "2026-03-02T00:11:30Z+30s"})) == 350);

  const Result by_pid = ask({"report", place.ring, "--sort", "pid"});
  CHECK(by_pid.status == 0);
  CHECK(contains(by_pid.err, "--sort pid needs samples, which exist from 2026-03-02T00:0"));
  const Result rows = ask({"script", place.history});
  CHECK(rows.status == 2);
  CHECK(contains(rows.err, "has samples from 2026-03-02T00:0"));
  CHECK(contains(ask({"top", place.history}).out, "8,400 samples"));
}

TEST_CASE("history gives the tables that the samples give, for each kind of trace", "[history]") {
  const std::string kind = GENERATE("etm", "spe", "brbe");
  const Place place;
  const std::string input =
      place.demo({"--kind", kind, "--size", "0.2", "--rate", "0.001", "--fragment", "4096"});
  place.store({}, {"-i", input, "--itrace=g"});
  for (const Command& question :
       {Command{"report", "--sort", "comm,dso,symbol", "--format", "csv"}, Command{"-o", "folded:-"}}) {
    const Result from_samples =
        ask(question + Command{"-i", input, "--symfs", place.dir / "symfs", "--itrace=g"});
    CHECK(lines_of(from_samples.out).size() > 10);
    CHECK(first_difference(lines_of(ask(question + Command{"-i", place.history}).out),
                           lines_of(from_samples.out))
              .empty());
  }
}

TEST_CASE("workers' counts fall into the right steps, even in the middle of a run", "[history]") {
  const std::string kind = GENERATE("etm", "spe");
  const Place place;
  const std::string input =
      place.demo({"--kind", kind, "--size", "3", "--rate", "0.01", "--fragment", "4096"});
  place.store({}, {"-i", input, "-j3", "--memory", "16M", "--history-step", "2s"});
  const Command question{"report", "--time", "1050+200s", "--sort", "comm,symbol", "--format", "csv"};
  const Result from_samples = ask(question + Command{place.ring});
  CHECK_FALSE(contains(from_samples.err, "history gave"));
  CHECK(lines_of(from_samples.out).size() > 100);
  CHECK(ask(question + Command{place.history}).out == from_samples.out);
}

TEST_CASE("SPE's misses, sources and percentiles survive merging", "[history]") {
  const Place place;
  const std::string input =
      place.demo({"--kind", "spe", "--seconds", "5400", "--rate", "0.001", "--fragment", "1024"});
  place.store({}, {"-i", input}, "160K");
  CHECK_FALSE(list_folder(place.history).front().ends_with("-0.tph"));
  const Command question{"report", "--sort", "comm,symbol", "--format", "csv"};
  CHECK(ask(question + Command{place.history}).out == ask(question + Command{place.ring}).out);
}

TEST_CASE("the windows of a triggered ring do not stand in for the summaries", "[history]") {
  const Place place;
  const std::string input = place.demo({"--kind", "etm", "--size", "0.3"});
  place.store({}, {"-i", input, "--trigger", "string_match", "--before", "1us", "--after", "1us"});
  CHECK(by_function(place.ring) == by_function(input, {"--symfs", place.dir / "symfs"}));
  CHECK(contains(ask({"report", place.ring, "-g"}).out, "only if stored with --itrace=g"));
}

TEST_CASE("a quiet minute, a missing minute and a loss differ", "[history]") {
  const Place place;
  ModelledHost first(place.dir);
  first.run(0, 60);
  first.lose_records(4);
  first.run(4, 60);
  place.store(first.take());
  ModelledHost rebooted(place.dir, 20, 10);
  rebooted.run(10, 30);
  place.store(rebooted.take());

  const auto report = [&](const std::string& time) {
    return ask({"report", place.history, "--time", "2026-03-02T" + time}).out;
  };
  CHECK(contains(report("00:02Z+1m"), "summaries from 2026-03-02T00:02:00Z to 2026-03-02T00:03:00Z"));
  CHECK_FALSE(contains(report("00:02Z+1m"), "no capture"));
  CHECK(contains(report("00:07Z+1m"), "no capture from 2026-03-02T00:04:59Z to 2026-03-02T00:10:00Z"));
  CHECK(contains(report("00:04Z+1m"), "1 gap (1 lost_records); 7 perf records"));
  CHECK(total_of(by_function(place.history)) == 150);
  CHECK(contains(ask({"info", place.ring}).out,
                 "2026-03-02T00:00:00Z to 2026-03-02T00:10:58Z, in 6 steps of 1"));

  // The ring's numbers go on from the history's, so new samples are not taken for old ones.
  for (const std::string& name : list_folder(place.ring)) {
    if (name.ends_with(".tpz")) fs::remove(place.ring + "/" + name);
  }
  ModelledHost again(place.dir);
  again.run(0, 10);
  place.store(again.take());
  CHECK(total_of(by_function(place.ring)) == 160);
}

TEST_CASE("old steps are merged before any is deleted, and the cap holds", "[history]") {
  const Place place;
  ModelledHost host(place.dir, 200);
  for (unsigned minute = 0; minute < 600; ++minute) host.run(minute, 40);
  place.store(host.take(), {}, "64K");
  CHECK(place.on_disk() <= 64 << 10);
  CHECK(by_function(place.history) == host.truth());
  CHECK(by_function(place.history, {"--time", "2026-03-02T09:59Z+1m"}) == host.truth(599));
  CHECK(by_function(place.history, {"--time", "2026-03-02T00:21Z+1m"}) != host.truth(21, 22));

  SECTION("a kill while merging leaves files that change nothing") {
    const std::string merged = list_folder(place.history).front();
    REQUIRE_FALSE(merged.ends_with("-0.tph"));
    for (const std::string& left :
         {std::string("steps-0000000001-0000000001-0.tph"), std::string("merging.tmp")})
      fs::copy_file(place.history + "/" + merged, place.history + "/" + left);
    CHECK(by_function(place.history) == host.truth());
  }
  SECTION("damage costs one segment") {
    const std::string path = place.history + "/" + list_folder(place.history).front();
    std::string bytes = read_file(path);
    bytes[bytes.size() / 2] ^= 1;
    write_file(path, bytes);
    const Result report = ask({"report", place.history});
    CHECK(report.status == 3);
    CHECK(contains(report.err, path + " is damaged"));
    CHECK(by_function(place.history, {"--time", "2026-03-02T09:50Z+10m"}) == host.truth(590));
  }
  SECTION("in the end the oldest go") {
    ModelledHost later(place.dir, 200, 600);
    for (unsigned hour = 10; hour < 900; ++hour) later.run(hour * 60, 20);
    place.store(later.take(), {}, "64K");
    CHECK(place.on_disk() <= 64 << 10);
    CHECK(by_function(place.history, {"--time", "2026-03-02T00:00Z+1h"}).empty());
    CHECK(by_function(place.history, {"--time", "last:30m"}) == later.truth(899 * 60));
  }
}

TEST_CASE("the rarest rows of a step that has too many are added up", "[history]") {
  const Place place;
  ModelledHost host(place.dir, 4000);
  host.run(0, 6000);
  host.run(0, 500, 7);
  place.store(host.take(), {}, "64K");
  const Counts counts = by_function(place.history);
  CHECK(total_of(counts) == 6500);
  CHECK(counts.at("f7") == host.truth().at("f7"));
  CHECK(counts.at("[other]") > 0);
  CHECK(by_function(place.history, {"--dso", "app4000"}) == counts);

  // A filter cannot see into them, and the header says how many samples that concerns.
  const Result named = ask({"report", place.history, "--symbols", "f*"});
  std::string text = named.out;
  std::erase(text, ',');
  const std::uint64_t hidden =
      total_of(host.truth()) - total_of(by_function(place.history, {"--symbols", "f*"}));
  CHECK(contains(text, "Left out: " + std::to_string(hidden) + " samples"));
  CHECK_FALSE(contains(ask({"report", place.history, "--symbols", "f*", "--comm", "other"}).out, "Left out"));
}

TEST_CASE("history can be read while it is written, and a kill costs the open step", "[history]") {
  const Place place;
  ModelledHost host(place.dir);
  for (unsigned minute = 0; minute < 4; ++minute) host.run(minute, 100);
  Child writer(tracepipe(place.storing()));
  REQUIRE(writer.feed(host.take()));
  REQUIRE(eventually([&] {
    return exists(place.history) && ask({"report", place.history}).status == 0 &&
           by_function(place.history) == host.truth(0, 3);
  }));
  writer.signal(SIGKILL);
  writer.wait();
  CHECK(by_function(place.history) == host.truth(0, 3));
}

TEST_CASE("a reader sees whole minutes while old steps are merged, and after a kill", "[history]") {
  constexpr unsigned kPerMinute = 40;
  const Place place;
  ModelledHost host(place.dir, 200);
  Child writer(tracepipe(place.storing({}, "64K")));
  std::uint64_t minutes = 0;
  const auto check = [&] {
    const Counts counts = by_function(place.history);
    CHECK(total_of(counts) / kPerMinute >= minutes);
    minutes = total_of(counts) / kPerMinute;
    CHECK(counts == host.truth(0, minutes));
  };
  for (unsigned minute = 0; minute < 600; ++minute) {
    host.run(minute, kPerMinute);
    if (minute % 100 != 99) continue;
    REQUIRE(writer.feed(host.take()));
    REQUIRE(eventually([&] { return exists(place.history) && !list_folder(place.history).empty(); }));
    check();
  }
  writer.signal(SIGKILL);
  writer.wait();
  check();

  ModelledHost restarted(place.dir, 200, 700);
  restarted.run(700, kPerMinute);
  place.store(restarted.take(), {}, "64K");
  CHECK(total_of(by_function(place.history)) == (minutes + 1) * kPerMinute);
  CHECK(place.on_disk() <= 64 << 10);
}

TEST_CASE("a history of version 1 still reads", "[history]") {
  const std::string folder = in_source("tests/e2e/history/version1/");
  const Csv expected(read_file(folder + "samples.csv"));
  const Csv table(ask({"report", folder + "history", "--sort", "comm,dso", "--format", "csv"}).out);
  REQUIRE(expected.rows.size() == 3);
  for (const std::string& name : expected.header) CHECK(table.column(name) == expected.column(name));
  CHECK(contains(ask({"info", folder + "history"}).out, "steps of 10 min"));
  CHECK(ask({"-i", folder + "history", "-o", "folded:-"}).out == read_file(folder + "samples.folded"));
}

TEST_CASE("diff ranks by the change per second, against the hour before", "[diff]") {
  const Place place;
  ModelledHost host(place.dir);
  for (unsigned minute = 0; minute < 70; ++minute) {
    host.run(minute, 60);
    if (minute == 65 || minute == 66) host.run(minute, 120, 3);
  }
  place.store(host.take());
  for (const std::string& path : {place.ring, place.history}) {
    const Csv table(ask({"diff", path, "--time", "2026-03-02T01:05Z+2m", "--format", "csv"}).out);
    const std::uint64_t now = host.truth(65, 67).at("f3");
    const std::uint64_t before = host.truth(5, 65).at("f3");
    CHECK(table.column("symbol").at(0) == "f3");
    CHECK(table.numbers("samples").at(0) == now);
    CHECK(table.numbers("baseline_samples").at(0) == before);
    CHECK(std::abs(std::stod(table.column("change").at(0)) -
                   ((static_cast<double>(now) / 120) - (static_cast<double>(before) / 3600))) < 1e-5);
    CHECK(table.numbers("within_noise").at(0) == 0);
    CHECK(table.numbers("within_noise").back() == 1);
  }
  CHECK(ask({"diff", place.ring, "--time", "2026-03-02T00:00Z+2m"}).status == 2);
  CHECK(contains(ask({"diff", place.ring, "--time", "last:2m", "--baseline", "soon"}).err, "--baseline"));
}

TEST_CASE("diff warns once of a filter, and only if it matches on neither side", "[diff]") {
  const Place place;
  ModelledHost host(place.dir);
  host.run(0, 60, 1);
  host.run(1, 60, 2);
  place.store(host.take());
  for (const std::string& path : {place.ring, place.history}) {
    const auto warnings_for = [&](const std::string& function) {
      const Result result = ask({"diff", path, "--time", "2026-03-02T00:01Z+1m", "--symbols", function});
      CHECK(result.status == 0);
      return lines_of(result.err).size();
    };
    CHECK(warnings_for("f1") == 0);
    CHECK(warnings_for("f2") == 0);
    CHECK(warnings_for("f3") == 1);
  }
}

TEST_CASE("diff matches two builds by name, and names stay text in its flame graph", "[diff]") {
  const TempDir dir;
  const std::string hostile = "<script>&]]>\x01";
  ModelledHost old(dir, 4, 0, hostile);
  old.run(0, 400);
  ModelledHost rebuilt(dir, 5, 0, hostile);
  rebuilt.run(0, 400, 1);
  const Command diff{"diff", dir.write("old", old.take()), dir.write("new", rebuilt.take()), "--symfs",
                     dir / "symfs"};
  const Csv table(ask(diff + Command{"--format", "csv"}).out);
  CHECK(table.rows.size() == 4);
  CHECK(table.column("symbol").at(0) == "f1");
  CHECK(table.numbers("baseline_samples").at(0) == old.truth().at("f1"));

  const std::string change = ask(diff + Command{"-o", "svg:-"}).out;
  const auto line_of = [](const std::string& svg, const std::string& name) {
    const Strings lines = lines_of(svg);
    const auto found = std::ranges::find_if(
        lines, [&](const std::string& line) { return contains(line, ">" + name + "</text>"); });
    return found == lines.end() ? "" : *found;
  };
  CHECK(contains(line_of(change, "f1"), "fill=\"rgb(255,"));
  CHECK(contains(line_of(change, "f2"), ",255)\""));
  const std::string plain = ask({"-i", dir / "new", "--symfs", dir / "symfs", "-o", "svg:-"}).out;
  CHECK(contains(line_of(plain, "&lt;script&gt;&amp;]]&gt;\\x01"), "width=\"100.000000%\""));
  CHECK_FALSE(contains(change + plain, hostile));
}

TEST_CASE("rows by time are the wall clock's minutes, across a reboot too", "[history]") {
  const Place place;
  // Both boots are at the same time on perf's clock, which is not on a whole minute.
  for (const std::uint64_t first : {0U, 10U}) {
    ModelledHost host(place.dir, 20, first);
    for (const std::uint64_t minute : {first, first + 1}) host.run(minute, 30 + minute);
    place.store(host.take());
  }
  for (const std::string& input : {place.ring, place.history}) {
    const Csv table(ask({"report", input, "--sort", "time", "--time-quantum", "1m", "--format", "csv"}).out);
    Strings minutes = table.column("tod");
    for (std::string& minute : minutes) minute = minute.substr(11, 8);
    CHECK(minutes == Strings{"00:00:00", "00:01:00", "00:10:00", "00:11:00"});
    CHECK(table.numbers("samples") == std::vector<std::uint64_t>{30, 31, 40, 41});
  }
}

TEST_CASE("diff takes a quiet range for one in which nothing ran, while the ring still has it", "[history]") {
  const Place place;
  ModelledHost host(place.dir);
  for (const unsigned minute : {0U, 1U, 4U}) host.run(minute, 120);
  place.store(host.take());
  for (const auto& [range, change] :
       {std::pair("2026-03-02T00:02Z+2m", -2.0), std::pair("2026-03-02T00:01Z+2m", -1.0)}) {
    const Csv table(ask({"diff", place.ring, "--time", range, "--baseline", "2026-03-02T00:00Z+1m", "--sort",
                         "comm", "--format", "csv"})
                        .out);
    CHECK(std::stod(table.column("change").at(0)) == Approx(change).margin(0.01));
  }
}

TEST_CASE("a question that no summary matches is told what there is", "[history]") {
  const Place place;
  ModelledHost host(place.dir);
  host.run(0, 100);
  place.store(host.take());
  CHECK(contains(ask({"report", place.history, "--comm", "apps"}).err, "did you mean app?"));
  CHECK(contains(ask({"report", place.history, "--symbols", "f19x"}).err, "did you mean f19"));
  CHECK(contains(ask({"report", place.history, "--time", "2026-03-01T00:00Z+1m"}).err,
                 "covers 2026-03-02T00:00"));
  // A range that is over is not followed.
  CHECK(contains(ask({"top", place.ring, "--time", "2026-03-02T00:00Z+1m"}).out, "100 samples"));
}

}  // namespace
}  // namespace e2e
