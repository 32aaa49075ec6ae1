#pragma once

#include <optional>

#include "ingest/recording.hpp"
#include "sinks/rows/fields.hpp"
#include "sinks/rows/name_cache.hpp"
#include "sinks/rows/text_buffer.hpp"

namespace tracepipe {

enum class Syntax : std::uint8_t { text, csv, json };

// Spells one field of a row.
class Cells {
 public:
  Cells(Syntax syntax, TextBuffer& out);

  // False, with nothing written, if the row lacks the field.
  bool put(Field field, const SampleRow& row);

  void set_anchor(std::optional<ClockAnchor> anchor) { anchor_ = anchor; }
  [[nodiscard]] NameCache& names() { return names_; }
  [[nodiscard]] std::string_view comm_of(const SampleRow& row) { return comm_.of(row.origin->comm, escape_); }
  [[nodiscard]] std::string_view event_of(const SampleRow& row) { return event_.of(row.event, escape_); }
  [[nodiscard]] std::string_view flag_names_of(const SampleRow& row);

 private:
  bool put_spe(Field field, const SpeSample& record, std::uint32_t midr);
  bool escaped(std::string_view text);
  bool word(std::string_view text);
  bool decimal(std::uint64_t value);
  bool id(std::int32_t value);
  bool hex(std::uint64_t value);
  bool time_of_day(Time time);
  bool callchain(std::span<const Spot> frames);
  bool branch_stack(std::span<const RowBranch> branches);
  bool named_branch_stack(std::span<const RowBranch> branches);
  void branch_details(const BranchEntry& entry);
  template <class Item, class Put>
  bool list(std::span<const Item> items, Put put_item);

  bool json_;
  NameCache::Escape escape_;
  TextBuffer& out_;
  NameCache names_;
  NameCache::Recent comm_;
  NameCache::Recent event_;
  tsl::robin_map<std::uint64_t, std::string, WordHash> flag_names_;
  std::array<std::array<std::string, 256>, 4> operation_names_;  // By class and payload.
  std::optional<ClockAnchor> anchor_;
};

}  // namespace tracepipe
