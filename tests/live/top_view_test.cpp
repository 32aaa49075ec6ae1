#include <random>

#include "live/model/live_counter.hpp"
#include "tests/catch.hpp"
#include "tests/live/updates.hpp"
#include "tests/support/text.hpp"

namespace live_test {
namespace {

using namespace std::chrono_literals;
using support::contains;
using support::Strings;

std::string screen(TopView& view, ScreenSize size = {}) {
  std::string text;
  for (const ScreenLine& line : view.render(size)) {
    for (const StyledText& part : line) text += part.text;
    text += '\n';
  }
  return text;
}

// The words of the table's rows, without the mark of the selected one.
std::vector<Strings> rows(TopView& view) {
  std::vector<Strings> found;
  for (const std::string& line : support::lines_of(screen(view))) {
    if (contains(line, "%")) found.push_back(support::words_of(line.substr(1)));
  }
  return found;
}

void type(TopView& view, std::string_view keys) {
  for (const char key : keys) REQUIRE(view.press(key == '\n' ? Key::enter : static_cast<Key>(key)));
}

TopView two_processes(Updates& updates) {
  updates.samples(5, kParse + 8);
  updates.samples(1, kParse + 4);
  updates.run_as("worker", 9, 3);
  updates.samples(3, kStore);
  updates.samples(1, kMain);
  TopView view;
  view.add(updates.next());
  return view;
}

TEST_CASE("top counts ETM instructions and calls", "[top]") {
  Updates updates;
  for (int round = 0; round < 2; ++round)
    updates.builder.run(Time{1}, kMain, "EE", {kMain + 12}).begins = true;
  TopView view;
  view.add(updates.next());
  CHECK(contains(screen(view), "Share Instructions  Calls Branches Function"));
  CHECK(rows(view) == std::vector<Strings>{{"62.5%", "10", "2", "2", "parse", "app"},
                                           {"37.5%", "6", "0", "2", "main", "app"}});
}

TEST_CASE("top fits SPE's latency, miss rates and data source into 80 columns", "[top]") {
  Updates updates;
  for (int count = 0; count < 3; ++count) updates.load(kStore, 100, true);
  updates.load(kStore, 4, false);
  TopView view;
  view.add(updates.next());
  const std::string text = screen(view);
  for (const char* title : {"Lat", "L1miss", "LLCmiss", "TLBmiss", "Source"}) CHECK(contains(text, title));
  for (const char* cell : {" 76 ", " 75.0% ", " 0.0% ", " 75% store"}) CHECK(contains(text, cell));
  // With no last-level hit, the misses are a count.
  CHECK(contains(text, " 3 "));
}

TEST_CASE("top shows mispredictions for branch stacks", "[top]") {
  Updates updates;
  const auto branch = [&](std::uint64_t flags) {
    return BranchEntry{updates.builder.at(kParse + 4), updates.builder.at(kParse), flags};
  };
  updates.builder.sample(Time{1}, kParse, {}, {branch(1), branch(2), branch(2), branch(2)});
  TopView view;
  view.add(updates.next());
  CHECK(rows(view) == std::vector<Strings>{{"100.0%", "1", "4", "25.0%", "parse", "app"}});
}

TEST_CASE("top's keys", "[top]") {
  Updates updates;
  TopView view = two_processes(updates);
  const Strings parse{"60.0%", "6", "parse", "app"};
  const Strings store{"30.0%", "3", "store", "app"};
  const Strings main{"10.0%", "1", "main", "app"};
  REQUIRE(rows(view) == std::vector{parse, store, main});

  SECTION("sort") {
    type(view, "<");
    CHECK(rows(view) == std::vector{main, parse, store});
  }
  SECTION("filter, in which q is a letter") {
    type(view, "/STq");
    CHECK(contains(screen(view), "Nothing matches"));
    REQUIRE(view.press(Key::backspace));
    type(view, "\n");
    CHECK(rows(view) == std::vector<Strings>{store});
    type(view, "\x1b");
    CHECK(rows(view).size() == 3);
    CHECK_FALSE(view.press(Key{'q'}));
  }
  SECTION("open a function's addresses") {
    type(view, "\n");
    CHECK(rows(view) ==
          std::vector<Strings>{{"83.3%", "5", "+0x8", "0x208"}, {"16.7%", "1", "+0x4", "0x204"}});
    type(view, "\x1b");
    CHECK(rows(view) == std::vector{parse, store, main});
  }
  SECTION("group by process and by CPU, and open one") {
    type(view, "g");
    CHECK(rows(view) == std::vector<Strings>{{"60.0%", "6", "app", "7"}, {"40.0%", "4", "worker", "9"}});
    type(view, "g");
    CHECK(rows(view) == std::vector<Strings>{{"60.0%", "6", "CPU", "0"}, {"40.0%", "4", "CPU", "3"}});
    type(view, "j\n");
    CHECK(rows(view) == std::vector<Strings>{{"75.0%", "3", "store", "app"}, {"25.0%", "1", "main", "app"}});
  }
  SECTION("the selection follows its row") {
    type(view, "j");
    updates.samples(90, kStore);
    view.add(updates.next());
    CHECK(contains(screen(view), ">  93.0%"));
  }
  SECTION("a pause holds the table and loses nothing") {
    type(view, "p");
    updates.samples(90, kMain);
    view.add(updates.next());
    type(view, "s");
    CHECK(rows(view) == std::vector{parse, store, main});
    type(view, "p");
    CHECK(rows(view).front() == Strings{"91.0%", "91", "main", "app"});
  }
  SECTION("events are never added together") {
    updates.samples(2, kMain, {}, "faults");
    view.add(updates.next());
    CHECK(rows(view) == std::vector{parse, store, main});
    type(view, "e");
    CHECK(rows(view) == std::vector<Strings>{{"100.0%", "2", "main", "app"}});
  }
  SECTION("old samples leave when newer ones come, and stay in the whole") {
    view.add(updates.next(60s));
    CHECK(rows(view).size() == 3);
    CHECK(contains(screen(view), "5 s up to 1 min ago"));
    updates.samples(10, kMain);
    view.add(updates.next());
    CHECK(rows(view) == std::vector<Strings>{{"100.0%", "10", "main", "app"}});
    view.add(updates.next(1s, true));
    CHECK(contains(screen(view), "20 samples, whole capture"));
  }
}

TEST_CASE("top's header tells rates, loss, quiet CPUs and why perf is silent", "[top]") {
  Updates updates;
  TopView view;
  view.add(updates.next());
  updates.status = {.lag = 250ms, .memory_bytes = 3U << 20U, .quiet_cpus = {Cpu{5}, Cpu{1}, Cpu{2}, Cpu{3}}};
  updates.status.counters.input_bytes = 4U << 20U;
  updates.status.counters.stored_bytes = 2048;
  updates.status.counters.gaps[raw(GapCause::truncated)] = 2;
  view.add(updates.next(2s));
  for (const char* fact : {"input 2 MiB/s", "lag 250 ms", "memory 3 MiB", "stored 2 KiB",
                           "loss 2 gaps (truncated)", "quiet CPUs 1-3,5"}) {
    CHECK(contains(screen(view), fact));
  }
  CHECK_FALSE(contains(screen(view), "silent"));
  updates.status.silent_for = 4s;
  view.add(updates.next(4s));
  CHECK(contains(screen(view), "perf has been silent for 4 s"));
  CHECK(contains(screen(view), "--no-buffering"));
}

TEST_CASE("whatever the size and the keys, top fills the screen with printable text", "[top]") {
  Updates updates;
  TopView view = two_processes(updates);
  updates.run_as("\x1b]0;x\a\n\xe2\x80\xae", 11, 1);
  updates.samples(50, kHostile);
  updates.load(kHostile, 9, true);
  updates.recording.host = "\x1b[31m";
  updates.status.warnings = {"a\x1b[2Jb"};
  view.add(updates.next());
  CHECK(contains(screen(view), R"(<script>"\\x1b[2J\xff)"));
  CHECK(contains(view.to_text(0), R"(<script>"\\x1b[2J\xff)"));

  std::mt19937 random(1);
  constexpr std::string_view kKeys = "jks<gwep/?\x1b\x01\xc3";
  for (int step = 0; step < 3000; ++step) {
    const auto pick = random() % (kKeys.size() + 10);
    const auto key =
        pick < kKeys.size() ? static_cast<std::uint8_t>(kKeys[pick]) : raw(Key::enter) + pick - kKeys.size();
    REQUIRE(view.press(static_cast<Key>(key)));
    const ScreenSize size{1 + (random() % 130), 1 + (random() % 30)};
    const Strings lines = support::lines_of(screen(view, size));
    REQUIRE(lines.size() == size.rows);
    REQUIRE(std::ranges::all_of(lines, [&](const std::string& line) {
      return line.size() == size.columns &&
             std::ranges::all_of(line, [](char c) { return c >= ' ' && c <= '~'; });
    }));
  }
}

TEST_CASE("Enter shows the ETM that the workers counted before, in the last seconds or in all", "[top]") {
  struct Direct final : Viewer {
    [[nodiscard]] bool ready() const override { return true; }
    void show(Update update) override { view.add(update); }
    TopView view;
  };
  auto owned = std::make_unique<Direct>();
  TopView& view = owned->view;
  const auto sinks = feed_viewer(std::move(owned), TopView::kPlan);
  REQUIRE(sinks.size() == 1);
  sinks[0]->begin({});
  const Sink::ShardMaker make = sinks[0]->shard_maker();
  Updates updates;
  for (const Time time : {Time(10s), Time(20s), Time(21s)}) {
    const std::unique_ptr shard = make();
    updates.builder.run(time, kMain, "EE", {kMain + 12}).begins = true;
    updates.builder.feed(*shard);
    shard->hand_over(Pause::end, {}).apply();
  }
  sinks[0]->finish({});

  type(view, "\n");
  CHECK(rows(view) == std::vector<Strings>{{"100.0%", "15", "3", "3", "+0x0", "0x200"}});
  type(view, "w");
  CHECK(rows(view) == std::vector<Strings>{{"100.0%", "10", "2", "2", "+0x0", "0x200"}});
}

TEST_CASE("ETM blocks keep their counts as they are added up, or turned into rows, to save memory",
          "[live]") {
  const std::size_t bytes = GENERATE(std::size_t{3000}, std::size_t{12'000}, kUsualProfileShare);
  const LiveGroupings groupings{TopView::kPlan.usual, TopView::kPlan.code};
  struct Counter final : Sink {
    explicit Counter(const LiveGroupings& groupings) : counts(groupings, kUsualProfileShare) {}
    void consume(const Batch& batch, const Span& span) override { counts.consume(batch, span); }
    LiveCounter counts;
  } counter(groupings);
  Backlog backlog(groupings, bytes);
  RollingProfile rolling(kListingGrouping);
  Updates updates;
  for (unsigned round = 0; round < 120; ++round) {
    updates.builder.run(Time(100s + (round * 250ms)), kMain, "EE", {kMain + 12}).begins = true;
    updates.builder.feed(counter);
    backlog.add(counter.counts.take());
    if (round % 12 != 11) continue;
    const Counted counted = backlog.take();
    rolling.share(counted.details, {.profile_bytes = bytes}, counted.blocks);
  }
  CHECK(rolling.sum(Scope::whole).total()[Measure::instructions] == 120 * 8);
  CHECK(rolling.sum(Scope::whole).total()[Measure::calls] == 120);
  CHECK(rolling.sum(Scope::recent).total()[Measure::instructions] == 20 * 8);
}

TEST_CASE("a sum that outgrows its bound forgets details and no counts", "[live]") {
  Updates updates;
  ProfileSum sum(kFinest);
  for (int pid = 100; pid < 600; ++pid) {
    updates.run_as("job", pid, pid % 4);
    updates.samples(3, kParse);
    sum.add(updates.next().profile, 20 * sizeof(Row));
  }
  const Profile whole = merged(sum.parts(), kFinest);
  CHECK(whole.rows.size() <= 40);
  CHECK(whole.total()[Measure::samples] == 1500);
  CHECK(whole.function_name(whole.rows.front().key.site) == "parse");
}

TEST_CASE("a sum of ever new binaries keeps to its bound, and keeps the names of the busiest", "[live]") {
  constexpr std::size_t kBytes = 32768;
  Updates updates;
  RollingProfile rolling(kFinest);
  for (int round = 0; round < 60; ++round) {
    for (int index = 0; index < 50; ++index) {
      updates.builder.map(std::make_shared<support::FakeBinary>("/" + std::to_string((50 * round) + index)),
                          0x80'0000);
      updates.samples(1, 0x80'0100);
    }
    updates.samples(10, kParse);
    const Update update = updates.next(std::chrono::milliseconds(250));
    rolling.add(*update.profile, {.at = update.at, .profile_bytes = kBytes});
  }
  const Profile whole = rolling.sum(Scope::whole, {});
  CHECK(whole.modules.size() * (sizeof(Row) + sizeof(Module)) <= 4 * kBytes);
  std::map<std::string_view, std::uint64_t> samples;
  for (const Row& row : whole.rows)
    samples[whole.function_name(row.key.site)] += row.measures[Measure::samples];
  CHECK(samples["parse"] == 600);
  CHECK(samples["[other]"] + samples["[unknown]"] == 3000);
}

}  // namespace
}  // namespace live_test
