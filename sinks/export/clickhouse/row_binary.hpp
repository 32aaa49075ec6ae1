// ClickHouse's RowBinary: each row's values in the order of the columns, with no header.
#pragma once

#include <concepts>
#include <string>
#include <vector>

#include "base/byte_cursor.hpp"
#include "store/tpz/column.hpp"

namespace tracepipe::clickhouse {

// A value's C++ type must be its column's: std::uint32_t for UInt32 or DateTime, a vector for an Array.
class RowWriter {
 public:
  template <class... Values>
  RowWriter& add(const Values&... values) {
    (put(values), ...);
    return *this;
  }
  RowWriter& append(const RowWriter& other) {
    bytes_ += other.bytes_;
    return *this;
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  template <std::unsigned_integral Number>
  void put(Number value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  void put(Time time) { put(time.count()); }
  void put(std::string_view text) {
    put_length(text.size());
    bytes_ += text;
  }
  template <class Value>
  void put(const std::vector<Value>& values) {
    put_length(values.size());
    for (const Value& value : values) put(value);
  }
  void put_length(std::size_t length) {
    std::array<std::uint8_t, tpz::kMostVarintBytes> bytes{};
    bytes_ += as_text({bytes.data(), tpz::put_varint(bytes.data(), length)});
  }

  std::string bytes_;
};

class RowReader : public ByteCursor {
 public:
  explicit RowReader(std::string_view bytes) : ByteCursor(as_bytes(bytes)) {}

  std::string text() { return std::string(as_text(take(varint()))); }
  Time time() { return Time{u64()}; }

  template <class Value>
  std::vector<Value> array() {
    std::vector<Value> values;
    for (std::uint64_t left = varint(); left != 0 && ok(); --left) {
      if constexpr (std::same_as<Value, std::string>) {
        values.push_back(text());
      } else {
        values.push_back(read<Value>());
      }
    }
    if (!ok()) values.clear();
    return values;
  }
};

}  // namespace tracepipe::clickhouse
