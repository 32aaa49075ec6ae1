#pragma once

#include <string_view>

#include "ingest/types.hpp"

namespace tracepipe {

// NOLINTNEXTLINE(performance-enum-size): any 32-bit number can come from the input.
enum class RecordType : std::uint32_t {
  mmap = 1,
  lost = 2,
  comm = 3,
  exit = 4,
  fork = 7,
  sample = 9,
  mmap2 = 10,
  aux = 11,
  itrace_start = 12,
  task_switch = 14,
  cpu_switch = 15,
  hardware_id = 21,

  attr = 64,  // From here on, records are made by perf and have no trailer.
  tracing_data = 66,
  build_id = 67,
  finished_round = 68,
  id_index = 69,
  auxtrace_info = 70,
  auxtrace = 71,
  event_update = 78,
  time_conversion = 79,
  feature = 80,
  compressed = 81,
  finished_init = 82,
  compressed2 = 83,

  simpleperf_first = 32769,
  simpleperf_event_ids = 32774,
};

// As perf spells it, or empty for a type that is not known.
[[nodiscard]] std::string_view name_of(RecordType type);

struct Record {
  static constexpr std::size_t kHeaderSize = 8;

  RecordType type{};
  std::uint16_t misc = 0;
  Bytes body;  // All that follows the header.

  [[nodiscard]] bool from_kernel() const { return type < RecordType::attr; }
  [[nodiscard]] bool misc_bit(unsigned bit) const { return ((misc >> bit) & 1U) != 0; }
};

// The size of the record that `header` (8 bytes) opens, header included.
[[nodiscard]] std::uint32_t record_size(Bytes header);

// Splits a whole record into its header fields and its body.
[[nodiscard]] Record record_in(Bytes whole);

}  // namespace tracepipe
