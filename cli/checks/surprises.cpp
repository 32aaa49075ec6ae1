#include <fmt/core.h>

#include <algorithm>

#include "base/names.hpp"
#include "cli/checks/checks.hpp"
#include "cli/console.hpp"
#include "cli/outputs.hpp"
#include "sinks/analysis/phrases.hpp"
#include "store/time_selection.hpp"

namespace tracepipe {
namespace {

// Suffixes that promise a format, whether or not it is one of ours.
constexpr std::string_view kWellKnown =
    "json,sqlite,sqlite3,db,sql,duckdb,xml,yaml,yml,toml,tsv,xls,xlsx,ods,htm,html,svg,png,pdf,md,log,arrow,"
    "feather,"
    "avro,orc,parquet,gz,xz,bz2,zip,tar,pb,prof,profdata,afdo,fdata,info,ctf,dot,speedscope,txt,ndjson,data";

// The format that a path seems to name, as "out.json", "csv" and "CSV:out" do. Empty if there is none.
std::string seeming_format(const std::string& path) {
  const std::string name = lower_case(path.substr(path.find_last_of('/') + 1));
  const std::string word = name.find(':') != std::string::npos ? name.substr(0, name.find(':'))
                                                               : name.substr(name.find_last_of('.') + 1);
  const bool is_suffix = name.ends_with("." + word);
  const bool known = find_format(word) != nullptr || word == "json" ||
                     (is_suffix && std::ranges::count(split_list(kWellKnown), word) != 0);
  return known && !path.starts_with("/dev/") ? word : "";
}

void check_output(const OutputSpec& output, const SessionPlan& plan) {
  const bool rows = output.format == "text" || output.format == "csv" || output.format == "jsonl" ||
                    (output.format == "parquet" && output.path.ends_with('/'));
  const bool oddly_named = output.format == "tpz" && !output.path.ends_with(".tpz");
  if (plan.use_of_stdout == SessionPlan::Stdout::at_end && (rows || oddly_named) &&
      output.path != "/dev/null") {
    say_warning(
        fmt::format("-o {} gets {}, not the report, which goes to stdout. To save that, give no -o, and add "
                    "`> {}`; --format chooses text, csv or json",
                    output.path, rows ? "raw rows, one for each sample" : "the stored samples", output.path));
  }
}

// As "i10us" has, or "i5t" for ticks.
bool period_has_time_unit(std::string_view letters) {
  const std::size_t digits = letters.find('i') + 1;
  const std::size_t end = letters.find_first_not_of("0123456789", digits);
  if (digits == 0 || end == digits || end == std::string_view::npos) return false;
  const std::string_view unit = letters.substr(end, 2);
  return unit == "ms" || unit == "us" || unit == "ns" || unit.front() == 't';
}

bool starts_with_time_of_day(std::string_view text) { return trimmed(text).find(':') <= 2; }

void check_time(const std::string& time) {
  const tpz::TimeSelection selection(time);
  if (const std::size_t comma = time.find(','); comma != std::string::npos) {
    const tpz::TimeRange range = selection.wanted_of({.wall_offset = 0});
    if (comma != 0 && starts_with_time_of_day(time.substr(comma + 1)) &&
        range.to - range.from > std::chrono::days(1))
      say_warning(
          fmt::format("--time {}: its end has no date, and so is today; give both ends a date", time));
  }
  if (!selection.lacks_end()) return;
  if (const std::size_t dash = time.find('-'); dash != std::string::npos && starts_with_time_of_day(time)) {
    say_warning(fmt::format("--time {0} means from {1} on, in the time zone -{2}. For a range, give {1},{2}",
                            time, time.substr(0, dash), time.substr(dash + 1)));
    return;
  }
  const bool wall = selection.form() == tpz::TimeSelection::Form::wall_clock;
  say_warning(
      fmt::format("--time {0} means from then on, to the end. For one {1} give {0}+1{2}; a comma after it, "
                  "as in `{0},`, says that the open end is meant",
                  time, wall ? "minute" : "second", wall ? "m" : "s"));
}

}  // namespace

void warn_of_output_name(const std::string& typed, const OutputSpec& output) {
  const std::string uncompressed = typed.ends_with(".zst") ? typed.substr(0, typed.rfind('.')) : typed;
  const bool chose_format = output_value(uncompressed, "null").format != "null" || output.format == "null";
  if (chose_format) return;
  const std::string seeming = seeming_format(uncompressed);
  if (seeming.empty() || (output.format == "text" && (seeming == "log" || seeming == "txt"))) return;
  say_warning(
      fmt::format("-o {} writes the format {} to a file of that name. To choose one, give FORMAT:PATH, as in "
                  "-o {}:FILE; the formats are {}",
                  typed, output.format, find_format(seeming) != nullptr ? seeming : "jsonl",
                  listed(format_names(), "and")));
}

void warn_of_surprises(const Options& options, const SessionPlan& plan) {
  for (const OutputSpec& output : options.outputs) check_output(output, plan);
  check_time(options.time);
  if (options.itrace && period_has_time_unit(options.itrace->text)) {
    say_warning(
        fmt::format("--itrace={}: the period counts instructions whatever its unit, as in perf's Arm "
                    "decoders, so this is every {}",
                    options.itrace->text, counted(options.itrace->instruction_period, "instruction")));
  }
}

}  // namespace tracepipe
