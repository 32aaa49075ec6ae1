#pragma once

#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace tracepipe {

// Text that is built by hand: a general formatter costs several times as much per row.
class TextBuffer {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::string_view from(std::size_t start) const {
    return {bytes_.data() + start, size_ - start};
  }
  void cut_to(std::size_t size) { size_ = size; }

  void put(char character) {
    *room(1) = character;
    ++size_;
  }
  void put(std::string_view text) {
    if (!text.empty()) std::memcpy(room(text.size()), text.data(), text.size());
    size_ += text.size();
  }
  void fill(char character, std::size_t count) {
    std::memset(room(count), character, count);
    size_ += count;
  }
  // Spaces that bring something of `length` up to `width`.
  void pad(std::size_t length, std::size_t width) {
    if (length < width) fill(' ', width - length);
  }

  template <std::integral Number>
  void decimal(Number value) {
    char* const start = room(kLongestNumber);
    size_ += static_cast<std::size_t>(std::to_chars(start, start + kLongestNumber, value).ptr - start);
  }
  template <std::integral Number>
  void decimal(Number value, std::size_t width, char filler = ' ') {
    const std::size_t start = size_;
    decimal(value);
    const std::size_t length = size_ - start;
    if (length >= width) return;
    fill(filler, width - length);
    std::memmove(&bytes_[size_ - length], &bytes_[start], length);
    std::memset(&bytes_[start], filler, width - length);
  }

  void hex(std::uint64_t value) {
    const unsigned digits = hex_digits(value);
    value <<= 64 - (4 * digits);
    const std::uint64_t halves[] = {spell(value >> 32U), spell(value & 0xFFFF'FFFFU)};
    std::memcpy(room(sizeof halves), halves, sizeof halves);
    size_ += digits;
  }
  void hex16(std::uint64_t value) {
    std::memset(room(16), ' ', 16);
    size_ += 16 - hex_digits(value);
    hex(value);
  }
  void hex0x(std::uint64_t value) {
    put("0x");
    hex(value);
  }

 private:
  static constexpr std::size_t kLongestNumber = 20;

  static unsigned hex_digits(std::uint64_t value) {
    return (static_cast<unsigned>(std::bit_width(value | 1U)) + 3) / 4;
  }

  // The eight hex digits of a 32-bit number, all at once, in the order of memory.
  static std::uint64_t spell(std::uint64_t value) {
    static_assert(std::endian::native == std::endian::little);
    constexpr std::uint64_t kOnes = 0x0101'0101'0101'0101;
    value = ((value >> 16U) | (value << 32U)) & 0x0000'FFFF'0000'FFFF;
    value = ((value >> 8U) | (value << 16U)) & 0x00FF'00FF'00FF'00FF;
    value = ((value >> 4U) | (value << 8U)) & (0x0F * kOnes);
    const std::uint64_t letters = ((value + (6 * kOnes)) >> 4U) & kOnes;
    return value + ('0' * kOnes) + (letters * ('a' - '0' - 10));
  }

  char* room(std::size_t count) {
    if (size_ + count >= bytes_.size()) [[unlikely]]
      grow(count);
    return bytes_.data() + size_;
  }
  [[gnu::noinline]] void grow(std::size_t count) { bytes_.resize((2 * (size_ + count)) + 1); }

  std::vector<char> bytes_;
  std::size_t size_ = 0;
};

}  // namespace tracepipe
