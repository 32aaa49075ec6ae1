#include "sinks/rows/name_cache.hpp"

#include <algorithm>

namespace tracepipe {

template <class Make>
std::string_view NameCache::text_for(Kind kind, const Binary& binary, FileOffset offset, Make make) {
  const auto [entry, added] = known_.try_emplace({raw(kind), binary.serial(), offset});
  if (added) {
    const std::string text = make();
    if (!text.empty()) entry.value() = texts_.emplace_back(escape_(text));
    bytes_ += text.size() + 128;
  }
  return entry->second;
}

void NameCache::make_room() {
  if (bytes_ < kMostBytes) return;
  std::ranges::fill(entries_, Entry());
  known_.clear();
  texts_.clear();
  bytes_ = 0;
}

void NameCache::look_up(const Mapping& mapping, Address address, Entry& entry) {
  make_room();
  const Binary& binary = *mapping.binary;
  entry = {
      address, mapping.serial, {.binary = text_for(Kind::binary, binary, 0, [&] { return binary.path(); })}};
  if (const Symbol* symbol = binary.symbol_at(mapping.offset_of(address))) {
    entry.names.symbol = text_for(Kind::symbol, binary, symbol->start, [&] { return symbol->name; });
    entry.names.symbol_offset = mapping.offset_of(address) - symbol->start;
  }
}

std::string_view NameCache::line_at(Spot spot) {
  const Mapping* mapping = spot.mapping();
  if (mapping == nullptr) return {};
  make_room();
  const FileOffset offset = mapping->offset_of(spot.address);
  return text_for(Kind::line, *mapping->binary, offset, [&] {
    const std::optional<SourceLine> line = mapping->binary->line_at(offset);
    return line ? line->file + ":" + std::to_string(line->line) : std::string();
  });
}

}  // namespace tracepipe
