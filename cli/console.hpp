#pragma once

#include <optional>

#include "decode/model/sink.hpp"

namespace tracepipe {

// "tracepipe: MESSAGE" on stderr, with names from the input made safe.
void say(std::string_view message);
// The same after "warning: ", but only once, even in a command that runs several sessions.
void say_warning(const std::string& warning);

// Writes a command's answer in one go; "-" is stdout. Throws an Error.
void write_whole(const std::string& path, std::string_view contents);

// Shows warnings as they arise, and on a terminal a status line, or a progress bar for a known size.
class Console final : public Sink {
 public:
  Console(bool status_line, std::optional<std::uint64_t> input_size)
      : status_line_(status_line), input_size_(input_size) {}
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override { erase_line(); }

  [[nodiscard]] bool takes_items() const override { return false; }
  [[nodiscard]] bool is_live() const override { return status_line_; }
  void consume(const Batch& /*batch*/, const Span& /*span*/) override {}
  void flush(const Status& status) override;
  void finish(const Status& status) override;

 private:
  using Clock = std::chrono::steady_clock;

  void show_warnings(const Status& status);
  [[nodiscard]] std::string line_for(const Status& status);
  void erase_line();

  bool status_line_;
  std::optional<std::uint64_t> input_size_;
  bool line_shown_ = false;
  std::size_t warnings_shown_ = 0;
  Clock::time_point rate_since_ = Clock::now();
  std::uint64_t bytes_then_ = 0;
  std::optional<double> bytes_per_second_;
};

}  // namespace tracepipe
