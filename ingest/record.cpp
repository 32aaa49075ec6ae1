#include "ingest/record.hpp"

#include <array>

#include "ingest/byte_cursor.hpp"

namespace tracepipe {

std::string_view name_of(RecordType type) {
  static constexpr auto kKernel =
      std::to_array<std::string_view>({"MMAP",         "LOST",      "COMM",
                                       "EXIT",         "THROTTLE",  "UNTHROTTLE",
                                       "FORK",         "READ",      "SAMPLE",
                                       "MMAP2",        "AUX",       "ITRACE_START",
                                       "LOST_SAMPLES", "SWITCH",    "SWITCH_CPU_WIDE",
                                       "NAMESPACES",   "KSYMBOL",   "BPF_EVENT",
                                       "CGROUP",       "TEXT_POKE", "AUX_OUTPUT_HW_ID"});
  static constexpr auto kPerf = std::to_array<std::string_view>({"HEADER_ATTR",
                                                                 "HEADER_EVENT_TYPE",
                                                                 "HEADER_TRACING_DATA",
                                                                 "HEADER_BUILD_ID",
                                                                 "FINISHED_ROUND",
                                                                 "ID_INDEX",
                                                                 "AUXTRACE_INFO",
                                                                 "AUXTRACE",
                                                                 "AUXTRACE_ERROR",
                                                                 "THREAD_MAP",
                                                                 "CPU_MAP",
                                                                 "STAT_CONFIG",
                                                                 "STAT",
                                                                 "STAT_ROUND",
                                                                 "EVENT_UPDATE",
                                                                 "TIME_CONV",
                                                                 "HEADER_FEATURE",
                                                                 "COMPRESSED",
                                                                 "FINISHED_INIT",
                                                                 "COMPRESSED2"});
  constexpr std::uint32_t kSimpleperfTypes = 10;
  if (const std::uint32_t index = raw(type) - 1; index < kKernel.size()) return kKernel[index];
  if (const std::uint32_t index = raw(type) - raw(RecordType::attr); index < kPerf.size())
    return kPerf[index];
  return raw(type) - raw(RecordType::simpleperf_first) < kSimpleperfTypes ? "SIMPLEPERF" : "";
}

std::uint32_t record_size(Bytes header) {
  const std::uint32_t size = load<std::uint16_t>(&header[6]);
  // simpleperf keeps the upper half of a 32-bit size in `misc`.
  const bool wide = name_of(load<RecordType>(header.data())) == "SIMPLEPERF";
  return wide ? size | (std::uint32_t{load<std::uint16_t>(&header[4])} << 16U) : size;
}

Record record_in(Bytes whole) {
  return {load<RecordType>(whole.data()), load<std::uint16_t>(&whole[4]), whole.subspan(Record::kHeaderSize)};
}

}  // namespace tracepipe
