// How the capture is doing, in the words that `top` and the page share.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "live/model/rolling_profile.hpp"

namespace tracepipe {

struct Fact {
  std::string label;
  std::string value;
  bool alarming = false;
};

class Vitals {
 public:
  void add(const Update& update);

  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] const Seconds& seconds() const { return seconds_; }

  // "ETM on HOST", as far as that is known.
  [[nodiscard]] std::string source() const;
  // "last 5 s", "5 s up to 12 s ago" or "whole capture".
  [[nodiscard]] std::string describe(Scope scope) const;
  [[nodiscard]] std::vector<Fact> facts() const;
  // What the user should know or do, most pressing first. Safe to print.
  [[nodiscard]] std::vector<std::string> notices() const;
  [[nodiscard]] std::optional<std::string> why_silent() const;

 private:
  // Running totals at one moment. The difference of two gives rates.
  struct Reading {
    Instant at;
    std::uint64_t input_bytes = 0;
    std::uint64_t samples = 0;
  };

  void add_seconds(const Update& update);
  [[nodiscard]] std::optional<std::string> why_uncounted() const;

  Status status_;
  Recording recording_;
  Reading now_;
  std::deque<Reading> readings_;  // About one a second.
  Seconds seconds_;
  bool timed_ = false;  // If not, the seconds are those in which the input came.
  std::uint64_t placed_bytes_ = 0;
  std::string failure_;
  std::optional<Instant> started_;
  std::optional<Instant> newest_sample_;
  bool ended_ = false;
};

// "9,999", "12.3k", "4.56G"
[[nodiscard]] std::string format_roughly(std::uint64_t count);

}  // namespace tracepipe
