// Modelled hosts that send, and what their fleet then reports.
#pragma once

#include "tests/e2e/fleet/servers.hpp"
#include "tests/e2e/history/modelled_host.hpp"
#include "tests/e2e/live/captures.hpp"
#include "tests/support/checked_run.hpp"

// Runs `check`, which takes the server, on both engines.
#define TEST_ON_BOTH_ENGINES(name, check)                      \
  TEST_CASE(name, "[fleet]") {                                 \
    SKIP_WITHOUT_CLICKHOUSE();                                 \
    check(fleet_test::debian_server());                        \
  }                                                            \
  TEST_CASE(name ", in the current engine", "[fleet][chdb]") { \
    SKIP_WITHOUT_CHDB();                                       \
    check(fleet_test::current_engine());                       \
  }

namespace fleet_test {

using namespace e2e;

// Samples by the value of one sort key.
inline Counts reported(const std::string& input, const std::string& key = "symbol",
                       const Command& more = {}) {
  const Csv table(
      output_of(support::tracepipe(Command{"report", "-i", input, "--format", "csv", "--sort", key} + more)));
  const std::vector samples = table.numbers("samples");
  Counts counts;
  for (std::size_t row = 0; const std::string& name : table.column(key)) counts[name] += samples[row++];
  return counts;
}

inline Counts sum_of(Counts sum, const Counts& more) {
  for (const auto& [name, count] : more) sum[name] += count;
  return sum;
}

// The next part of its recording, for the minutes from `first` up to but not including `end`.
inline synth::Buffer minutes(ModelledHost& host, std::uint64_t first, std::uint64_t end,
                             std::uint64_t each = 60) {
  for (std::uint64_t minute = first; minute < end; ++minute) host.run(minute, each);
  return host.take();
}

// That of --listen, once it has been announced.
inline std::string port_of(const Child& child) {
  std::string port;
  REQUIRE(eventually(
      [&] { return !(port = live_test::digits_after(child.err(), "on http://127.0.0.1:")).empty(); }));
  return port;
}

inline Command sending(const TempDir& dir, const std::string& url, const Command& more = {}) {
  return support::tracepipe(Command{"--symfs", dir / "symfs", "-o", url} + more);
}

}  // namespace fleet_test
