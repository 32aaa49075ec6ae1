#include "cli/console.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include <mutex>
#include <set>

#include "base/output_file.hpp"
#include "base/printable.hpp"
#include "base/units.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kEraseLine = "\r\x1b[K";

void to_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

std::string progress_bar(std::uint64_t done, std::uint64_t total) {
  constexpr std::size_t kWidth = 16;
  const double share = total == 0 ? 1 : std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  return fmt::format("[{:<{}}] {:3.0f}%  ", std::string(static_cast<std::size_t>(share * kWidth), '#'),
                     kWidth, 100 * share);
}

}  // namespace

void say(std::string_view message) { to_stderr("tracepipe: " + printable(message) + "\n"); }

void say_warning(const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.insert(warning).second) say("warning: " + warning);
}

void write_whole(const std::string& path, std::string_view contents) {
  OutputFile file(path);
  file.write(contents);
  file.close();
}

void Console::erase_line() {
  if (std::exchange(line_shown_, false)) to_stderr(kEraseLine);
}

void Console::show_warnings(const Status& status) {
  for (; warnings_shown_ < status.warnings.size(); ++warnings_shown_) {
    erase_line();
    say_warning(status.warnings[warnings_shown_]);
  }
}

std::string Console::line_for(const Status& status) {
  const Counters& counters = status.counters;
  const std::chrono::duration<double> elapsed = Clock::now() - rate_since_;
  if (elapsed >= 1s || !bytes_per_second_) {
    bytes_per_second_ =
        static_cast<double>(counters.input_bytes - std::min(counters.input_bytes, bytes_then_)) /
        elapsed.count();
  }
  if (elapsed >= 1s) {
    rate_since_ = Clock::now();
    bytes_then_ = counters.input_bytes;
  }
  if (status.silent_for >= 3s) {
    return fmt::format("{} samples; silent for {} s: perf waits for a half-full ring (see --control)",
                       format_count(counters.samples), status.silent_for / 1s);
  }
  std::string line = input_size_ ? progress_bar(counters.input_bytes, *input_size_) : "";
  line += fmt::format("{:.1f} MB/s in, {} samples, {} stored", *bytes_per_second_ / 1e6,
                      format_count(counters.samples), format_size(counters.stored_bytes));
  if (!input_size_) line += ", lag " + format_duration(status.lag);
  line += fmt::format(", {} gaps", format_count(counters.total_gaps()));
  if (status.ring_holds) line += ", ring holds " + format_duration(*status.ring_holds);
  return line;
}

void Console::flush(const Status& status) {
  show_warnings(status);
  if (!status_line_ || status.input_ended) return erase_line();
  to_stderr(std::string(kEraseLine) + line_for(status).substr(0, terminal_width() - 1));
  line_shown_ = true;
}

void Console::finish(const Status& status) {
  show_warnings(status);
  erase_line();
}

}  // namespace tracepipe
