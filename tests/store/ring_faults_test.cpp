// A ring that is damaged, deleted, out of disk or killed.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <fstream>

#include "base/error.hpp"
#include "tests/catch.hpp"
#include "tests/store/rings.hpp"

namespace tracepipe::testing {
namespace {

// Returns the child's pid. It exits with an Error's status, or 0.
template <class Work>
pid_t in_child(Work work) {
  const pid_t child = ::fork();
  if (child != 0) return child;
  try {
    work();
  } catch (const Error& error) {
    ::_exit(raw(error.status()));
  }
  ::_exit(0);
}

}  // namespace

TEST_CASE("a segment whose start is damaged is counted, and deleted in its turn", "[tpz][ring]") {
  const std::size_t damaged = GENERATE(std::size_t{1}, std::size_t{5000});
  const support::TempDir dir;
  {
    Writer writer({.folder = dir.path()});
    writer.write(3);
    writer.sink->finish({});
  }
  std::fstream(tpz::segment_path(dir.path(), 1)) << std::string(damaged, 'x');
  Writer writer({.folder = dir.path()});
  writer.write(60);
  CHECK(size_of_folder(dir.path()) <= kCap);
  CHECK(ReadBack(dir.path()).result.damage.empty());
}

TEST_CASE("a ring that is deleted under its writer goes on, and still has one writer", "[tpz][ring]") {
  const std::string how = GENERATE("rm ring/*", "rm -r ring", "rm -r ring; mkdir ring", "mv ring old");
  const bool within_frame = GENERATE(false, true);
  CAPTURE(how, within_frame);
  const support::TempDir dir;
  const tpz::RingSettings settings{.folder = dir / "ring"};
  Writer writer(settings);
  writer.write(1, 5);
  if (within_frame) feed_numbered(*writer.sink, 1000, 1);
  REQUIRE(std::system(("cd " + dir.path() + "; " + how).c_str()) == 0);
  if (support::exists(settings.folder)) CHECK_THROWS_AS(tpz::make_ring_output(settings), Error);
  writer.sink->flush({});
  writer.write(1, 5);
  writer.sink->finish({});

  CHECK_THROWS_AS(tpz::make_ring_output(settings), Error);
  CHECK_THAT(writer.status().warnings.at(0), Catch::Matchers::EndsWith("it goes on in a new segment"));
  CHECK(writer.status().ring_bytes == size_of_folder(settings.folder));
  const ReadBack read(settings.folder);
  CHECK(read.stretches == Stretches{{6, 10}});
  CHECK(read.gaps == (within_frame ? std::vector{GapCause::dropped} : std::vector<GapCause>{}));
}

TEST_CASE("with the disk full, a ring frees its oldest segment and goes on", "[tpz][ring]") {
  const std::uint64_t disk = GENERATE(std::uint64_t{900'000}, std::uint64_t{150'000}, std::uint64_t{10});
  CAPTURE(disk);
  const support::TempDir dir;
  const tpz::RingSettings settings{
      .folder = dir.path(), .write_at = [&](int file, Bytes bytes, off_t at) -> ssize_t {
        const std::uint64_t free = disk - size_of_folder(dir.path());
        errno = ENOSPC;
        if (free == 0) return -1;
        return ::pwrite(file, bytes.data(), std::min<std::uint64_t>(bytes.size(), free), at);
      }};
  if (disk < tpz::kHeaderBytes) {
    CHECK_THROWS_WITH(Writer(settings), Catch::Matchers::EndsWith("No space left on device"));
    return;
  }
  Writer writer(settings);
  for (int round = 0; round < 40; ++round) writer.write(1);
  writer.write(1, 10);
  writer.sink->finish({});
  CHECK_THAT(writer.status().warnings.at(0), Catch::Matchers::StartsWith("the disk is full"));

  const ReadBack read(dir.path());
  CHECK(read.result.damage.empty());
  CHECK(read.last() == writer.last);
  // A disk smaller than a segment costs a frame now and then, and that is on record.
  CHECK(read.gaps.size() + 1 >= read.stretches.size());
  CHECK(read.gaps.empty() == (disk > kCap / 4));
}

TEST_CASE("with the disk full, a plain file fails with status 1 and stays readable", "[tpz]") {
  const support::TempDir dir;
  const pid_t child = in_child([&] {
    const rlimit limit{100'000, 100'000};
    std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &limit);
    Writer writer(tpz::make_file_output(dir / "a.tpz"));
    for (int round = 0; round < 10; ++round) writer.write(1);
  });
  int status = 0;
  ::waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == 1);
  const ReadBack read(dir / "a.tpz");
  CHECK(read.stretches == Stretches{{1, 2 * kRoundRecords}});
  CHECK(read.result.damage.size() == 1);
}

TEST_CASE("after kills at random moments, all that was flushed is readable", "[tpz][ring]") {
  const support::TempDir dir;
  synth::Random random(1);
  for (unsigned life = 0; life < 12; ++life) {
    const bool ring = life % 3 != 0;
    const std::string path = dir / (ring ? "ring" : "a.tpz");
    const std::uint64_t first = (std::uint64_t{life} << 32U) + 1;
    std::array<int, 2> flushed{};
    REQUIRE(::pipe(flushed.data()) == 0);
    const pid_t child = in_child([&] {
      Writer writer(ring ? tpz::make_ring_output({.folder = path}) : tpz::make_file_output(path));
      writer.last = first - 1;
      do {
        writer.write(2);
      } while (::write(flushed[1], &writer.last, sizeof(writer.last)) > 0);
    });
    ::close(flushed[1]);
    std::uint64_t last_flushed = 0;
    const auto hear = [&] { return ::read(flushed[0], &last_flushed, sizeof(last_flushed)) > 0; };
    for (unsigned left = random.between(1, 12); left != 0; --left) hear();
    ::usleep(random.below(3000));
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    while (hear()) {
    }
    ::close(flushed[0]);

    CAPTURE(life);
    const ReadBack read(path);
    REQUIRE(last_flushed > first);
    CHECK(read.last() >= last_flushed);
    CHECK(std::ranges::count_if(read.stretches, [&](const auto& each) { return each.first >= first; }) == 1);
    if (ring) CHECK(size_of_folder(path) <= kCap);
  }
}

TEST_CASE("an unfinished segment is damage only while it is the newest and has no writer", "[tpz][ring]") {
  const support::TempDir dir;
  {
    Writer killed({.folder = dir.path()});
    killed.write(1);
    const ReadBack live(dir.path());
    CHECK(live.last() == killed.last);
    CHECK(live.gaps.empty());
  }
  CHECK(ReadBack(dir.path()).result.damage.size() == 1);

  Writer restarted({.folder = dir.path()});
  restarted.write(1);
  const ReadBack read(dir.path());
  CHECK(read.stretches == Stretches{{1, kRoundRecords}, {1, kRoundRecords}});
  CHECK(read.gaps == std::vector{GapCause::restart});
  CHECK(ReadBack(dir.path(), {.time = "last:10ns"}).gaps.empty());
  CHECK(read.result.damage.empty());
  CHECK(read.result.warnings.size() == 1);
}

}  // namespace tracepipe::testing
