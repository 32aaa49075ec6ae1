// Inputs with known answers, and a tracepipe that listens.
#pragma once

#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/a64.hpp"
#include "tests/synth/elf_image.hpp"
#include "tests/synth/recordings.hpp"

namespace live_test {

using support::Command;
using support::contains;
using support::eventually;

inline constexpr std::string_view kHostileName = "<script>alert(1)</script><img src=x>\x1b[2J\"";
inline constexpr std::string_view kHostileShown = R"(<script>alert(1)</script><img src=x>\x1b[2J")";

// A recording of cycles with call chains, made in parts. main calls the three other functions.
class Recorder {
 public:
  enum Function : std::uint8_t { parse, store, hostile };

  explicit Recorder(const support::TempDir& dir)
      : stream_(
            synth::sample_stream({{.sample_type = synth::Event{}.sample_type | synth::field::kCallchain}})) {
    synth::ElfImage image;
    const std::vector<std::uint32_t> code(8, synth::a64::kNop);
    main_ = image.function("main", code);
    for (const std::string_view name : std::array<std::string_view, 3>{"parse", "store", kHostileName}) {
      functions_.push_back(image.function(std::string(name), code));
    }
    dir.write("symfs/app", image.bytes());
    stream_.comm({.time = 1}, "app").mmap({.time = 2}, image.mapping("/app"));
  }

  Recorder& sample(Function function, unsigned count) {
    const std::uint64_t ip = functions_[function] + 4;
    for (unsigned index = 0; index < count; ++index) {
      stream_.sample({.time = time_ += 1000}, {.ip = ip, .callchain = {synth::kUserContext, ip, main_ + 8}});
    }
    return *this;
  }

  [[nodiscard]] synth::Buffer take() { return stream_.round().take(); }

 private:
  synth::PerfStream stream_;
  std::uint64_t main_ = 0;
  std::vector<std::uint64_t> functions_;
  std::uint64_t time_ = 1000;
};

inline Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Writes the demo's program to DIR/symfs, and returns a recording of it.
inline synth::Buffer demo_recording(const support::TempDir& dir, const std::string& kind) {
  const auto demo =
      support::run(support::tracepipe_demo({"--kind", kind, "--size", "0.5", "--symfs", dir / "symfs"}));
  REQUIRE(demo.status == 0);
  return {demo.out.begin(), demo.out.end()};
}

// The digits that follow `prefix`; empty if there are none, or if more might yet come.
inline std::string digits_after(const std::string& text, std::string_view prefix) {
  const std::size_t at = text.rfind(prefix);
  if (at == std::string::npos) return "";
  const std::size_t end = text.find_first_not_of("0123456789", at + prefix.size());
  return end == std::string::npos ? "" : text.substr(at + prefix.size(), end - at - prefix.size());
}

inline std::string curl(const Command& arguments) {
  return support::run(Command{"curl", "-s", "--noproxy", "*", "--max-time", "100"} + arguments).out;
}

// The number of samples that a recording holds, by a run without any live view.
inline std::string samples_in(const support::TempDir& dir, synth::View recording) {
  REQUIRE(support::run_tracepipe({"--symfs", dir / "symfs", "-o", "null:/dev/null", "--stats", dir / "stats"},
                                 recording)
              .status == 0);
  const std::string stats = dir.read("stats");
  return std::to_string(std::stoull(stats.substr(stats.find("\"samples\":") + 10)));
}

// DIR/symfs, which has to exist even where nothing is looked up in it.
inline std::string symfs_in(const support::TempDir& dir) {
  dir.write("symfs/empty", "");
  return dir / "symfs";
}

// tracepipe on a free port of loopback, with its input still open.
struct Listener {
  explicit Listener(const support::TempDir& dir, const Command& more = {})
      : child(support::tracepipe(Command{"--listen", "0", "--symfs", symfs_in(dir), "-o", dir / "out.tpz"} +
                                 more)) {
    REQUIRE(eventually([&] {
      return !(port = digits_after(child.err(), "http://127.0.0.1:")).empty() || !child.running();
    }));
    INFO(child.err());
    REQUIRE_FALSE(port.empty());
  }

  [[nodiscard]] std::string url(const std::string& path) const { return "http://127.0.0.1:" + port + path; }
  [[nodiscard]] std::string metric(const std::string& name) const {
    return digits_after(curl({url("/metrics")}), "\ntracepipe_" + name + " ");
  }

  support::Child child;
  std::string port;
};

}  // namespace live_test
