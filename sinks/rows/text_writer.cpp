// Rows as perf script prints them: its fields in its order and widths, then ours as name=value.
#include <algorithm>

#include "sinks/rows/line_writer.hpp"
#include "sinks/rows/writers.hpp"

namespace tracepipe {
namespace {

std::vector<Field> default_fields(RowKind kind, const Itrace& view) {
  using enum Field;
  std::vector<Field> fields{comm, tid, cpu, time, period, event, ip, sym, symoff, dso, callchain, late};
  if (view.branch_stack != 0) fields.push_back(brstack);
  if (kind == RowKind::branch) fields.push_back(addr);
  if (kind == RowKind::spe)
    fields.insert(fields.end(), {addr, spe_op, total_lat, spe_source_name, spe_event_names});
  return fields;
}

bool has_own_place(Field field) {
  using enum Field;
  return field <= dso || field == addr || field == flags || field == callchain || field == brstack ||
         field == brstacksym || field == weight || field == phys_addr || field == data_src ||
         field == srcline;
}

class TextWriter final : public LineWriter {
 public:
  TextWriter(std::string path, FieldChoice choice)
      : LineWriter(Syntax::text, std::move(path)), choice_(std::move(choice)) {}

 private:
  struct Layout {
    std::uint64_t fields = 0;
    std::vector<std::pair<Field, PaddedText>> labelled;
  };

  struct KnownOrigin {
    Origin origin;
    std::uint64_t fields = 0;
    bool chain = false;
    PaddedText text;
  };

  void start(const Itrace& view) override {
    for (std::size_t kind = 0; kind < layouts_.size(); ++kind) {
      std::vector<Field> fields = choice_.apply(default_fields(static_cast<RowKind>(kind), view));
      // A gap that does not say why would look like a sample.
      if (static_cast<RowKind>(kind) == RowKind::gap) {
        std::erase_if(fields, [](Field field) { return field >= Field::gap; });
        fields.insert(fields.end(), {Field::gap, Field::gap_amount});
      }
      for (const Field field : fields) {
        layouts_[kind].fields |= bit_of(field);
        if (!has_own_place(field))
          layouts_[kind].labelled.emplace_back(field, " " + std::string(name_of(field)) + "=");
      }
    }
  }

  [[nodiscard]] bool shows(Field field) const { return (fields_ & bit_of(field)) != 0; }

  [[gnu::flatten]] void write(const SampleRow& row) override {
    const Layout& layout = layouts_[raw(row.kind)];
    fields_ = layout.fields;
    const bool chain = shows(Field::callchain) && !row.callchain.empty();
    const bool is_branch = row.kind == RowKind::branch;
    if (row.repeats && chain == prefix_has_chain_) {
      out.put(prefix_);
    } else {
      const std::size_t start = out.size();
      put_header(row, chain);
      if (is_branch || row.kind == RowKind::instruction) prefix_.assign(out.from(start));
      prefix_has_chain_ = chain;
    }
    if (shows(Field::flags)) put_flags(row);
    if (!is_branch) put_memory(row);
    if ((!chain || is_branch) && row.has_ip()) put_code(row.ip, shows(Field::ip));
    if (is_branch && shows(Field::addr)) {
      out.put(" =>");
      put_code(*row.address, true);
    }
    put_extras(row, layout);
    out.put('\n');
    if (chain) {
      put_chain(row.callchain);
    } else if (shows(Field::srcline)) {
      put_line(row.ip);
    }
  }

  // Its name, ids and CPU. Rows of many CPUs take turns, so each CPU's last is remembered.
  void put_origin(const SampleRow& row, bool chain) {
    const Origin& origin = *row.origin;
    KnownOrigin& known = origins_[static_cast<std::uint32_t>(raw(origin.cpu)) % origins_.size()];
    if (known.fields == fields_ && known.chain == chain && known.origin == origin) return out.put(known.text);
    spell_origin(row, chain, known);
  }

  [[gnu::noinline]] void spell_origin(const SampleRow& row, bool chain, KnownOrigin& known) {
    const Origin& origin = *row.origin;
    const std::size_t start = out.size();
    if (shows(Field::comm)) {
      const std::string unnamed = origin.comm.empty() ? ":" + std::to_string(raw(origin.tid)) : "";
      const std::string_view comm = unnamed.empty() ? cells.comm_of(row).view() : unnamed;
      if (!chain) out.pad(comm.size(), 16);
      out.put(comm);
      out.put(' ');
    }
    put_thread(origin);
    if (shows(Field::cpu) && origin.cpu != kNoCpu) {
      out.put('[');
      out.decimal(raw(origin.cpu), 3, '0');
      out.put("] ");
    }
    known.origin = origin;
    known.fields = fields_;
    known.chain = chain;
    known.text.assign(out.from(start));
  }

  void put_header(const SampleRow& row, bool chain) {
    put_origin(row, chain);
    if (shows(Field::tod) && cells.put(Field::tod, row)) out.put(' ');
    if ((shows(Field::time) || shows(Field::ns)) && row.time != kNoTime) put_time(row.time.count());
    if (shows(Field::period)) {
      if (row.kind == RowKind::gap) {
        out.pad(0, 10);
      } else {
        out.decimal(row.period, 10);
      }
      out.put(' ');
    }
    if (shows(Field::event)) {
      // perf aligns to the longest name of all, which a stream reveals only bit by bit.
      const PaddedText& event = cells.event_of(row);
      event_width_ = std::max(event_width_, event.view().size());
      out.pad(event.view().size(), event_width_);
      out.put(event);
      out.put(": ");
    }
  }

  void put_thread(const Origin& origin) {
    if (!shows(Field::pid) && !shows(Field::tid)) return;
    out.decimal(shows(Field::pid) ? raw(origin.pid) : raw(origin.tid), 5);
    if (shows(Field::pid) && shows(Field::tid)) {
      out.put('/');
      const std::size_t start = out.size();
      out.decimal(raw(origin.tid));
      out.pad(out.size() - start, 5);
    }
    out.put(' ');
  }

  void put_time(std::uint64_t nanoseconds) {
    constexpr std::uint64_t kSecond = 1'000'000'000;
    out.decimal(nanoseconds / kSecond, 5);
    out.put('.');
    if (shows(Field::ns)) {
      out.decimal(nanoseconds % kSecond, 9, '0');
    } else {
      out.decimal(nanoseconds % kSecond / 1000, 6, '0');
    }
    out.put(": ");
  }

  void put_flags(const SampleRow& row) {
    const PaddedText& names = cells.flag_names_of(row);
    out.put("  ");
    out.put(names);
    out.pad(names.view().size(), 21);
    out.put(' ');
  }

  void put_memory(const SampleRow& row) {
    if (row.kind == RowKind::gap) return;
    if (shows(Field::addr)) out.hex16(row.address ? row.address->address : 0);
    if (shows(Field::data_src)) {
      out.hex16(row.data_source().value_or(0));
      out.put(' ');
    }
    if (shows(Field::weight)) out.decimal(row.weight().value_or(0), 16);
  }

  void put_code(Spot spot, bool with_address) {
    if (with_address) {
      out.put(' ');
      out.hex16(spot.address);
    }
    put_names(spot);
  }

  void put_names(Spot spot) {
    if (!shows(Field::sym) && !shows(Field::dso)) return;
    const NameCache::Names names = cells.names().at(spot);
    if (shows(Field::sym)) {
      out.put(' ');
      out.put(names.symbol.empty() ? unknown_ : names.symbol);
      if (shows(Field::symoff) && !names.symbol.empty()) {
        out.put('+');
        out.hex0x(names.symbol_offset);
      }
    }
    if (shows(Field::dso)) {
      out.put(" (");
      out.put(names.binary.empty() ? unknown_ : names.binary);
      out.put(')');
    }
  }

  void put_branch_stacks(const SampleRow& row) {
    for (const Field stack : {Field::brstack, Field::brstacksym}) {
      if (!shows(stack)) continue;
      out.put(' ');
      cells.put(stack, row);
    }
  }

  void put_extras(const SampleRow& row, const Layout& layout) {
    if (!row.branches.empty()) put_branch_stacks(row);
    if (shows(Field::phys_addr) && row.kind != RowKind::gap) out.hex16(row.physical_address().value_or(0));
    for (const auto& [field, label] : layout.labelled) {
      const std::size_t start = out.size();
      out.put(label);
      if (!cells.put(field, row)) out.cut_to(start);
    }
    if (row.late && shows(Field::late)) out.put(" late");
  }

  [[gnu::noinline]] void put_chain(std::span<const Spot> frames) {
    for (const Spot& frame : frames) {
      out.put('\t');
      out.hex16(frame.address);
      put_names(frame);
      out.put('\n');
      if (shows(Field::srcline)) put_line(frame);
    }
    out.put('\n');
  }

  void put_line(Spot spot) {
    const PaddedText& line = cells.names().line_at(spot);
    if (line.empty()) return;
    out.put("  ");
    out.put(line);
    out.put('\n');
  }

  FieldChoice choice_;
  std::array<Layout, raw(RowKind::gap) + 1> layouts_;
  std::uint64_t fields_ = 0;  // Of the row that is being written.
  std::size_t event_width_ = 0;
  PaddedText unknown_{"[unknown]"};
  std::array<KnownOrigin, 512> origins_;
  PaddedText prefix_;  // Of the last row of flow: only those repeat.
  bool prefix_has_chain_ = false;
};

}  // namespace

std::unique_ptr<RowWriter> text_writer(std::string path, FieldChoice fields) {
  return std::make_unique<TextWriter>(std::move(path), std::move(fields));
}

}  // namespace tracepipe
