// Writes Parquet files of flat columns that may hold nulls.
#pragma once

#include <bit>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tracepipe {

enum class ParquetType : std::uint8_t { text, integer, unsigned_integer, real, boolean, wall_time };

struct ParquetField {
  std::string name;
  ParquetType type = ParquetType::text;
};

class ParquetEncoder {
 public:
  using Write = std::function<void(std::string_view bytes)>;

  // It holds one group of rows at a time, and hands the rest to `write`.
  ParquetEncoder(std::vector<ParquetField> fields, Write write);
  ParquetEncoder(const ParquetEncoder&) = delete;
  ParquetEncoder& operator=(const ParquetEncoder&) = delete;
  ~ParquetEncoder();

  // Each sets a cell of the current row, once; a cell that is not set is null. A real is given as its bits,
  // and a wall time as nanoseconds since 1970.
  void set(std::size_t column, std::uint64_t value) {
    Column& cells = columns_[column];
    cells.newest_present |= row_bit_;
    __builtin_prefetch(cells.end + 16, 1);  // The processor cannot follow so many columns by itself.
    *cells.end++ = value;
  }
  void set_text(std::size_t column, std::string_view utf8);

  void end_row() {
    row_bit_ = std::rotl(row_bit_, 1);
    if (++rows_ % kWordRows == 0) end_word();
    if (rows_ == kGroupRows || text_bytes_ > kGroupTextBytes) end_group();
  }

  // Writes the footer, without which nothing can be read.
  void finish();

 private:
  static constexpr std::size_t kWordRows = 64;
  static constexpr std::size_t kGroupRows = std::size_t{1} << 16U;
  static constexpr std::size_t kGroupTextBytes = std::size_t{8} << 20U;

  class Texts;
  struct Column {
    std::uint64_t newest_present = 0;  // The next word of `present`.
    std::uint64_t* end = nullptr;
    std::uint64_t* begin = nullptr;
    std::unique_ptr<Texts> texts;
    ParquetField field;
    std::string present;  // A bit for each row.
    std::unique_ptr<std::uint64_t[]> room;

    // For text, positions in `texts`.
    [[nodiscard]] std::span<std::uint64_t> values() const { return {begin, end}; }
  };
  class Chunk;

  void end_word();
  void end_group();

  Write write_;
  std::vector<Column> columns_;
  std::size_t rows_ = 0;
  std::uint64_t row_bit_ = 1;  // The current row's, in its word.
  std::size_t text_bytes_ = 0;
  std::uint64_t rows_before_ = 0;
  std::uint64_t offset_ = 0;
  std::size_t groups_ = 0;
  std::string group_descriptions_;
};

}  // namespace tracepipe
