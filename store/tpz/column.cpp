#include "store/tpz/column.hpp"

namespace tracepipe::tpz {

void ColumnWriter::clear() {
  // One huge item should not hold on to its memory for ever.
  constexpr std::ptrdiff_t kMostKept = 2 << 20;
  if (limit_ - data_.get() > kMostKept) *this = {};
  end_ = data_.get();
}

void ColumnWriter::grow(std::size_t count) {
  constexpr std::size_t kLeast = 256;
  const std::size_t used = size();
  const std::size_t capacity = std::max(kLeast, (2 * used) + count);
  auto larger = std::make_unique_for_overwrite<std::uint8_t[]>(capacity);
  std::copy_n(data_.get(), used, larger.get());
  data_ = std::move(larger);
  end_ = data_.get() + used;
  limit_ = data_.get() + capacity;
}

void ColumnWriter::repeat_varint(std::uint64_t value, std::size_t times) {
  if (value < 0x80) return wrote_up_to(std::fill_n(room_for(times), times, static_cast<std::uint8_t>(value)));
  for (; times != 0; --times) varint(value);
}

void ColumnWriter::append(Bytes bytes) {
  end_ = std::copy_n(bytes.data(), bytes.size(), room_for(bytes.size()));
}

void ColumnWriter::text(std::string_view text, std::size_t most) {
  text = text.substr(0, most);
  varint(text.size());
  append(as_bytes(text));
}

}  // namespace tracepipe::tpz
