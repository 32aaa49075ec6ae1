#pragma once

#include <optional>

#include "ingest/recording.hpp"
#include "sinks/rows/fields.hpp"
#include "sinks/rows/name_cache.hpp"
#include "sinks/rows/text_buffer.hpp"

namespace tracepipe {

enum class Syntax : std::uint8_t { text, csv, json };

struct FieldValues {
  FieldBits present = 0;
  // By field: its number, or where its text starts in the buffer.
  std::array<std::uint64_t, kFieldCount> numbers{};
  std::array<std::size_t, kFieldCount> text_sizes{};
};

// Spells one field of a row.
class Cells {
 public:
  Cells(Syntax syntax, TextBuffer& out);

  // False, with nothing written, if the row lacks the field.
  bool put(Field field, const SampleRow& row);

  // The wanted fields of a row, for a format that has types. It takes no branch on which field comes next.
  void get_all(FieldBits wanted, const SampleRow& row, FieldValues& values);

  void set_anchor(std::optional<ClockAnchor> anchor) { anchor_ = anchor; }
  void set_host(std::string_view host) { host_ = escape_(host); }
  [[nodiscard]] NameCache& names() { return names_; }
  [[nodiscard]] const PaddedText& comm_of(const SampleRow& row) {
    return comm_.of(row.origin->comm, escape_);
  }
  [[nodiscard]] const PaddedText& event_of(const SampleRow& row) { return event_.of(row.event, escape_); }
  [[nodiscard]] const PaddedText& flag_names_of(const SampleRow& row);

 private:
  bool put_any(Field field, const SampleRow& row);
  template <Field kField>
  void get(FieldBits wanted, const SampleRow& row, FieldValues& values);
  bool put_spe(Field field, const SpeSample& record, std::uint32_t midr);
  template <class Text>
  bool escaped(const Text& text);
  template <class Text>
  bool word(const Text& text);
  bool give(std::uint64_t value);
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
  std::uint64_t* number_ = nullptr;
  NameCache::Escape escape_;
  TextBuffer& out_;
  NameCache names_;
  NameCache::Recent comm_;
  NameCache::Recent event_;
  NameCache::Recent cgroup_;
  NameCache::Recent container_;
  std::string host_;
  IdMap<std::uint32_t, PaddedText> flag_names_;
  IdMap<std::uint64_t, PaddedText> event_names_;
  IdMap<std::uint32_t, PaddedText> operation_names_;  // By class and payload.
  std::optional<ClockAnchor> anchor_;
};

}  // namespace tracepipe
