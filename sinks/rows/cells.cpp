#include "sinks/rows/cells.hpp"

#include "base/printable.hpp"
#include "base/quoting.hpp"
#include "base/time_text.hpp"
#include "decode/spe/spe_names.hpp"

namespace tracepipe {
namespace {

using namespace std::string_view_literals;

std::string escape_json(std::string_view text) { return text.empty() ? "" : json_string(text); }

NameCache::Escape escape_for(Syntax syntax) {
  if (syntax == Syntax::text) return printable;
  return syntax == Syntax::csv ? csv_name : escape_json;
}

template <class Code, class Spell>
const PaddedText& remembered(IdMap<Code, PaddedText>& known, Code code, Spell spell) {
  constexpr std::size_t kMostKnown = 4096;
  if (const auto found = known.find(code); found != known.end()) return found->second;
  if (known.size() == kMostKnown) known.clear();
  return known.emplace(code, spell()).first->second;
}

void append_symbol(TextBuffer& out, Spot spot) {
  const Mapping* mapping = spot.mapping();
  const Symbol* symbol =
      mapping == nullptr ? nullptr : mapping->binary->symbol_at(mapping->offset_of(spot.address));
  if (symbol == nullptr) return out.put("[unknown]");
  out.put(symbol->name);
  out.put('+');
  out.hex0x(mapping->offset_of(spot.address) - symbol->start);
}

}  // namespace

Cells::Cells(Syntax syntax, TextBuffer& out)
    : json_(syntax == Syntax::json), escape_(escape_for(syntax)), out_(out), names_(escape_) {}

template <class Text>
bool Cells::escaped(const Text& text) {
  out_.put(text);
  return !text.empty();
}

// For text of our own, which needs no escaping.
template <class Text>
bool Cells::word(const Text& text) {
  if (text.empty()) return false;
  if (json_) out_.put('"');
  out_.put(text);
  if (json_) out_.put('"');
  return true;
}

bool Cells::give(std::uint64_t value) {
  *number_ = value;
  return true;
}

[[gnu::always_inline]] inline bool Cells::decimal(std::uint64_t value) {
  if (number_ != nullptr) return give(value);
  out_.decimal(value);
  return true;
}

[[gnu::always_inline]] inline bool Cells::id(std::int32_t value) {
  if (number_ != nullptr) return value != -1 && give(static_cast<std::uint64_t>(std::int64_t{value}));
  if (value != -1) out_.decimal(value);
  return value != -1;
}

[[gnu::always_inline]] inline bool Cells::hex(std::uint64_t value) {
  if (number_ != nullptr) return give(value);
  if (json_) out_.put('"');
  out_.hex0x(value);
  if (json_) out_.put('"');
  return true;
}

bool Cells::time_of_day(Time time) {
  if (!anchor_ || time == kNoTime) return false;
  return word(format_utc_time(anchor_->wall + std::chrono::nanoseconds(time - anchor_->time)));
}

template <class Item, class Put>
bool Cells::list(std::span<const Item> items, Put put_item) {
  if (items.empty()) return false;
  if (json_) out_.put('[');
  for (const Item& item : items) {
    if (&item != items.data()) out_.put(json_ ? ',' : ' ');
    put_item(item);
  }
  if (json_) out_.put(']');
  return true;
}

bool Cells::callchain(std::span<const Spot> frames) {
  return list(frames, [this](const Spot& frame) { hex(frame.address); });
}

void Cells::branch_details(const BranchEntry& entry) {
  out_.put('/');
  out_.put(prediction_name(entry));
  if (entry.not_taken()) out_.put('N');
  out_.put((entry.flags & 4U) != 0 ? "/X" : "/-");
  out_.put((entry.flags & 8U) != 0 ? "/A/" : "/-/");
  out_.decimal(entry.cycles());
  out_.put('/');
  out_.put(type_name(entry));
  out_.put('/');
  out_.put(speculation_name(entry));
}

bool Cells::branch_stack(std::span<const RowBranch> branches) {
  return list(branches, [this](const RowBranch& branch) {
    if (json_) out_.put('"');
    out_.hex0x(branch.from.address);
    out_.put('/');
    out_.hex0x(branch.to.address);
    branch_details({.flags = branch.flags});
    if (json_) out_.put('"');
  });
}

bool Cells::named_branch_stack(std::span<const RowBranch> branches) {
  const auto escape_since = [this](std::size_t start) {
    const std::string text = escape_(out_.from(start));
    out_.cut_to(start);
    out_.put(text);
  };
  const std::size_t list_start = out_.size();
  const bool any = list(branches, [&](const RowBranch& branch) {
    const std::size_t entry_start = out_.size();
    append_symbol(out_, branch.from);
    out_.put('/');
    append_symbol(out_, branch.to);
    branch_details({.flags = branch.flags});
    if (json_) escape_since(entry_start);
  });
  if (any && !json_) escape_since(list_start);
  return any;
}

const PaddedText& Cells::flag_names_of(const SampleRow& row) {
  return remembered(flag_names_, row.flags, [&] { return flag_names(row.flags); });
}

[[gnu::always_inline]] inline bool Cells::put_spe(Field field, const SpeSample& record, std::uint32_t midr) {
  switch (field) {
    case Field::total_lat:
      return record.has(SpeField::total_latency) && decimal(record.total_latency);
    case Field::issue_lat:
      return record.has(SpeField::issue_latency) && decimal(record.issue_latency);
    case Field::xlat_lat:
      return record.has(SpeField::translation_latency) && decimal(record.translation_latency);
    case Field::spe_events:
      return record.has(SpeField::events) && hex(record.events);
    case Field::spe_event_names:
      return word(remembered(event_names_, record.events, [&] { return spe_event_names(record.events); }));
    case Field::spe_op: {
      if (!record.has(SpeField::operation)) return false;
      const std::uint32_t code = (std::uint32_t{raw(record.operation_class)} << 8U) | record.operation;
      return word(remembered(operation_names_, code,
                             [&] { return spe_operation_name(record.operation_class, record.operation); }));
    }
    case Field::spe_source:
      return record.has(SpeField::source) && decimal(record.source);
    case Field::spe_source_name:
      return record.has(SpeField::source) && !record.is_store() && word(spe_source_name(midr, record.source));
    case Field::spe_context:
      return record.has(SpeField::context) && decimal(record.context);
    case Field::prev_target:
      return record.has(SpeField::previous_target) && hex(record.previous_target());
    default:
      return false;
  }
}

[[gnu::always_inline]] inline bool Cells::put_any(Field field, const SampleRow& row) {
  const auto maybe_hex = [this](std::optional<std::uint64_t> value)
                             __attribute__((always_inline)) { return value && hex(*value); };
  switch (field) {
    case Field::comm:
      return escaped(comm_of(row));
    case Field::pid:
      return id(raw(row.origin->pid));
    case Field::tid:
      return id(raw(row.origin->tid));
    case Field::cpu:
      return id(raw(row.origin->cpu));
    case Field::time:
    case Field::ns:
      return row.time != kNoTime && decimal(row.time.count());
    case Field::tod:
      return time_of_day(row.time);
    case Field::event:
      return escaped(event_of(row));
    case Field::period:
      return row.kind != RowKind::gap && decimal(row.period);
    case Field::late:
      if (json_) return escaped(row.late ? "true"sv : "false"sv);
      return escaped(row.late ? "1"sv : "0"sv);
    case Field::ip:
      return row.has_ip() && hex(row.ip.address);
    case Field::sym:
      return escaped(names_.at(row.ip).symbol);
    case Field::symoff: {
      const NameCache::Names names = names_.at(row.ip);
      return !names.symbol.empty() && hex(names.symbol_offset);
    }
    case Field::dso:
      return escaped(names_.at(row.ip).binary);
    case Field::dsoff:
      return row.ip.mapping() != nullptr && hex(row.ip.mapping()->offset_of(row.ip.address));
    case Field::build_id:
      return row.ip.mapping() != nullptr && escaped(escape_(row.ip.mapping()->binary->identity().build_id));
    case Field::srcline:
      return escaped(names_.line_at(row.ip));
    case Field::addr:
      return row.address && hex(row.address->address);
    case Field::addr_sym:
      return row.address && escaped(names_.at(*row.address).symbol);
    case Field::addr_dso:
      return row.address && escaped(names_.at(*row.address).binary);
    case Field::flags:
      return row.flags != 0 && hex(row.flags);
    case Field::flag_names:
      return word(flag_names_of(row));
    case Field::el:
      return row.exception_level && decimal(*row.exception_level);
    case Field::cycles:
      return row.cycles != 0 && decimal(row.cycles);
    case Field::callchain:
      return callchain(row.callchain);
    case Field::brstack:
      return branch_stack(row.branches);
    case Field::brstacksym:
      return named_branch_stack(row.branches);
    case Field::brstack_priv:
      return list(row.branches,
                  [this](const RowBranch& branch) { word(privilege_name({.flags = branch.flags})); });
    case Field::weight:
      return row.weight() && decimal(*row.weight());
    case Field::phys_addr:
      return maybe_hex(row.physical_address());
    case Field::data_src:
      return maybe_hex(row.data_source());
    case Field::host:
      return escaped(host_);
    case Field::cgroup:
      return escaped(cgroup_.of(row.origin->cgroup.path(), escape_));
    case Field::container:
      return escaped(container_.of(row.origin->cgroup.container(), escape_));
    case Field::insn:
      return escaped(names_.instruction_at(row.ip));
    case Field::data_sym:
      return row.data_address() && escaped(names_.data_of(row));
    case Field::gap:
      return row.gap != nullptr && word(name_of(row.gap->cause));
    case Field::gap_amount:
      return row.gap != nullptr && row.gap->amount != 0 && decimal(row.gap->amount);
    default:
      return row.spe != nullptr && put_spe(field, *row.spe, row.origin->midr);
  }
}

bool Cells::put(Field field, const SampleRow& row) { return put_any(field, row); }

template <Field kField>
[[gnu::always_inline]] inline void Cells::get(FieldBits wanted, const SampleRow& row, FieldValues& values) {
  if ((wanted & bit_of(kField)) == 0) return;
  std::uint64_t& number = values.numbers[raw(kField)];
  if constexpr (type_of(kField) != FieldType::quantity && type_of(kField) != FieldType::bits) {
    number_ = nullptr;
    number = out_.size();
    if (put_any(kField, row)) values.present |= bit_of(kField);
    values.text_sizes[raw(kField)] = out_.size() - number;
  } else {
    number_ = &number;
    if (put_any(kField, row)) values.present |= bit_of(kField);
  }
}

void Cells::get_all(FieldBits wanted, const SampleRow& row, FieldValues& values) {
  values.present = 0;
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    (get<static_cast<Field>(kIndex)>(wanted, row, values), ...);
  }(std::make_index_sequence<kFieldCount>());
  number_ = nullptr;
}

}  // namespace tracepipe
