#include "store/time_selection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <string>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/units.hpp"

namespace tracepipe::tpz {
namespace {

constexpr std::uint64_t kNanosPerSecond = 1'000'000'000;

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// Takes exactly `width` digits, whose value is at most `most`.
bool take_field(std::string_view& text, std::size_t width, int most, int& value) {
  if (text.size() < width || text[0] == '-') return false;
  const std::string_view field = text.substr(0, width);
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (error != std::errc{} || end != field.data() + field.size() || value > most) return false;
  text.remove_prefix(width);
  return true;
}

// The same for one digit or two.
bool take_short_field(std::string_view& text, int most, int& value) {
  const bool two = text.size() > 1 && text[1] >= '0' && text[1] <= '9';
  return take_field(text, two ? 2 : 1, most, value);
}

// Takes ".5" and the like, if it is there. Doubles would lose nanoseconds.
bool take_fraction(std::string_view& text, std::uint64_t& nanoseconds) {
  if (!take(text, ".")) return true;
  std::string digits(take_digits(text));
  if (digits.empty() || digits.size() > 9) return false;
  digits.resize(9, '0');
  nanoseconds = std::stoull(digits);
  return true;
}

std::optional<Time> parse_seconds(std::string_view text) {
  const std::string_view digits = take_digits(text);
  std::uint64_t seconds = 0;
  std::uint64_t fraction = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), seconds).ec != std::errc{} ||
      seconds >= kEndOfTime.count() / kNanosPerSecond || !take_fraction(text, fraction) || !text.empty()) {
    return std::nullopt;
  }
  return Time{(seconds * kNanosPerSecond) + fraction};
}

bool take_date(std::string_view& text, std::tm& parts) {
  int year = 0;
  int month = 0;
  const std::string_view separator = text.substr(4, 1);
  if (!take_field(text, 4, 2261, year) || !take(text, separator) || !take_short_field(text, 12, month) ||
      !take(text, separator) || !take_short_field(text, 31, parts.tm_mday)) {
    return false;
  }
  parts.tm_year = year - 1900;
  parts.tm_mon = month - 1;
  return (std::chrono::year(year) / month / parts.tm_mday).ok();
}

bool take_time_of_day(std::string_view& text, std::tm& parts, std::uint64_t& fraction) {
  return take_short_field(text, 23, parts.tm_hour) && take(text, ":") &&
         take_field(text, 2, 59, parts.tm_min) &&
         (!take(text, ":") || (take_field(text, 2, 60, parts.tm_sec) && take_fraction(text, fraction)));
}

// Seconds east of UTC.
std::optional<int> parse_zone(std::string_view text) {
  if (text == "z") return 0;
  const bool west = take(text, "-");
  int hours = 0;
  int minutes = 0;
  if (!(west || take(text, "+")) || !take_field(text, 2, 23, hours)) return std::nullopt;
  take(text, ":");
  if (!text.empty() && (!take_field(text, 2, 59, minutes) || !text.empty())) return std::nullopt;
  return (west ? -60 : 60) * ((hours * 60) + minutes);
}

// "2026-03-01T14:05:00.5+01:00", less its zone, its date or its time of day; or "@SECONDS" since 1970.
std::optional<Time> parse_wall_time(std::string_view text) {
  if (take(text, "@")) return parse_seconds(text);
  std::tm parts{};
  std::uint64_t fraction = 0;
  const bool dated =
      text.size() > 4 && text.find_first_not_of("0123456789") == 4 && (text[4] == '-' || text[4] == '/');
  if (dated && !take_date(text, parts)) return std::nullopt;
  if ((!dated || take(text, "t") || take(text, " ")) && !take_time_of_day(text, parts, fraction)) {
    return std::nullopt;
  }
  const std::optional<int> zone = parse_zone(text);
  if (!zone && !text.empty()) return std::nullopt;
  if (!dated) {
    const std::time_t now = std::time(nullptr) + zone.value_or(0);
    std::tm today{};
    zone ? ::gmtime_r(&now, &today) : ::localtime_r(&now, &today);
    parts.tm_year = today.tm_year;
    parts.tm_mon = today.tm_mon;
    parts.tm_mday = today.tm_mday;
  }
  parts.tm_isdst = -1;
  const std::time_t seconds = zone ? ::timegm(&parts) - *zone : std::mktime(&parts);
  return seconds < 0 ? Time{} : Time{(static_cast<std::uint64_t>(seconds) * kNanosPerSecond) + fraction};
}

// Of "START+LENGTH". After a time of day, a number with no unit is a zone.
std::optional<Time> length_in(std::string_view text) {
  const std::size_t sign = text.rfind('+');
  if (sign == 0 || sign == std::string_view::npos) return std::nullopt;
  if (text.find(':') < sign && text.back() >= '0' && text.back() <= '9') return std::nullopt;
  return parse_duration(trimmed(text.substr(sign + 1)));
}

[[noreturn]] void refuse(std::string_view text, std::string_view why) {
  throw Error(ExitStatus::bad_usage,
              fmt::format("--time {}: {}. Give FROM,TO in perf's seconds (812.5,813) or on the wall clock "
                          "(2026-03-01T14:00,2026-03-01T14:05), either of which may be left out; a start and "
                          "a length (14:00+5m); or last:5m",
                          text, why));
}

Time magnitude(std::int64_t offset) {
  const auto bits = static_cast<std::uint64_t>(offset);
  return Time{offset < 0 ? 0 - bits : bits};
}

TimeRange on_perf_clock(TimeRange wall, std::int64_t wall_offset) {
  const Time shift = magnitude(wall_offset);
  if (wall_offset < 0) return {plus(wall.from, shift), plus(wall.to, shift)};
  if (wall.to < shift) return {};
  // Time 0 is no time, and so lies in no stretch of the wall clock.
  return {std::max(minus(wall.from, shift), Time{1}), wall.to - shift};
}

}  // namespace

TimeSelection::TimeSelection(std::string_view typed, Summarised summarised)
    : summarised_(std::move(summarised)) {
  const std::string lower = lower_case(typed);
  const std::string_view text = trimmed(lower);
  if (typed.empty()) return;
  if (std::string_view length = text; take(length, "last:") || take(length, "last ") || take(length, "-")) {
    const auto duration = parse_duration(length);
    if (!duration) refuse(typed, "that is no length of time");
    form_ = Form::last;
    length_ = Time{static_cast<std::uint64_t>(duration->count())};
    return;
  }

  const auto parse_end = [&](std::string_view end, Time& time) {
    if (end.empty()) return;
    const Form form =
        end.find_first_of("@:-/") == std::string_view::npos ? Form::perf_clock : Form::wall_clock;
    const std::optional<Time> parsed = form == Form::perf_clock ? parse_seconds(end) : parse_wall_time(end);
    if (!parsed) refuse(typed, fmt::format("\"{}\" is no time", end));
    if (form_ != Form::everything && form_ != form) refuse(typed, "its ends are on different clocks");
    form_ = form;
    time = *parsed;
  };
  const std::size_t comma = text.find(',');
  if (const std::optional length = comma == std::string_view::npos ? length_in(text) : std::nullopt) {
    if (*length == Time{}) refuse(typed, "its length is 0");
    parse_end(trimmed(text.substr(0, text.rfind('+'))), range_.from);
    range_.to = plus(range_.from, *length - Time{1});
    return;
  }
  parse_end(trimmed(text.substr(0, comma)), range_.from);
  if (comma != std::string_view::npos) parse_end(trimmed(text.substr(comma + 1)), range_.to);
  lacks_end_ = comma == std::string_view::npos;
  if (range_.empty()) refuse(typed, "it ends before it starts");
}

bool TimeSelection::reaches_future() const {
  return range_.to == kEndOfTime ||
         (form_ == Form::wall_clock && range_.to > Time(std::chrono::system_clock::now().time_since_epoch()));
}

void TimeSelection::survey(const FrameHeader& header) {
  if (end_ && header.sequence == 0 && header.stream == end_->stream) end_.reset();
  if (header.times.empty()) return;
  if (!end_ || end_->stream != header.stream) end_ = End{.stream = header.stream};
  end_->time = std::max(end_->time, header.times.latest_known());
  end_->wall_offset = header.wall_offset;
}

TimeRange TimeSelection::wanted_of(const FrameHeader& header) const {
  if (summarised_.whole_streams.contains(header.stream)) return {};
  TimeRange wanted = typed_range(header);
  if (header.stream == summarised_.stream) wanted.from = std::max(wanted.from, summarised_.until);
  return wanted;
}

TimeRange TimeSelection::typed_range(const FrameHeader& header) const {
  if (form_ == Form::wall_clock)
    return header.wall_offset ? on_perf_clock(range_, *header.wall_offset) : TimeRange{};
  // Streams after the end came while following.
  if (form_ != Form::last || !end_ || header.stream > end_->stream) return range_;
  if (header.stream == end_->stream) return {minus(end_->time, length_), kEndOfTime};

  // perf's clock may have started afresh since an earlier stream, so only the wall clock can tell.
  if (!header.wall_offset || !end_->wall_offset) return {};
  const Time shift = magnitude(*end_->wall_offset);
  const Time end = *end_->wall_offset < 0 ? minus(end_->time, shift) : plus(end_->time, shift);
  return on_perf_clock({minus(end, length_), end}, *header.wall_offset);
}

}  // namespace tracepipe::tpz
