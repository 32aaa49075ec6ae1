// -o parquet:. DuckDB checks the values where it is installed, and a reader of the footer the rest.
#include <csignal>
#include <numeric>
#include <utility>

#include "tests/support/checked_run.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"
#include "tests/synth/random.hpp"
#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

using namespace support;
using namespace synth;

namespace {

// A value in Thrift's compact form.
struct Thrift {
  std::uint64_t number = 0;
  std::string bytes;
  std::vector<Thrift> items;  // Of a list, or the fields of a struct by their ids.

  static std::uint64_t varint(std::string_view& in) {
    std::uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(in.at(0));
      in.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  static Thrift read(std::string_view& in, unsigned type) {
    const auto byte = [&in] { return static_cast<std::uint8_t>(std::exchange(in, in.substr(1)).at(0)); };
    Thrift value;
    if (type == 5 || type == 6) value.number = varint(in) / 2;
    if (type == 8) {
      const std::size_t size = varint(in);
      value.bytes = std::exchange(in, in.substr(size)).substr(0, size);
    } else if (type == 9) {
      const unsigned head = byte();
      for (std::uint64_t left = head < 0xF0 ? head >> 4U : varint(in); left != 0; --left)
        value.items.push_back(read(in, head & 15U));
    } else if (type == 12) {
      value.items.resize(16);
      for (unsigned id = 0, head = byte(); head != 0; head = byte()) {
        id += head >> 4U;
        value.items.at(id) = read(in, head & 15U);
      }
    }
    return value;
  }

  const Thrift& operator[](std::size_t index) const { return items.at(index); }
};

std::uint64_t number_in(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t index = bytes.size(); index-- > 0;)
    value = (value << 8U) | static_cast<std::uint8_t>(bytes[index]);
  return value;
}

Thrift footer_of(const std::string& file) {
  REQUIRE((file.starts_with("PAR1") && file.ends_with("PAR1")));
  const std::size_t size = number_in(file.substr(file.size() - 8, 4));
  std::string_view footer = std::string_view(file).substr(file.size() - 8 - size, size);
  Thrift result = Thrift::read(footer, 12);
  CHECK(footer.empty());
  return result;
}

constexpr std::uint64_t kKernelData = 0xFFFF'8000'0000'0000;

// A record each microsecond. Every third has no data address, and the others have both kinds, at random.
Buffer recording(std::uint64_t count) {
  Random random(3);
  std::vector<SpeRecord> records;
  for (std::uint64_t index = 0; index < count; ++index) {
    records.push_back({.pc = 0x40'0000 + (4 * random.below(100)),
                       .context = 100,
                       .operation = spe_op::kLoad,
                       .total_latency = random.below(500),
                       .timestamp = 1000 * (index + 1)});
    if (index % 3 != 0)
      records.back().data_address = (index % 3 == 1 ? 0x1000 : kKernelData) + random.below(1U << 30U);
  }
  PerfStream stream = spe_stream();
  stream.exec({.time = 1}, "a,\"b\"").fragment({.time = 1000 * (count + 1)}, spe_bytes(records));
  return stream.round().pipe();
}

}  // namespace

TEST_CASE("Parquet's footer has the types, nulls and bounds of the rows", "[parquet]") {
  const Thrift footer =
      footer_of(output_of(tracepipe({"-o", "parquet:-", "-F", "time,addr,comm"}), recording(3000)));
  CHECK(footer[3].number == 3000);
  CHECK(footer[2][1][4].bytes == "time");
  CHECK(footer[2][2][6].number == 14);  // UINT_64
  CHECK(footer[2][3][1].number == 6);   // BYTE_ARRAY
  const auto statistics = [&](std::size_t column) { return footer[4][0][1][column][3][12]; };
  CHECK(number_in(statistics(0)[6].bytes) == 1000);
  CHECK(number_in(statistics(0)[5].bytes) == 3'000'000);
  CHECK(statistics(1)[3].number == 1000);
  CHECK(number_in(statistics(1)[5].bytes) >= kKernelData);
  CHECK(statistics(2)[5].bytes == "a,\"b\"");
}

TEST_CASE("a Parquet folder has a whole file for each period, even after a kill", "[parquet]") {
  const TempDir dir;
  const std::string folder = dir / "rows/";
  const auto rows_in_folder = [&] {
    std::vector<std::uint64_t> rows;
    for (const std::string& name : exists(folder) ? list_folder(folder) : Strings{}) {
      if (name.ends_with(".parquet")) rows.push_back(footer_of(read_file(folder + name))[3].number);
    }
    return rows;
  };
  // Input stays open, so only the quiet ends the last period.
  Child child(tracepipe({"-o", "parquet:" + folder, "--rotate", "1ms", "--window", "0", "--flush", "50ms"}));
  child.feed(recording(3500));
  CHECK(eventually([&] {
    const std::vector<std::uint64_t> rows = rows_in_folder();
    return std::accumulate(rows.begin(), rows.end(), std::uint64_t{0}) == 3500;
  }));
  child.signal(SIGKILL);
  child.wait();
  CHECK(rows_in_folder().size() >= 4);
  CHECK(rows_in_folder().size() == list_folder(folder).size());
}

TEST_CASE("a command's table goes to Parquet in place of the samples", "[parquet]") {
  const TempDir dir;
  CHECK(
      output_of(tracepipe({"report", "--sort", "comm", "-o", dir / "table.parquet"}), recording(30)).empty());
  const Thrift footer = footer_of(dir.read("table.parquet"));
  CHECK(footer[3].number == 1);
  CHECK(footer[2][1][4].bytes == "comm");

  const std::string before = dir.write("before", recording(20));
  output_of(tracepipe({"diff", before, "-", "--sort", "comm", "-o", dir / "change.parquet"}), recording(30));
  CHECK(footer_of(dir.read("change.parquet"))[3].number == 1);
}

TEST_CASE("the rows of calls go to Parquet as they come", "[parquet]") {
  const TempDir dir;
  const Launch here{.folder = dir.path()};
  output_of(tracepipe_demo({"--size", "2", "--symfs", ".", "-o", "stream"}), {}, here);
  CHECK(output_of(tracepipe({"calls", "*", "stream", "--symfs", ".", "-o", "calls.parquet"}), {}, here)
            .empty());
  const Thrift footer = footer_of(dir.read("calls.parquet"));
  CHECK(footer[2][2][4].bytes == "duration");
  CHECK(footer[4].items.size() > 1);
  CHECK(footer[3].number + 1 ==
        lines_of(output_of(tracepipe({"calls", "*", "stream", "--symfs", ".", "--format", "csv"}), {}, here))
            .size());
}

TEST_CASE("DuckDB reads the same rows from Parquet as from CSV", "[parquet]") {
  SKIP_UNLESS(has_tool("duckdb"), has_tool("micromamba")
                                      ? "duckdb is not installed; scripts/test-heavy.sh installs it"
                                      : "duckdb comes from conda-forge, and micromamba is not installed");
  const TempDir dir;
  output_of(tracepipe({"-o", "a.parquet", "-o", "a.csv", "-F", "time,ip,addr,total_lat,comm,late"}),
            recording(70'000), {.folder = dir.path()});
  const std::string query =
      "SELECT count(*) FROM (FROM 'a.parquet' INTERSECT SELECT time::BIGINT, ip::UBIGINT, "
      "addr::UBIGINT, "
      "total_lat::BIGINT, comm, late::BOOLEAN FROM read_csv('a.csv', all_varchar = true))";
  CHECK(output_of({"duckdb", "-csv", "-noheader", "-c", query}, {}, {.folder = dir.path()}) == "70000\n");
}
