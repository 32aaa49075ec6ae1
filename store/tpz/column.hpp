// One column of a frame, and the ways in which numbers are spelled in it.
#pragma once

#include <cstring>
#include <limits>
#include <memory>
#include <string_view>

#include "base/byte_cursor.hpp"
#include "store/tpz/frame.hpp"

namespace tracepipe::tpz {

// Differences wrap around, and zigzag makes the small ones of either sign small numbers.
[[nodiscard]] constexpr std::uint64_t zigzag(std::uint64_t difference) {
  return (difference << 1U) ^ (0 - (difference >> 63U));
}
[[nodiscard]] constexpr std::uint64_t unzigzag(std::uint64_t code) {
  return (code >> 1U) ^ (0 - (code & 1U));
}

// Divides a difference by a power of two, keeping its sign.
[[nodiscard]] constexpr std::uint64_t signed_shift(std::uint64_t difference, unsigned bits) {
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(difference) >> bits);
}

inline constexpr std::size_t kMostVarintBytes = 10;

inline std::uint8_t* put_varint(std::uint8_t* at, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) *at++ = static_cast<std::uint8_t>(value | 0x80U);
  *at++ = static_cast<std::uint8_t>(value);
  return at;
}

// A split number has exactly one byte in its own column, which suits zstd's coding of single bytes.
// From this value on, that byte holds only the low four bits, and the rest goes to another column.
inline constexpr unsigned kFirstSplitValue = 240;

class ColumnWriter {
 public:
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end_ - data_.get()); }
  [[nodiscard]] Bytes bytes() const { return {data_.get(), size()}; }
  void clear();

  // For hot loops: write up to `count` bytes at the result, then say where they ended.
  [[nodiscard]] std::uint8_t* room_for(std::size_t count) {
    if (static_cast<std::size_t>(limit_ - end_) < count) [[unlikely]] {
      grow(count);
    }
    return end_;
  }
  void wrote_up_to(std::uint8_t* end) { end_ = end; }

  void byte(std::uint64_t value) {
    std::uint8_t* at = room_for(1);
    end_ = at + 1;
    *at = static_cast<std::uint8_t>(value);
  }
  void varint(std::uint64_t value) { end_ = put_varint(room_for(kMostVarintBytes), value); }
  void repeat_varint(std::uint64_t value, std::size_t times);
  void difference(std::uint64_t value) { varint(zigzag(value)); }
  // A Pid, a Tid or a Cpu, of which -1 is "none".
  template <class Id>
  void id(Id value) {
    varint(static_cast<std::uint32_t>(raw(value)) + 1U);
  }
  void append(Bytes bytes);
  // Cuts off what is longer than `most`.
  void text(std::string_view text, std::size_t most = kMostTextBytes);

 private:
  void grow(std::size_t count);

  std::unique_ptr<std::uint8_t[]> data_;
  std::uint8_t* end_ = nullptr;
  std::uint8_t* limit_ = nullptr;
};

// Returns a split number's own byte.
[[nodiscard]] inline std::uint8_t first_of_split(std::uint64_t value, ColumnWriter& rest) {
  if (value >= kFirstSplitValue) [[unlikely]] {
    rest.varint((value - kFirstSplitValue) >> 4U);
    value = kFirstSplitValue | (value & 0xFU);
  }
  return static_cast<std::uint8_t>(value);
}

// Throws Malformed where a column ends early or a value is out of range.
class ColumnReader {
 public:
  ColumnReader() = default;
  explicit ColumnReader(Bytes bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  [[nodiscard]] bool empty() const { return at_ == end_; }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end_ - at_); }
  [[nodiscard]] Bytes rest() const { return {at_, size()}; }

  std::uint8_t byte() {
    require(!empty(), "a column ends early");
    return *at_++;
  }
  std::uint64_t varint() {
    std::uint64_t value = byte();
    if (value < 0x80) return value;
    value &= 0x7FU;
    for (unsigned shift = 7; shift < 64; shift += 7) {
      const std::uint64_t next = byte();
      value |= (next & 0x7FU) << shift;
      if (next < 0x80) return value;
    }
    throw Malformed{"a number is too long"};
  }
  // For a column in which varints of one and of two bytes mix unpredictably.
  std::uint64_t mixed_varint() {
    if (size() < 2) return varint();
    const std::uint64_t two = load<std::uint16_t>(at_);
    if ((two & 0x8080U) == 0x8080U) [[unlikely]] {
      return varint();
    }
    const std::uint64_t continues = (two >> 7U) & 1U;
    at_ += 1 + continues;
    return (two & 0x7FU) | ((two >> 1U) & 0x3F80U & (0 - continues));
  }
  std::uint64_t difference() { return unzigzag(varint()); }
  std::uint64_t split(ColumnReader& rest) {
    const std::uint64_t first = byte();
    return first < kFirstSplitValue ? first : first + (rest.varint() << 4U);
  }
  // At most 8.
  std::uint64_t low_bytes(unsigned count) {
    if (size() >= sizeof(std::uint64_t)) [[likely]] {
      // One load and a mask, as the count cannot be predicted. Two shifts, as it can be 8.
      const auto word = load<std::uint64_t>(at_);
      at_ += count;
      return word & ~(~std::uint64_t{0} << (4 * count) << (4 * count));
    }
    std::uint64_t value = 0;
    for (unsigned shift = 0; const std::uint64_t part : take(count)) {
      value |= part << shift;
      shift += 8;
    }
    return value;
  }

  template <class Number = std::uint32_t>
  Number at_most(std::uint64_t most = std::numeric_limits<Number>::max()) {
    const std::uint64_t value = varint();
    require(value <= most, "a number is out of range");
    return static_cast<Number>(value);
  }
  template <class Enum>
  Enum up_to(Enum last) {
    return at_most<Enum>(raw(last));
  }
  template <class Id>
  Id id() {
    return Id{static_cast<std::int32_t>(at_most() - 1U)};
  }
  // The length of a list whose entries follow in this column.
  std::uint32_t count(std::size_t most) { return at_most(std::min(most, size())); }

  Bytes take(std::uint64_t count) {
    require(count <= size(), "a column ends early");
    at_ += count;
    return {at_ - count, count};
  }
  std::string_view text(std::size_t most = kMostTextBytes) { return as_text(take(at_most(most))); }

 private:
  const std::uint8_t* at_ = nullptr;
  const std::uint8_t* end_ = nullptr;
};

}  // namespace tracepipe::tpz
