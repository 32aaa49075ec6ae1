// What a ring keeps, and what its readers see.
#include <unistd.h>
#include <filesystem>
#include <thread>

#include "base/error.hpp"
#include "tests/catch.hpp"
#include "tests/store/rings.hpp"

namespace tracepipe::testing {

TEST_CASE("a ring never exceeds its cap, stays 70% full, and holds the newest data", "[tpz][ring]") {
  const support::TempDir dir;
  const std::string ring = dir / "ring";
  Writer writer({.folder = ring, .write_at = [&](int file, Bytes bytes, off_t at) {
                   const ssize_t count = ::pwrite(file, bytes.data(), bytes.size(), at);
                   REQUIRE(size_of_folder(ring) <= kCap);
                   return count;
                 }});
  while (writer.status().counters.stored_bytes < 3 * kCap) {
    writer.write(2);
    if (writer.status().counters.stored_bytes > kCap) REQUIRE(size_of_folder(ring) >= kCap * 7 / 10);
  }
  writer.sink->finish({});
  CHECK(writer.status().ring_bytes == size_of_folder(ring));

  const ReadBack whole(ring);
  REQUIRE(whole.stretches.size() == 1);
  CHECK(whole.stretches[0].first > 1);
  CHECK(whole.last() == writer.last);
  CHECK(whole.gaps.empty());
  CHECK(whole.hosts.size() == 1);
  CHECK(ReadBack(ring, {.time = "last:9ns"}).stretches == Stretches{{writer.last - 9, writer.last}});

  CHECK((stat_of(ring).st_mode & 0777U) == 0700);
  Numbers one_by_one;
  for (const std::string& name : support::list_folder(ring)) {
    CHECK((stat_of(ring + "/" + name).st_mode & 0777U) == 0600);
    CHECK(read_stored_path(ring + "/" + name, {}, one_by_one).damage.empty());
  }
  CHECK(one_by_one.stretches == whole.stretches);
}

TEST_CASE("a ring goes on after a restart that reset perf's clock, and deletes only its own files",
          "[tpz][ring]") {
  const support::TempDir dir;
  dir.write("notes.tpz", "mine");
  dir.write("tracepipe-0000000001.tpz", "named like a segment");
  const std::string link = tpz::segment_path(dir.path(), 2);
  REQUIRE(::symlink("absent", link.c_str()) == 0);
  Writer first({.folder = dir.path()}, "first");
  first.write(60);
  first.sink->finish({});
  first.sink.reset();
  Writer second({.folder = dir.path()}, "second");
  second.write(20);
  second.sink->finish({});

  CHECK(size_of_folder(dir.path()) <= kCap);
  CHECK(dir.read("notes.tpz") == "mine");
  CHECK(dir.read("tracepipe-0000000001.tpz") == "named like a segment");
  CHECK(::unlink(link.c_str()) == 0);
  const ReadBack read(dir.path());
  REQUIRE(read.stretches.size() == 2);
  CHECK(read.stretches[0].second == first.last);
  CHECK(read.stretches[1] == std::pair<std::uint64_t, std::uint64_t>{1, second.last});
  CHECK(read.hosts == std::vector<std::string>{"first", "second"});
}

TEST_CASE("a ring refuses a second writer, until the first has gone", "[tpz][ring]") {
  const support::TempDir dir;
  const tpz::RingSettings settings{.folder = dir / "ring"};
  const auto early = tpz::make_tpz_sink(tpz::make_ring_output(settings));
  CHECK_FALSE(support::exists(settings.folder));
  {
    const Writer first(settings);
    CHECK_THROWS_WITH(tpz::make_ring_output(settings),
                      Catch::Matchers::StartsWith("another tracepipe is writing"));
    CHECK_THROWS_AS(early->begin({}), Error);
    CHECK_THROWS_AS(early->begin({}), Error);
  }
  CHECK_NOTHROW(Writer(settings));
}

TEST_CASE("--max-age deletes old segments, also those of an earlier run", "[tpz][ring]") {
  const support::TempDir dir;
  std::chrono::nanoseconds now = 1h;
  const tpz::RingSettings settings{
      .folder = dir.path(), .max_age = 24h, .time_since_boot = [&] { return now; }};
  {
    Writer writer(settings);
    for (int hour = 0; hour < 72; ++hour, now += 1h) writer.write(1, 1);
    writer.sink->finish({});
    CHECK(writer.status().warnings.empty());
  }
  const ReadBack read(dir.path());
  CHECK(read.last() == 72);
  CHECK(read.stretches.at(0).first <= 72 - 23);
  CHECK(read.stretches.at(0).first >= 72 - 28);

  now = 1min;
  Writer after_reboot(settings);
  CHECK(ReadBack(dir.path()).stretches == read.stretches);
  now += 25h;
  after_reboot.write(1, 1);
  CHECK(ReadBack(dir.path()).stretches == Stretches{{1, 1}});
}

TEST_CASE("an idle ring ages, and then goes on with no gap", "[tpz][ring]") {
  const support::TempDir dir;
  std::atomic<std::chrono::nanoseconds> now{1h};
  Writer writer({.folder = dir.path(), .max_age = 80ms, .time_since_boot = [&] { return now.load(); }});
  writer.write(1, 5);
  now = 2h;
  for (int tries = 0; tries < 2000 && size_of_folder(dir.path()) != 0; ++tries)
    std::this_thread::sleep_for(5ms);
  CHECK(support::list_folder(dir.path()).empty());
  writer.write(1, 5);
  const ReadBack read(dir.path());
  CHECK(read.stretches == Stretches{{6, 10}});
  CHECK(read.gaps.empty());
}

TEST_CASE("--max-age spares segments whose age may be a step of the clock, and says what it does",
          "[tpz][ring]") {
  const auto [dated, uptime, kept] = GENERATE(table<std::chrono::hours, std::chrono::hours, bool>(
      {{24h * 365 * 30, 1h, true}, {48h, 1h, true}, {48h, 100h, false}}));
  const support::TempDir dir;
  std::chrono::nanoseconds now = uptime;
  const tpz::RingSettings settings{
      .folder = dir.path(), .max_age = 24h, .time_since_boot = [&] { return now; }};
  {
    Writer writer(settings);
    writer.write(1, 5);
    writer.sink->finish({});
  }
  std::filesystem::last_write_time(tpz::segment_path(dir.path(), 1),
                                   std::filesystem::file_time_type::clock::now() - dated);
  Writer restarted(settings);
  CHECK(ReadBack(dir.path()).stretches == (kept ? Stretches{{1, 5}} : Stretches{}));
  CHECK(restarted.status().warnings.at(0).starts_with(kept ? "1 of the 1 segments" : "deleted 1 of the 1"));
  now += 25h;
  restarted.write(1, 1);
  CHECK(ReadBack(dir.path()).stretches == Stretches{{1, 1}});
}

TEST_CASE("--follow goes on when an emptied ring starts its numbers again", "[tpz][ring]") {
  const unsigned rounds = GENERATE(1U, 20U);
  const support::TempDir dir;
  const std::string ring = dir / "ring";
  const auto write = [&](std::uint64_t after) {
    Writer writer({.folder = ring});
    writer.last = after;
    writer.write(rounds);
    writer.sink->finish({});
    return writer.last;
  };
  std::uint64_t last = write(0);
  unsigned waits = 0;
  const ReadBack read(ring, {.follow = true, .keep_going = [&](std::uint64_t, bool waiting) {
                               if (!waiting) return true;
                               if (++waits <= 2) std::filesystem::remove_all(ring);
                               if (waits == 1 || waits == 3) last = write(last);
                               return waits <= 3;
                             }});
  CHECK(read.stretches == Stretches{{1, last}});
  CHECK(last == std::uint64_t{3} * rounds * kRoundRecords);
}

TEST_CASE("a ring says how much time it holds, and warns if that is under --max-age", "[tpz][ring]") {
  const support::TempDir dir;
  std::chrono::nanoseconds now{};
  Writer writer({.folder = dir.path(), .max_age = 1h, .time_since_boot = [&] { return now; }});
  for (int second = 0; second < 100; ++second) {
    now += 1s;
    writer.write(1);
  }
  const Status status = writer.status();
  const auto seconds_held =
      static_cast<double>(writer.last - ReadBack(dir.path()).stretches.at(0).first) / kRoundRecords;
  CHECK(std::abs(static_cast<double>(status.ring_holds.value().count()) - seconds_held) < seconds_held / 5);
  REQUIRE(status.warnings.size() == 1);
  CHECK_THAT(status.warnings[0], Catch::Matchers::EndsWith("(--itrace=i100000i)"));
}

TEST_CASE("a reader that the ring's deletions overtake sees a gap, and no damage", "[tpz][ring]") {
  const bool follow = GENERATE(false, true);
  CAPTURE(follow);
  const support::TempDir dir;
  Writer writer({.folder = dir.path()});
  writer.write(45);
  const std::uint64_t written_before = writer.last;
  unsigned calls = 0;
  const ReadBack read(dir.path(), {.follow = follow, .keep_going = [&](std::uint64_t, bool waiting) {
                                     if (++calls == 2) writer.write(follow ? 80 : 25);
                                     return !waiting;
                                   }});
  REQUIRE(read.stretches.size() == 2);
  CHECK(read.stretches[0].first == 1);
  CHECK(read.last() >= (follow ? writer.last : written_before));
  CHECK(read.gaps == std::vector{GapCause::dropped});
  CHECK(read.result.damage.empty());
  CHECK(read.result.warnings.size() == 1);
}

TEST_CASE("--follow gives what is written later, each record once", "[tpz][ring]") {
  const bool ring = GENERATE(false, true);
  CAPTURE(ring);
  const support::TempDir dir;
  const std::string path = dir / "out";
  Writer writer(ring ? tpz::make_ring_output({.folder = path}) : tpz::make_file_output(path));
  writer.write(1);
  CHECK(ReadBack(path).gaps.empty());

  unsigned waits = 0;
  const ReadBack read(path, {.follow = true, .keep_going = [&](std::uint64_t, bool waiting) {
                               if (!waiting) return true;
                               if (++waits <= 2) writer.write(10);
                               if (waits == 3) writer.sink->finish({});
                               return waits <= 3;
                             }});
  // A file that has been closed is over, but a ring may get a new writer.
  CHECK(waits == (ring ? 4 : 3));
  CHECK(read.stretches == Stretches{{1, writer.last}});
  CHECK(read.gaps.empty());
}

}  // namespace tracepipe::testing
