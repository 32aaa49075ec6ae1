#include "tests/e2e/decode/workbench.hpp"

#include <algorithm>
#include <cstdio>

namespace e2e {
namespace {

// The members of a JSON text that are whole numbers, at whatever depth.
std::map<std::string, std::uint64_t> numbers_in(const std::string& json) {
  std::map<std::string, std::uint64_t> numbers;
  const Strings parts = split(json, '"');
  for (std::size_t index = 1; index + 1 < parts.size(); ++index) {
    const std::string& after = parts[index + 1];
    const std::size_t digit = after.find_first_not_of(": ");
    if (after.starts_with(':') && digit != std::string::npos && std::isdigit(after[digit]) != 0) {
      numbers.emplace(parts[index], std::stoull(after.substr(digit)));
    }
  }
  return numbers;
}

}  // namespace

std::string difference(const Numbers& got, const Numbers& expected) {
  return first_difference(got, expected, hex);
}

std::string difference(const Rows& got, const Rows& expected) {
  return first_difference(got, expected, shell_words);
}

Buffer part_of(View bytes, std::size_t from, std::size_t to) {
  const View part = bytes.subspan(from, std::min(to, bytes.size()) - from);
  return {part.begin(), part.end()};
}

Numbers Decoded::ips_where(std::string_view field, int value) const {
  const Numbers all = ips();
  const Strings cells = samples.column(field);
  const std::string wanted = std::to_string(value);
  Numbers chosen;
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (cells[index] == wanted) chosen.push_back(all[index]);
  }
  return chosen;
}

Rows Decoded::rows() const {
  Rows all = samples.rows;
  for (Strings& row : all) row.pop_back();
  return all;
}

Rows Decoded::rows_by_cpu() const {
  std::map<std::string, Rows> by_cpu;
  for (const Strings& row : samples.rows) by_cpu[row.back()].push_back(row);
  Rows all;
  for (const auto& [cpu, rows] : by_cpu) all.insert(all.end(), rows.begin(), rows.end());
  return all;
}

Strings Decoded::distinct(std::string_view field) const {
  Strings cells = samples.column(field);
  cells.erase(std::unique(cells.begin(), cells.end()), cells.end());
  return cells;
}

bool Decoded::has_gap(std::string_view cause) const { return std::ranges::find(gaps, cause) != gaps.end(); }

Traced trace_of(Execution& execution, const TraceSpec& spec) {
  Traced traced;
  EtmTracer tracer(spec.unit);
  tracer.start(execution.address(), spec.tid).timestamp(spec.from);
  for (int count = 1; count <= spec.branches; ++count) {
    const Stretch stretch = execution.next();
    for (std::uint64_t ip = stretch.start; ip <= stretch.branch.from; ip += 4) traced.ips.push_back(ip);
    tracer.branch(stretch.branch);
    if (count % 50 == 0 || count == spec.branches) {
      tracer.timestamp(spec.from + ((spec.to - spec.from) * static_cast<std::uint64_t>(count) /
                                    static_cast<std::uint64_t>(spec.branches)));
    }
  }
  traced.bytes = tracer.take();
  return traced;
}

Workbench::Workbench() { install(kApp, program().image); }

const Program& Workbench::program() {
  static const Program shared;
  return shared;
}

PerfStream Workbench::with_app(PerfStream stream) {
  stream.exec({.time = 1}, "app").mmap({.time = 2}, program().image.mapping(kApp));
  return stream;
}

PerfStream Workbench::etm(const EtmSetup& setup) { return with_app(etm_stream(setup)); }

PerfStream Workbench::spe(const SpeSetup& setup) { return with_app(spe_stream(setup)); }

void Workbench::install(const std::string& path, const ElfImage& image) const {
  write_file(symfs + path, text_of(image.bytes()));
}

Command Workbench::arguments(const std::string& fields, const std::string& view, const Command& more) const {
  return Command{"--symfs",
                 symfs,
                 "-o",
                 "csv:-",
                 "-F",
                 fields + ",cpu,gap",
                 "--itrace=" + view + "e",
                 "--stats",
                 dir / "stats.json"} +
         more;
}

Decoded Workbench::read(const Result& result) const {
  Decoded decoded{.status = result.status, .err = result.err, .samples = Csv(result.out)};
  if (!decoded.samples.header.empty()) decoded.samples.header.pop_back();
  Rows samples;
  for (Strings& row : decoded.samples.rows) {
    std::string cause = std::move(row.back());
    row.pop_back();
    if (cause.empty()) {
      samples.push_back(std::move(row));
    } else {
      decoded.gaps.push_back(std::move(cause));
      decoded.gap_cpus.push_back(row.back());
    }
  }
  decoded.samples.rows = std::move(samples);
  if (exists(dir / "stats.json")) decoded.counters = numbers_in(dir.read("stats.json"));
  std::remove((dir / "stats.json").c_str());
  return decoded;
}

Decoded Workbench::try_decode(View input, const std::string& fields, const std::string& view,
                              const Command& more) const {
  // From a file, so that a stalled test cannot look like quiet input.
  return read(run_tracepipe(arguments(fields, view, more), {}, {.stdin_path = dir.write("input", input)}));
}

Decoded Workbench::decode(View input, const std::string& fields, const std::string& view,
                          const Command& more) const {
  Decoded decoded = try_decode(input, fields, view, more);
  INFO(decoded.err);
  REQUIRE(decoded.status == 0);
  auto& counters = decoded.counters;
  CHECK(counters.at("trace_bytes") == counters.at("decoded_bytes") + counters.at("deferred_bytes") +
                                          counters.at("skipped_bytes") + counters.at("dropped_bytes"));
  return decoded;
}

Buffer spe_series(std::uint64_t pc, std::size_t count, std::uint64_t time, std::uint64_t step,
                  std::uint32_t tid) {
  Buffer bytes;
  for (std::size_t index = 0; index < count; ++index) {
    append(bytes, SpeRecord{.pc = pc + (4 * index),
                            .context = tid,
                            .operation = spe_op::kOther,
                            .events = spe_event::kRetired,
                            .total_latency = 5,
                            .timestamp = time + (step * index),
                            .padded_size = 32});
  }
  return bytes;
}

Numbers pc_series(std::uint64_t pc, std::size_t count) {
  Numbers pcs(count);
  for (std::size_t index = 0; index < count; ++index) pcs[index] = pc + (4 * index);
  return pcs;
}

PerfStream simple_spe(std::size_t count) {
  PerfStream stream = Workbench::spe();
  stream.fragment({.time = 1000 + count}, spe_series(0x40'1000, count, 1000)).round();
  return stream;
}

}  // namespace e2e
