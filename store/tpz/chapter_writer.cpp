#include "store/tpz/chapter_writer.hpp"

#include <algorithm>
#include <tuple>

namespace tracepipe::tpz {

ChapterWriter::ChapterWriter(const Recording& recording) {
  entry_.varint(raw(recording.trace));
  entry_.varint(recording.cpus);
  for (const auto text : kRecordingTexts) entry_.text(recording.*text);
  finish_entry(TableEntry::recording);
}

void ChapterWriter::write(const ClockAnchor& anchor) {
  write_anchor(entry_, anchor);
  finish_entry(TableEntry::anchor);
}

void ChapterWriter::write(const Watermark& watermark) {
  entry_.varint(watermark.until.count());
  entry_.difference((watermark.newest - watermark.until).count());
  finish_entry(TableEntry::watermark);
}

void ChapterWriter::write_counters(const Counters& now, const Counters& before) {
  std::vector<std::pair<std::uint32_t, std::uint64_t>> growth;
  for (const CounterField& field : counter_fields()) {
    // A reader sees for itself how many bytes there are.
    if (field.member == &Counters::stored_bytes || now.*field.member == before.*field.member) continue;
    growth.emplace_back(name_id(std::string(field.name)), now.*field.member - before.*field.member);
  }
  for (std::uint8_t cause = 0; cause < kGapCauses; ++cause) {
    if (now.gaps[cause] == before.gaps[cause]) continue;
    growth.emplace_back(name_id(std::string(kGapCounterPrefix).append(name_of(GapCause{cause}))),
                        now.gaps[cause] - before.gaps[cause]);
  }
  if (growth.empty()) return;
  entry_.varint(growth.size());
  for (const auto& [name, amount] : growth) {
    entry_.varint(name);
    entry_.difference(amount);
  }
  finish_entry(TableEntry::counters);
}

std::uint32_t ChapterWriter::name_id(const std::string& name) {
  const auto [entry, added] = name_ids_.try_emplace(name, static_cast<std::uint32_t>(name_ids_.size()));
  if (added) {
    entry_.text(name, kMostNameBytes);
    finish_entry(TableEntry::name);
  }
  return entry->second;
}

void ChapterWriter::add(const CodeUse& use) {
  for (const Mapping& mapping : use.binaries) add_binary(mapping);
  for (const CodeUse::Named& named : use.symbols) add_symbol(named);
  const auto add_all_paths = [&] {
    return std::ranges::all_of(use.paths, [this](const CodeUse::Paths& paths) { return add_paths(paths); });
  };
  if (add_all_paths()) return;
  // One frame's paths agree with each other, as the worker spells out any that does not.
  forget_waypoints();
  add_all_paths();
}

void ChapterWriter::add_binary(const Mapping& mapping) {
  const BinaryPtr& binary = mapping.binary;
  section_binaries_.emplace(binary->serial(), binary);
  if (!binaries_.insert(binary->serial()).second) return;
  const BinaryIdentity& identity = binary->identity();
  write_mapping_place(entry_, mapping);
  entry_.varint(binary->serial());
  entry_.text(identity.path);
  entry_.text(identity.build_id);
  entry_.varint(raw(identity.state));
  const std::size_t segments = std::min(identity.segments.size(), kMostSegments);
  entry_.varint(segments);
  for (const LoadSegment& segment : std::span(identity.segments).first(segments)) {
    entry_.varint(segment.offset);
    entry_.varint(segment.address);
    entry_.varint(segment.size);
    entry_.varint(segment.executable ? 1 : 0);
  }
  weight_ += segments * kEntryWeight;
  finish_entry(TableEntry::binary);
}

bool ChapterWriter::add_paths(const CodeUse::Paths& paths) {
  KnownTable& known = tables_[paths.table];
  const FlowTable& table = *paths.table;
  const auto binary_of = [&](PathId path) -> const Binary& {
    return *section_binaries_.at(table.binary_of(table[path]));
  };
  known.spelled_out.merge(paths.spelled_out, [&](PathId path) {
    table.for_each_block(path,
                         [&](BlockId, const Block& block, bool) { name_block(binary_of(path), block); });
  });
  bool agrees = true;
  known.ran.merge(paths.ran, [&](PathId path) {
    table.for_each_block(path, [&](BlockId id, const Block& block, bool) {
      if (raw(id) >= known.blocks.size()) known.blocks.resize((std::size_t{raw(id)} + 1) * 2);
      if (std::exchange(known.blocks[raw(id)], 1) == 0) agrees = add_block(binary_of(path), block) && agrees;
    });
  });
  return agrees;
}

bool ChapterWriter::add_block(const Binary& binary, const Block& block) {
  const BlockSet::Added added = blocks_.add(binary.serial(), block);
  if (added != BlockSet::Added::nothing) name_block(binary, block);
  if (added == BlockSet::Added::waypoint) {
    new_waypoints_.push_back(
        {binary.serial(), {block.last(), block.displacement, block.kind, block.conditional}});
    weight_ += kEntryWeight;
  }
  return added != BlockSet::Added::refused;
}

void ChapterWriter::forget_waypoints() {
  finish_entry(TableEntry::forget_waypoints);
  blocks_ = {};
  new_waypoints_.clear();
  tables_ = {};
}

void ChapterWriter::name_block(const Binary& binary, const Block& block) {
  const Symbol* symbol = nullptr;
  for (std::uint32_t index = 0; index < block.instructions; ++index) {
    const FileOffset offset = block.offset_of(index);
    if (symbol != nullptr && offset - symbol->start < symbol->size) continue;
    symbol = binary.symbol_at(offset);
    if (symbol != nullptr) add_symbol(CodeUse::Named::at(offset, binary, *symbol));
  }
}

void ChapterWriter::add_symbol(const CodeUse::Named& named) {
  const BinaryKey binary = named.binary->serial();
  if (!symbols_.insert({binary, named.symbol->start, named.size}).second) return;
  new_symbols_.push_back(
      {binary, {named.symbol->start, named.size, named.symbol->name.substr(0, kMostTextBytes)}});
  weight_ += kEntryWeight + new_symbols_.back().symbol.name.size();
}

void ChapterWriter::write_symbols() {
  std::ranges::sort(new_symbols_, {}, [](const NewSymbol& each) {
    return std::tie(each.binary, each.symbol.start, each.symbol.size);
  });
  ColumnWriter& places = columns_[Column::symbol_places];
  for (auto next = new_symbols_.begin(); next != new_symbols_.end();) {
    const auto end = std::ranges::upper_bound(next, new_symbols_.end(), next->binary, {}, &NewSymbol::binary);
    places.varint(next->binary);
    places.varint(static_cast<std::uint64_t>(end - next));
    for (FileOffset last_end = 0; next != end; ++next) {
      places.difference(next->symbol.start - last_end);
      places.varint(next->symbol.size);
      columns_[Column::symbol_names].text(next->symbol.name);
      last_end = next->symbol.start + next->symbol.size;
    }
  }
  new_symbols_.clear();
}

ColumnWriters& ChapterWriter::finish_frame() {
  write_symbols();
  write_waypoints(std::exchange(new_waypoints_, {}), columns_);
  return columns_;
}

}  // namespace tracepipe::tpz
