// Times are stored as steps from the one before, in a unit that divides them: a hardware clock's tick.
#pragma once

#include <numeric>

#include "store/tpz/column.hpp"

namespace tracepipe::tpz {

class TimeWriter {
 public:
  TimeWriter(ColumnWriter& first, ColumnWriter& rest) : first_(first), rest_(rest) {}

  void write(Time time) {
    const std::uint64_t step = time.count() - last_;
    last_ = time.count();
    if (step < kLongestStep && step % unit_ == 0) [[likely]] {
      first_.byte(first_of_split((step / unit_) + 1, rest_));
      return;
    }
    if (step < kLongestStep) unit_ = unit_ == kUnknownUnit ? step : std::gcd(unit_, step);
    first_.byte(0);
    rest_.difference(step);
    rest_.varint(unit_);
  }

  // The same for many, whose range it adds to `range`.
  template <class Item, class TimeOf>
  void write_each(std::span<const Item> items, TimeOf time_of, TimeRange& range) {
    for (auto next = items.begin(); next != items.end();) {
      // An odd step can go backwards. Those that follow it here only go forwards.
      range.include(time_of(*next));
      write(time_of(*next++));
      std::uint8_t* out = first_.room_for(items.size());
      const std::uint64_t unit = unit_;
      // Divides a multiple of the unit exactly, and far sooner than a division would.
      const std::uint64_t inverse = (kLongestStep / unit) + 1;
      std::uint64_t last = last_;
      for (; next != items.end(); ++next) {
        const std::uint64_t time = time_of(*next).count();
        const std::uint64_t units = (time - last) * inverse / kLongestStep;
        if (time < last || time - last >= kLongestStep || units * unit != time - last) break;
        *out++ = first_of_split(units + 1, rest_);
        last = time;
      }
      first_.wrote_up_to(out);
      range.include(Time{last_ = last});
    }
  }

  // Looks for the unit afresh, so that one odd time does not spoil it for long.
  void forget_unit() {
    if (unit_ == 1) unit_ = kUnknownUnit;
  }

 private:
  // Steps backwards and the first of a chapter are longer, and say nothing about the tick.
  static constexpr std::uint64_t kLongestStep = std::uint64_t{1} << 32U;
  // Divides only 0, which reads the same in any unit.
  static constexpr std::uint64_t kUnknownUnit = kLongestStep;

  ColumnWriter& first_;
  ColumnWriter& rest_;
  std::uint64_t last_ = 0;
  std::uint64_t unit_ = kUnknownUnit;
};

class TimeReader {
 public:
  TimeReader(ColumnReader& first, ColumnReader& rest) : first_(first), rest_(rest) {}

  Time read() {
    if (const std::uint64_t code = first_.split(rest_); code != 0) [[likely]] {
      last_ += (code - 1) * unit_;
    } else {
      last_ += rest_.difference();
      unit_ = rest_.varint();
    }
    return Time{last_};
  }

 private:
  ColumnReader& first_;
  ColumnReader& rest_;
  std::uint64_t last_ = 0;
  std::uint64_t unit_ = 1;
};

}  // namespace tracepipe::tpz
