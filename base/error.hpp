#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tracepipe {

enum class ExitStatus : std::uint8_t {
  ok = 0,
  system_failed = 1,  // An output or the system failed.
  bad_usage = 2,      // Bad usage, or input that is no recording.
  damaged_input = 3,  // Cut off, corrupt, or trace of which nothing could be decoded.
};

// A fault that ends a command. The message names the cause and what to do.
// Damaged trace is no Error: it becomes a gap, and decoding goes on.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message) : std::runtime_error(message), status_(status) {}

  [[nodiscard]] ExitStatus status() const { return status_; }

  // For a complaint that is beside the point if the input broke off before its first sample.
  [[nodiscard]] Error for_lack_of_samples() const {
    Error marked = *this;
    marked.lacks_samples_ = true;
    return marked;
  }
  [[nodiscard]] bool lacks_samples() const { return lacks_samples_; }

 private:
  ExitStatus status_;
  bool lacks_samples_ = false;
};

// "WHAT: No space left on device", from an errno value.
[[nodiscard]] Error os_error(std::string_view what, int code, ExitStatus status = ExitStatus::system_failed);

}  // namespace tracepipe
