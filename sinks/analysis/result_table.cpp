#include "sinks/analysis/result_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/parquet.hpp"
#include "base/printable.hpp"
#include "base/quoting.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"

namespace tracepipe {
namespace {

using Texts = std::vector<std::string>;

// A longer cell pushes the rest of its own row aside, not every row.
constexpr std::size_t kWidestColumn = 48;

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }));
}

WallTime wall_time_of(std::uint64_t nanoseconds) { return WallTime(std::chrono::nanoseconds(nanoseconds)); }

std::string readable(std::uint64_t number, const ResultColumn& column) {
  switch (column.type) {
    case CellType::count:
      return format_count(number);
    case CellType::duration:
      return format_duration(std::chrono::nanoseconds(number));
    case CellType::time:
      return format_seconds(Time{number}, number % 1000 == 0 ? 6 : 9);
    case CellType::wall_time:
      return format_local_time(wall_time_of(number), column.decimals);
    case CellType::address:
      return fmt::format("{:#x}", number);
    default:
      return std::to_string(number);
  }
}

std::string plain(std::uint64_t number, CellType type, bool json) {
  if (type == CellType::time) return format_seconds(Time{number});
  if (type != CellType::wall_time && type != CellType::address) return std::to_string(number);
  const std::string word =
      type == CellType::address ? fmt::format("{:#x}", number) : format_utc_time(wall_time_of(number));
  return json ? json_string(word) : word;
}

// With no exponent and no trailing zeros.
std::string plain(double number) {
  std::string digits = fmt::format("{:.6f}", number);
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.ends_with('.')) digits.pop_back();
  return digits == "-0" ? "0" : digits;
}

// Spells an integer's size, after its sign. Empty for a cell that holds none.
template <class Spell>
std::optional<std::string> integer_in(const Cell& cell, Spell spell) {
  if (const auto* number = std::get_if<std::uint64_t>(&cell.value)) return spell(*number);
  const auto* number = std::get_if<std::int64_t>(&cell.value);
  if (number == nullptr) return std::nullopt;
  const auto bits = static_cast<std::uint64_t>(*number);
  return *number < 0 ? "-" + spell(0 - bits) : spell(bits);
}

const double* finite_in(const Cell& cell) {
  const auto* number = std::get_if<double>(&cell.value);
  return number != nullptr && std::isfinite(*number) ? number : nullptr;
}

std::string data_of(const Cell& cell, CellType type, bool json) {
  if (const auto* name = std::get_if<std::string>(&cell.value))
    return json ? json_string(*name) : csv_name(*name);
  if (const double* number = finite_in(cell)) return plain(*number);
  return integer_in(cell, [&](std::uint64_t number) { return plain(number, type, json); })
      .value_or(json ? "null" : "");
}

// Calls visit(column, cell) for the cells that CSV and JSON have, and end_row() after each row.
template <class Visit, class EndRow>
void for_each_datum(std::span<const ResultTable> tables, const std::string& name, Visit visit,
                    EndRow end_row) {
  for (const ResultTable& table : tables) {
    if (table.name() != name) continue;
    for (const ResultTable::Line& line : table.lines()) {
      if (line.remark) continue;
      for (std::size_t index = 0; index < table.columns().size(); ++index) {
        if (!table.columns()[index].key.empty()) visit(table.columns()[index], line.cells.at(index));
      }
      end_row();
    }
  }
}

std::string csv_of(std::span<const ResultTable> tables, bool with_keys = true) {
  if (tables.empty()) return "";
  std::string out;
  std::string row;
  const auto end_row = [&] {
    // Readers skip a blank line, so a lone empty cell is quoted.
    out.append(row.size() <= 1 ? "\"\"" : row.substr(1)).append("\n");
    row.clear();
  };
  if (with_keys) {
    for (const ResultColumn& column : tables.front().columns()) {
      if (!column.key.empty()) row += ',' + csv_name(column.key);
    }
    end_row();
  }
  for_each_datum(
      tables, tables.front().name(),
      [&](const ResultColumn& column, const Cell& cell) { row += ',' + data_of(cell, column.type, false); },
      end_row);
  return out;
}

template <class Take>
void for_each_json_row(std::span<const ResultTable> tables, const std::string& name, Take take) {
  JsonList row = JsonList::object();
  for_each_datum(
      tables, name,
      [&](const ResultColumn& column, const Cell& cell) {
        row.add(column.key, data_of(cell, column.type, true));
      },
      [&] { take(std::exchange(row, JsonList::object()).text()); });
}

std::string json_of(const TableHeader& header, std::span<const ResultTable> tables) {
  JsonList answer = header.json();
  for (const ResultTable& table : tables) {
    if (&*std::ranges::find(tables, table.name(), &ResultTable::name) != &table) continue;
    JsonList rows = JsonList::array();
    for_each_json_row(tables, table.name(), [&](std::string row) { rows.add(std::move(row)); });
    answer.add(table.name(), rows.indented());
  }
  return answer.indented() + '\n';
}

ParquetType parquet_type_of(CellType type) {
  if (type == CellType::name) return ParquetType::text;
  if (type == CellType::decimal || type == CellType::percent) return ParquetType::real;
  if (type == CellType::wall_time) return ParquetType::wall_time;
  return type == CellType::address ? ParquetType::unsigned_integer : ParquetType::integer;
}

}  // namespace

// The same rows as in CSV.
class ParquetRows {
 public:
  explicit ParquetRows(std::span<const ResultColumn> columns) {
    for (std::size_t index = 0; index < columns.size(); ++index) {
      if (columns[index].key.empty()) continue;
      fields_.push_back({columns[index].key, parquet_type_of(columns[index].type)});
      kept_.push_back(index);
    }
    encoder_.emplace(fields_, [this](std::string_view bytes) { out_ += bytes; });
  }

  // Each returns the bytes that are ready.
  std::string add(const ResultTable& table) {
    for (const ResultTable::Line& line : table.lines()) {
      if (line.remark) continue;
      for (std::size_t column = 0; column < kept_.size() && kept_[column] < line.cells.size(); ++column)
        std::visit([&](const auto& value) { set(column, value); }, line.cells[kept_[column]].value);
      encoder_->end_row();
    }
    return std::exchange(out_, {});
  }
  std::string finish() {
    encoder_->finish();
    return std::exchange(out_, {});
  }

 private:
  template <class Value>
  void set(std::size_t column, const Value& value) {
    const ParquetType type = fields_[column].type;
    if constexpr (std::is_same_v<Value, std::string>) {
      if (type == ParquetType::text) encoder_->set_text(column, printable(value));
    } else if constexpr (std::is_arithmetic_v<Value>) {
      if (type == ParquetType::text) return encoder_->set_text(column, std::to_string(value));
      encoder_->set(column, type == ParquetType::real
                                ? std::bit_cast<std::uint64_t>(static_cast<double>(value))
                                : static_cast<std::uint64_t>(value));
    }
  }

  std::vector<ParquetField> fields_;
  std::vector<std::size_t> kept_;
  std::string out_;
  std::optional<ParquetEncoder> encoder_;
};

namespace {

std::string parquet_of(std::span<const ResultTable> tables) {
  ParquetRows rows(tables.empty() ? std::span<const ResultColumn>() : tables.front().columns());
  std::string out;
  for (const ResultTable& table : tables) {
    if (table.name() == tables.front().name()) out += rows.add(table);
  }
  return out + rows.finish();
}

}  // namespace

Cell Cell::percent(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? Cell() : Cell(100 * static_cast<double>(part) / static_cast<double>(whole));
}

Cell Cell::ratio(std::uint64_t sum, std::uint64_t count) {
  return count == 0 ? Cell() : Cell(static_cast<double>(sum) / static_cast<double>(count));
}

Cell Cell::shown_as(std::string text) const {
  Cell cell = *this;
  cell.shown = std::move(text);
  return cell;
}

std::string text_of(const Cell& cell, const ResultColumn& column) {
  if (cell.shown) return printable(*cell.shown);
  if (const auto* name = std::get_if<std::string>(&cell.value)) return printable(*name);
  if (const double* number = finite_in(cell))
    return fmt::format("{:.{}f}{}", *number, column.decimals, column.type == CellType::percent ? "%" : "");
  return integer_in(cell, [&](std::uint64_t number) { return readable(number, column); }).value_or("-");
}

std::string ResultTable::text() const {
  std::vector<const ResultColumn*> shown;
  Texts titles;
  std::vector<std::size_t> widths;
  for (const ResultColumn& column : columns_) {
    if (column.title.empty()) continue;
    shown.push_back(&column);
    titles.push_back(printable(column.title));
    widths.push_back(width_of(titles.back()));
  }
  std::vector<Texts> rows(lines_.size());
  for (std::size_t line = 0; line < lines_.size(); ++line) {
    const CellRow& cells = lines_[line].cells;
    for (std::size_t index = 0; index < cells.size(); ++index) {
      if (columns_.at(index).title.empty()) continue;
      std::size_t& width = widths[rows[line].size()];
      width = std::max(
          width,
          std::min(width_of(rows[line].emplace_back(text_of(cells[index], columns_[index]))), kWidestColumn));
    }
  }

  std::string out;
  const auto write = [&](const Texts& row, const std::string& remark) {
    for (std::size_t index = 0; index < row.size(); ++index) {
      const std::string padding(widths[index] - std::min(widths[index], width_of(row[index])), ' ');
      const CellType type = shown[index]->type;
      out += "  ";
      out += type == CellType::name || type == CellType::address || type == CellType::wall_time
                 ? row[index] + padding
                 : padding + row[index];
    }
    out += "  " + printable(remark);
    out.erase(out.find_last_not_of(' ') + 1);
    out += '\n';
  };
  if (std::ranges::any_of(lines_, [](const Line& line) { return !line.cells.empty(); })) write(titles, "");
  for (std::size_t line = 0; line < lines_.size(); ++line)
    write(rows[line], lines_[line].remark.value_or(""));
  return out;
}

std::string format_tables(const TableHeader& header, std::span<const ResultTable> tables,
                          TableFormat format) {
  if (format == TableFormat::csv) return csv_of(tables);
  if (format == TableFormat::parquet) return parquet_of(tables);
  if (format == TableFormat::json) return json_of(header, tables);
  std::string out = header.text();
  for (const ResultTable& table : tables) {
    if (table.lines().empty()) continue;
    if (!table.heading().empty()) out += '\n' + printable(table.heading()) + '\n';
    out += '\n' + table.text();
  }
  return out;
}

TableStream::TableStream(TableFormat format) : format_(format) {}
TableStream::~TableStream() = default;

std::string TableStream::add(const ResultTable& part) {
  const bool first = !std::exchange(started_, true);
  if (first && format_ == TableFormat::parquet) parquet_ = std::make_unique<ParquetRows>(part.columns());
  if (format_ != TableFormat::json) {
    rows_ += part.lines().size();
    return parquet_ ? parquet_->add(part) : csv_of({&part, 1}, first);
  }
  std::string out = first ? fmt::format("{{\n  {}: [", json_string(part.name())) : "";
  for_each_json_row({&part, 1}, part.name(), [&](const std::string& row) {
    out.append(rows_++ == 0 ? "\n    " : ",\n    ").append(row);
  });
  return out;
}

std::string TableStream::finish(const ResultTable& part, const TableHeader& header,
                                std::span<const ResultTable> others) {
  const std::string last = add(part);
  if (parquet_) return last + parquet_->finish();
  return format_ == TableFormat::csv ? last : last + "\n  ]," + json_of(header, others).substr(1);
}

std::string more_rows(std::size_t count) {
  return fmt::format("({}; --limit 0 shows all)", counted(count, "more row"));
}

std::string format_percent(std::uint64_t part, std::uint64_t whole, int decimals) {
  return text_of(Cell::percent(part, whole), {.type = CellType::percent, .decimals = decimals});
}

}  // namespace tracepipe
