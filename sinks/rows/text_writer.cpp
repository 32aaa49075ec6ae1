// Rows as perf script prints them: its fields in its order and widths, then ours as name=value.
#include <algorithm>

#include "sinks/rows/line_writer.hpp"
#include "sinks/rows/writers.hpp"

namespace tracepipe {
namespace {

constexpr std::uint64_t bit(Field field) { return std::uint64_t{1} << raw(field); }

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
    std::vector<Field> labelled;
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
        layouts_[kind].fields |= bit(field);
        if (!has_own_place(field)) layouts_[kind].labelled.push_back(field);
      }
    }
  }

  [[nodiscard]] bool shows(Field field) const { return (fields_ & bit(field)) != 0; }

  void write(const SampleRow& row) override {
    const Layout& layout = layouts_[raw(row.kind)];
    fields_ = layout.fields;
    const bool chain = shows(Field::callchain) && !row.callchain.empty();
    const bool is_branch = row.kind == RowKind::branch;
    if (row.repeats && chain == prefix_has_chain_) {
      out.put(prefix_);
    } else {
      const std::size_t start = out.size();
      put_header(row, chain);
      prefix_ = out.from(start);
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

  void put_header(const SampleRow& row, bool chain) {
    const Origin& origin = *row.origin;
    if (shows(Field::comm)) {
      const std::string unnamed = origin.comm.empty() ? ":" + std::to_string(raw(origin.tid)) : "";
      const std::string_view comm = unnamed.empty() ? cells.comm_of(row) : unnamed;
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
    if (shows(Field::tod) && cells.put(Field::tod, row)) out.put(' ');
    if ((shows(Field::time) || shows(Field::ns)) && row.time != kNoTime) put_time(row.time.count());
    if (shows(Field::period)) {
      if (row.kind == RowKind::gap) {
        out.fill(' ', 10);
      } else {
        out.decimal(row.period, 10);
      }
      out.put(' ');
    }
    if (shows(Field::event)) {
      // perf aligns to the longest name of all, which a stream reveals only bit by bit.
      const std::string_view event = cells.event_of(row);
      event_width_ = std::max(event_width_, event.size());
      out.pad(event.size(), event_width_);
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
    const std::string_view names = cells.flag_names_of(row);
    out.put("  ");
    out.put(names);
    out.pad(names.size(), 21);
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
    const NameCache::Names& names = cells.names().at(spot);
    if (shows(Field::sym)) {
      out.put(' ');
      out.put(names.symbol.empty() ? "[unknown]" : names.symbol);
      if (shows(Field::symoff) && !names.symbol.empty()) {
        out.put('+');
        out.hex0x(names.symbol_offset);
      }
    }
    if (shows(Field::dso)) {
      out.put(" (");
      out.put(names.binary.empty() ? "[unknown]" : names.binary);
      out.put(')');
    }
  }

  void put_extras(const SampleRow& row, const Layout& layout) {
    for (const Field stack : {Field::brstack, Field::brstacksym}) {
      if (!shows(stack) || row.branches.empty()) continue;
      out.put(' ');
      cells.put(stack, row);
    }
    if (shows(Field::phys_addr) && row.kind != RowKind::gap) out.hex16(row.physical_address().value_or(0));
    for (const Field field : layout.labelled) {
      const std::size_t start = out.size();
      out.put(' ');
      out.put(name_of(field));
      out.put('=');
      if (!cells.put(field, row)) out.cut_to(start);
    }
    if (row.late && shows(Field::late)) out.put(" late");
  }

  void put_chain(std::span<const Spot> frames) {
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
    const std::string_view line = cells.names().line_at(spot);
    if (line.empty()) return;
    out.put("  ");
    out.put(line);
    out.put('\n');
  }

  FieldChoice choice_;
  std::array<Layout, raw(RowKind::gap) + 1> layouts_;
  std::uint64_t fields_ = 0;  // Of the row that is being written.
  std::size_t event_width_ = 0;
  std::string prefix_;
  bool prefix_has_chain_ = false;
};

}  // namespace

std::unique_ptr<RowWriter> text_writer(std::string path, FieldChoice fields) {
  return std::make_unique<TextWriter>(std::move(path), std::move(fields));
}

}  // namespace tracepipe
