// The one kind of table that commands print, as text, CSV or JSON.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <variant>

#include "sinks/analysis/table_format.hpp"
#include "sinks/analysis/table_header.hpp"

namespace tracepipe {

// What a column holds, and how that reads as text and then in CSV and JSON.
enum class CellType : std::uint8_t {
  name,       // Any bytes from the input.
  count,      // 1,234     1234
  id,         // 1234      1234; a pid, a CPU or a line number
  decimal,    // 12.3      12.345678
  percent,    // 12.3%     12.345678
  duration,   // 1.2 ms    1234567, in nanoseconds
  time,       // perf's seconds
  wall_time,  // Local     UTC
  address,    // 0x4005d0, which is a string in JSON
};

struct ResultColumn {
  std::string key;    // For CSV and JSON. Empty leaves it out of them.
  std::string title;  // For text. Empty leaves it out of that.
  CellType type = CellType::name;
  int decimals = 1;  // In text, of a decimal, a percent or a wall time.
};

// A string for a name, a double for a decimal or a percent, and otherwise an integer: durations and times
// are in nanoseconds. An empty cell is "-" in text, nothing in CSV and null in JSON.
struct Cell {
  using Value = std::variant<std::monostate, std::uint64_t, std::int64_t, double, std::string>;

  Cell() = default;
  template <std::unsigned_integral Number>
  Cell(Number number) : value(std::uint64_t{number}) {}
  template <std::signed_integral Number>
  Cell(Number number) : value(std::int64_t{number}) {}
  Cell(double number) : value(number) {}
  Cell(std::string name) : value(std::move(name)) {}
  Cell(std::string_view name) : value(std::string(name)) {}
  Cell(const char* name) : value(std::string(name)) {}
  Cell(Time time) : value(std::uint64_t{time.count()}) {}
  Cell(std::chrono::nanoseconds duration) : value(std::int64_t{duration.count()}) {}
  Cell(WallTime time) : Cell(time.time_since_epoch()) {}

  // Each is empty where there is no answer: for a whole of 0, or an id that is not known.
  [[nodiscard]] static Cell percent(std::uint64_t part, std::uint64_t whole);
  [[nodiscard]] static Cell ratio(std::uint64_t sum, std::uint64_t count);
  template <class Id>
  [[nodiscard]] static Cell id(Id known) {
    return raw(known) < 0 ? Cell() : Cell(raw(known));
  }

  // The same value, which in text alone reads otherwise.
  [[nodiscard]] Cell shown_as(std::string text) const;

  Value value;
  std::optional<std::string> shown;
};

using CellRow = std::vector<Cell>;

class ResultTable {
 public:
  struct Line {
    CellRow cells;
    std::optional<std::string> remark;  // Only text has such lines.
  };

  // `name` is its key in JSON, and `heading` stands above it in text.
  explicit ResultTable(std::string name = "rows", std::string heading = {})
      : name_(std::move(name)), heading_(std::move(heading)) {}

  void add_column(ResultColumn column) { columns_.push_back(std::move(column)); }
  void add_row(CellRow cells) { lines_.push_back({.cells = std::move(cells)}); }
  // A total, say: cells for the first columns or for none, and words that run over the rest.
  void add_remark(CellRow cells, std::string remark) {
    lines_.push_back({std::move(cells), std::move(remark)});
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& heading() const { return heading_; }
  [[nodiscard]] const std::vector<ResultColumn>& columns() const { return columns_; }
  [[nodiscard]] const std::vector<Line>& lines() const { return lines_; }

  // The titles and a line for each of lines(), lined up for a terminal. Without rows it has no titles.
  [[nodiscard]] std::string text() const;

 private:
  std::string name_;
  std::string heading_;
  std::vector<ResultColumn> columns_;
  std::vector<Line> lines_;
};

// A command's whole answer. Tables of one name have the same columns, and in CSV and JSON are one table.
// CSV holds only that of the first name, and no header but the columns' keys.
[[nodiscard]] std::string format_tables(const TableHeader& header, std::span<const ResultTable> tables,
                                        TableFormat format);

class ParquetRows;

// The same in any format but text, for an answer whose first table is too long to hold. Each call returns the
// next bytes.
class TableStream {
 public:
  explicit TableStream(TableFormat format);
  TableStream(const TableStream&) = delete;
  TableStream& operator=(const TableStream&) = delete;
  ~TableStream();

  [[nodiscard]] std::string add(const ResultTable& part);
  [[nodiscard]] std::string finish(const ResultTable& part, const TableHeader& header,
                                   std::span<const ResultTable> others);
  [[nodiscard]] std::uint64_t rows() const { return rows_; }

 private:
  TableFormat format_;
  bool started_ = false;
  std::uint64_t rows_ = 0;
  std::unique_ptr<ParquetRows> parquet_;
};

// A cell as text has it, made printable.
[[nodiscard]] std::string text_of(const Cell& cell, const ResultColumn& column);

// "(7 more rows; --limit 0 shows all)"
[[nodiscard]] std::string more_rows(std::size_t count);

// "12.34%", or "-" of nothing.
[[nodiscard]] std::string format_percent(std::uint64_t part, std::uint64_t whole, int decimals);

}  // namespace tracepipe
