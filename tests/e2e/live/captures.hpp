// Inputs with known answers, and a tracepipe that listens.
#pragma once

#include "tests/e2e/history/modelled_host.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/a64.hpp"
#include "tests/synth/elf_image.hpp"
#include "tests/synth/recordings.hpp"

namespace live_test {

using e2e::operator+;
using support::Command;
using support::contains;
using support::eventually;

inline constexpr std::string_view kHostileName = "<script>alert(1)</script><img src=x>\x1b[2J\"";
inline constexpr std::string_view kHostileShown = R"(<script>alert(1)</script><img src=x>\x1b[2J")";

// A method called rebalance.
inline constexpr std::string_view kLongName =
    "_ZN46a_namespace_whose_name_is_as_long_as_they_come6detail9ContainerISaIcEE9rebalanceEiPKc";

// A recording of cycles and faults with call chains, made in parts. main calls the other functions.
class Recorder {
 public:
  enum Function : std::uint8_t { parse, store, hostile, rebalance };
  enum Event : std::uint8_t { cycles, faults };

  explicit Recorder(const support::TempDir& dir, bool with_faults = false)
      : stream_(synth::sample_stream(events(with_faults))) {
    synth::ElfImage image;
    const std::vector<std::uint32_t> code(8, synth::a64::kNop);
    main_ = image.function("main", code);
    for (const std::string_view name :
         std::array<std::string_view, 4>{"parse", "store", kHostileName, kLongName}) {
      functions_.push_back(image.function(std::string(name), code));
    }
    dir.write("symfs/app", image.bytes());
    stream_.comm({.time = 1}, "app").mmap({.time = 2}, image.mapping("/app"));
  }

  Recorder& sample(Function function, unsigned count, Event event = cycles) {
    const std::uint64_t ip = functions_[function] + 4;
    for (unsigned index = 0; index < count; ++index) {
      stream_.sample({.time = time_ += 1000, .event = event},
                     {.ip = ip, .callchain = {synth::kUserContext, ip, main_ + 8}});
    }
    return *this;
  }

  Recorder& wait(unsigned seconds) {
    time_ += seconds * 1'000'000'000ULL;
    return *this;
  }

  [[nodiscard]] synth::Buffer take() { return stream_.round().take(); }

 private:
  static std::vector<synth::Event> events(bool with_faults) {
    const std::uint64_t fields = synth::Event{}.sample_type | synth::field::kCallchain;
    std::vector<synth::Event> all{{.sample_type = fields}};
    if (with_faults) all.push_back({.name = "faults", .type = 1, .config = 2, .sample_type = fields});
    return all;
  }

  synth::PerfStream stream_;
  std::uint64_t main_ = 0;
  std::vector<std::uint64_t> functions_;
  std::uint64_t time_ = 1000;
};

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
      : Listener(Command{"--listen", "0", "--symfs", symfs_in(dir), "-o", dir / "out.tpz"} + more) {}

  explicit Listener(const Command& arguments) : child(support::tracepipe(arguments)) {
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

// DIR/ring, with a history: 20 minutes in which f3 is busy from 00:10 to 00:12, and a loss at 00:05.
inline e2e::ModelledHost store_night(const support::TempDir& dir, unsigned functions) {
  e2e::ModelledHost host(dir, functions);
  for (unsigned minute = 0; minute < 20; ++minute) {
    if (minute == 5) host.lose_records(minute);
    host.run(minute, 200);
    if (minute == 10 || minute == 11) host.run(minute, 400, 3);
  }
  const Command store{"--symfs",   dir / "symfs", "-o",       "ring:" + dir / "ring",
                      "--history", "4M",          "--window", "inf"};
  REQUIRE(support::run_tracepipe(store, host.take()).status == 0);
  return host;
}

}  // namespace live_test
