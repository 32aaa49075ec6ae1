#pragma once

#include <string_view>

#include <set>

#include "store/tpz/frame.hpp"

namespace tracepipe::tpz {

// Summaries count this stream's samples from before `until`, so those are not wanted again.
struct Summarised {
  std::uint32_t stream = 0;
  Time until = kNoTime;
  std::set<std::uint32_t> whole_streams;  // Nor is any sample of these.
};

// What --time asks for, and what that means for each frame.
class TimeSelection {
 public:
  enum class Form : std::uint8_t { everything, perf_clock, wall_clock, last };

  // Throws an Error for bad syntax.
  explicit TimeSelection(std::string_view typed, Summarised summarised = {});

  [[nodiscard]] Form form() const { return form_; }
  // One time with no comma and no length, which means from then on.
  [[nodiscard]] bool lacks_end() const { return lacks_end_; }
  // Whether samples that are yet to be recorded can be wanted. An end on perf's clock is taken to be past.
  [[nodiscard]] bool reaches_future() const;

  // For Form::last, show it the input's final frames in order, before asking what is wanted.
  void survey(const FrameHeader& header);
  [[nodiscard]] bool knows_end() const { return end_.has_value(); }

  // On perf's clock, as it ran for this frame. Empty if the frame cannot be placed.
  [[nodiscard]] TimeRange wanted_of(const FrameHeader& header) const;

 private:
  struct End {
    std::uint32_t stream = 0;
    Time time{};
    std::optional<std::int64_t> wall_offset;
  };

  [[nodiscard]] TimeRange typed_range(const FrameHeader& header) const;

  Summarised summarised_;
  Form form_ = Form::everything;
  TimeRange range_ = kAllTime;  // For Form::wall_clock, since 1970.
  Time length_{};
  bool lacks_end_ = false;
  std::optional<End> end_;
};

}  // namespace tracepipe::tpz
