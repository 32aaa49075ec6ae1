#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace tracepipe::clickhouse {

// How sending goes. A process has one sender, whose thread writes this. Any thread may read it.
struct Progress {
  std::atomic<bool> in_use = false;
  std::atomic<std::uint64_t> backlog_steps = 0;
  std::atomic<std::uint64_t> sent_steps = 0;
  std::atomic<std::uint64_t> known_steps = 0;
  std::atomic<std::uint64_t> sent_bytes = 0;
  std::atomic<std::uint64_t> failures = 0;
  std::atomic<std::uint64_t> losses = 0;
};

// For the metrics and --stats.
struct ProgressField {
  std::string_view name;
  std::string_view help;
  std::atomic<std::uint64_t> Progress::* member;
  bool only_rises = true;
};
inline constexpr auto kProgressFields = std::to_array<ProgressField>({
    {"clickhouse_backlog_steps", "Steps that wait to be sent to ClickHouse.", &Progress::backlog_steps,
     false},
    {"clickhouse_sent_steps", "Steps that ClickHouse has taken.", &Progress::sent_steps},
    {"clickhouse_known_steps", "Steps that ClickHouse had already.", &Progress::known_steps},
    {"clickhouse_sent_bytes", "Addresses and compressed bodies of the requests that sent steps.",
     &Progress::sent_bytes},
    {"clickhouse_failures", "Attempts to send that failed.", &Progress::failures},
    {"clickhouse_losses", "Times that steps were deleted before they could be sent.", &Progress::losses},
});

[[nodiscard]] inline Progress& progress() {
  static Progress one;
  return one;
}

}  // namespace tracepipe::clickhouse
