// The encoders in this folder share no code with the product, so that a mistake cannot cancel out.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace synth {

using Buffer = std::vector<std::uint8_t>;
using View = std::span<const std::uint8_t>;

// Appends the low `size` bytes of `value`, little-endian.
inline void put(Buffer& out, std::uint64_t value, unsigned size = 8) {
  for (unsigned index = 0; index < size; ++index, value >>= 8U)
    out.push_back(static_cast<std::uint8_t>(value));
}

inline void overwrite(Buffer& out, std::size_t at, std::uint64_t value, unsigned size = 8) {
  for (unsigned index = 0; index < size; ++index, value >>= 8U)
    out.at(at + index) = static_cast<std::uint8_t>(value);
}

inline void append(Buffer& out, View bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

inline void pad_to(Buffer& out, std::size_t multiple) {
  out.resize((out.size() + multiple - 1) / multiple * multiple);
}

[[nodiscard]] inline View view_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

[[nodiscard]] inline std::string_view text_of(View bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[nodiscard]] inline Buffer from_hex(std::string_view hex) {
  const auto digit = [](char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; };
  Buffer bytes;
  for (std::size_t at = 0; at + 1 < hex.size(); at += 2) {
    bytes.push_back(static_cast<std::uint8_t>((digit(hex[at]) * 16) + digit(hex[at + 1])));
  }
  return bytes;
}

}  // namespace synth
