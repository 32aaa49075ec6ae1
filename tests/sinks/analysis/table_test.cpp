#include "base/names.hpp"
#include "sinks/analysis/result_table.hpp"
#include "tests/catch.hpp"
#include "tests/support/text.hpp"

using namespace tracepipe;
using namespace support;
using namespace std::chrono_literals;

TEST_CASE("one table reads as text, CSV and JSON", "[table]") {
  std::array tables{ResultTable()};
  ResultTable& table = tables.front();
  table.add_column({"name", "Name"});
  table.add_column({"change", "Change", CellType::count});
  table.add_column({"duration", "Took", CellType::duration});
  table.add_column({"", "Share", CellType::percent});
  table.add_column({"ip", "", CellType::address});
  table.add_row({"=a,\"b\"", -1234, std::chrono::nanoseconds(1500), Cell::percent(1, 8), 0x10U});
  table.add_row({std::string{'x', '\xe2', '\x80', '\xae'}, 5U, Cell(), Cell::percent(0, 0), 0x20U});
  table.add_remark({}, "(more)");
  CHECK(table.text() ==
        "  Name           Change    Took  Share\n"
        "  =a,\"b\"         -1,234  1.5 us  12.5%\n"
        "  x\\xe2\\x80\\xae       5       -      -\n"
        "  (more)\n");
  CHECK(format_tables({}, tables, TableFormat::csv) ==
        "name,change,duration,ip\n\"'=a,\"\"b\"\"\",-1234,1500,0x10\nx\\xe2\\x80\\xae,5,,0x20\n");
  CHECK(contains(format_tables({}, tables, TableFormat::json),
                 R"({"name": "=a,\"b\"","change": -1234,"duration": 1500,"ip": "0x10"},)"));
}

TEST_CASE("a header's wall clock spans recordings whose own clocks differ", "[table]") {
  HeaderTracker tracker;
  const auto record = [&](Time time, std::optional<std::chrono::seconds> wall) {
    tracker.begin({});
    if (wall) tracker.anchor({.time = time, .wall = WallTime(*wall)});
    tracker.note_time(time + 1s);
    return tracker.header({}).time;
  };
  CHECK(record(100s, 5000s).wall_time_of(110s) == WallTime(5010s));
  const TimeCovered after_reboot = record(7s, 9000s);
  CHECK(after_reboot.wall == std::pair(WallTime(5001s), WallTime(9001s)));
  CHECK(!after_reboot.wall_time_of(8s));
  CHECK(!record(9s, std::nullopt).wall);
}

TEST_CASE("names are matched, split and suggested as people type them", "[table]") {
  for (const char* pattern : {"abcabd", "*", "a*d", "*ab*ab*", "abc*abd"})
    CHECK(matches_pattern(pattern, "abcabd"));
  for (const char* pattern : {"abc", "b*", "*c", "abca*abd", "a?cabd"})
    CHECK(!matches_pattern(pattern, "abcabd"));
  CHECK(matches_pattern(pattern_for("V::operator*"), "V::operator*"));
  CHECK(!matches_pattern(pattern_for("V::operator*"), "V::operator+"));
  CHECK(matches_pattern(R"(*<char\*>::at)", "vector<char*>::at"));
  CHECK(matches_function("write", "write@@GLIBC_2.17"));
  CHECK(!matches_function("write", "write@plt"));
  CHECK(split_list("map<a, b>::at, operator<,,x") == Strings{"map<a, b>::at", "operator<", "x"});
  CHECK(did_you_mean("PRASE", Strings{"main", "parse"}) == "; did you mean parse?");
  CHECK(did_you_mean("parse", Strings{"main", "json::parse"}) == "; did you mean json::parse?");
  CHECK(did_you_mean("colour", Strings{"main", "parse"}).empty());
}
