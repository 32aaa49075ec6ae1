#pragma once

#include <tsl/robin_set.h>

#include "decode/model/per_flow_table.hpp"
#include "store/tpz/code_use.hpp"
#include "store/tpz/waypoint_table.hpp"

namespace tracepipe::tpz {

// Writes what the sections of one chapter share: binaries, symbols and waypoints, each once, and counters.
class ChapterWriter {
 public:
  explicit ChapterWriter(const Recording& recording);

  void write(const ClockAnchor& anchor);
  void write(const Watermark& watermark);
  void write_counters(const Counters& now, const Counters& before);

  void start_section() { section_binaries_.clear(); }
  void add(const CodeUse& use);

  [[nodiscard]] bool has_news() const {
    return size_of(columns_) != 0 || !new_symbols_.empty() || !new_waypoints_.empty();
  }
  // Completes the columns, which the caller must empty.
  [[nodiscard]] ColumnWriters& finish_frame();
  [[nodiscard]] std::size_t weight() const { return weight_; }

 private:
  struct NewSymbol {
    BinaryKey binary;
    Symbol symbol;
  };
  // What has been stored of one flow table.
  struct KnownTable {
    PathSet ran;
    PathSet spelled_out;
    std::vector<std::uint8_t> blocks;  // 1 for each that has been added.
  };

  void finish_entry(TableEntry kind) { weight_ += tpz::finish_entry(kind, entry_, columns_); }
  std::uint32_t name_id(const std::string& name);
  void add_binary(const Mapping& mapping);
  // These two are false for code that contradicts the waypoints so far.
  [[nodiscard]] bool add_paths(const CodeUse::Paths& paths);
  [[nodiscard]] bool add_block(const Binary& binary, const Block& block);
  void forget_waypoints();
  void name_block(const Binary& binary, const Block& block);
  void add_symbol(const CodeUse::Named& named);
  void write_symbols();

  ColumnWriters columns_;
  ColumnWriter entry_;
  std::size_t weight_ = 0;

  std::map<std::string, std::uint32_t> name_ids_;
  tsl::robin_set<BinaryKey, WordHash> binaries_;
  IdMap<BinaryKey, BinaryPtr> section_binaries_;
  tsl::robin_set<std::array<std::uint64_t, 3>, WordHash, SameWords> symbols_;
  std::vector<NewSymbol> new_symbols_;
  BlockSet blocks_;
  std::vector<NewWaypoint> new_waypoints_;
  PerFlowTable<KnownTable> tables_;
};

}  // namespace tracepipe::tpz
