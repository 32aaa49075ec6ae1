// SPE records, all but their times and origins.
//
// What an instruction's records have in common is its *shape*, stored once. A record is then a shape's
// number, its latencies, and how far its data address is from that of the shape's last record.
#pragma once

#include "sinks/tpz/table_reader.hpp"
#include "sinks/tpz/table_writer.hpp"

namespace tracepipe::tpz {

// What the writer and the reader of a chapter both remember.
struct SpeModel {
  static constexpr std::size_t kMostShapes = 0xFFFF;  // One more empties the table first.
  static constexpr unsigned kPageBits = 14;

  struct Key {
    std::uint64_t pc = 0;
    std::uint64_t target = 0;
    std::uint64_t previous_target = 0;
    std::uint64_t events = 0;
    std::uint64_t details = 0;   // Source, fields, class and operation.
    std::uint64_t mappings = 0;  // The numbers of the pc's and the target's.
  };
  struct alignas(64) Shape {
    Key key;
    std::uint64_t data = 0;
    std::uint64_t translation = 0;  // From virtual to physical address.
  };

  Shape& add(const Key& key);
  [[nodiscard]] std::uint64_t& translation_of_page(std::uint64_t data);

  std::vector<Shape> shapes;
  std::vector<std::uint64_t> pages;
  std::uint64_t last_data = 0;
  std::uint64_t last_translation = 0;
};

class SpeWriter {
 public:
  SpeWriter(ColumnWriters& columns, TableWriter& tables) : columns_(columns), tables_(tables) {}

  void write(const SpeSample& record, Tid tid);

 private:
  static constexpr std::size_t kLeastSlots = 1024;

  SpeModel::Key key_of(const SpeSample& record);
  std::uint16_t& slot_of(const SpeModel::Key& key);
  SpeModel::Shape& write_shape(const SpeSample& record);
  SpeModel::Shape& define_shape(const SpeSample& record);
  void write_addresses(const SpeSample& record, SpeModel::Shape& shape);

  ColumnWriters& columns_;
  TableWriter& tables_;
  SpeModel model_;
  // Shapes by their hash, with linear probing; 0 is free.
  std::vector<std::uint16_t> numbers_ = std::vector<std::uint16_t>(kLeastSlots);
};

class SpeReader {
 public:
  SpeReader(ColumnReaders& columns, TableReader& tables) : columns_(columns), tables_(tables) {}

  void read(SpeSample& record, Tid tid);

 private:
  SpeModel::Shape& define_shape();
  void read_addresses(SpeSample& record, SpeModel::Shape& shape);

  ColumnReaders& columns_;
  TableReader& tables_;
  SpeModel model_;
};

}  // namespace tracepipe::tpz
