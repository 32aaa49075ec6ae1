// Telling what an input is, and saying so when it cannot be read.
#pragma once

#include "ingest/error.hpp"
#include "ingest/types.hpp"

namespace tracepipe {

inline constexpr std::string_view kPerfMagic = "PERFILE2";

// Whether every byte could be part of a message on a terminal.
[[nodiscard]] bool is_text(Bytes bytes);

// The refusal of an input that opens with `first_bytes` and is no recording.
[[nodiscard]] Error not_a_recording(Bytes first_bytes);

// Notices a stream that passed through a terminal, which turns each LF into CR LF.
class TerminalDamage {
 public:
  void watch(Bytes bytes);
  [[nodiscard]] bool likely() const { return after_return_ > 0 && bare_ == 0; }
  [[nodiscard]] static Error refusal();

 private:
  std::size_t watched_ = 0;
  std::size_t after_return_ = 0;
  std::size_t bare_ = 0;
  std::uint8_t previous_ = 0;
};

}  // namespace tracepipe
