#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "ingest/hash.hpp"
#include "sinks/rows/row.hpp"

namespace tracepipe {

// Names from the input, looked up and escaped once. A result is valid until the next call.
class NameCache {
 public:
  using Escape = std::string (*)(std::string_view);

  // Empty names are not known.
  struct Names {
    std::string_view symbol;
    std::string_view binary;
    std::uint64_t symbol_offset = 0;
  };

  // The last text that was asked for: comms and event names come in long runs.
  class Recent {
   public:
    [[nodiscard]] std::string_view of(std::string_view text, Escape escape) {
      if (text != text_) {
        text_ = text;
        escaped_ = escape(text);
      }
      return escaped_;
    }

   private:
    std::string text_;
    std::string escaped_;
  };

  explicit NameCache(Escape escape) : escape_(escape) {}

  [[nodiscard]] const Names& at(Spot spot) {
    const Mapping* mapping = spot.mapping();
    if (mapping == nullptr) return unknown_;
    if (entries_.empty()) entries_.resize(kEntries);
    Entry& entry = entries_[((spot.address >> 2U) + (mapping->serial * 0x9E37)) % kEntries];
    if (entry.address != spot.address || entry.mapping != mapping->serial)
      look_up(*mapping, spot.address, entry);
    return entry.names;
  }

  // "file:line", or empty.
  [[nodiscard]] std::string_view line_at(Spot spot);

 private:
  static constexpr std::size_t kEntries = 16384;
  static constexpr std::size_t kMostBytes = std::size_t{16} << 20U;

  struct Entry {
    Address address = 0;
    std::uint64_t mapping = 0;
    Names names;
  };

  enum class Kind : std::uint8_t { symbol, binary, line };

  void look_up(const Mapping& mapping, Address address, Entry& entry);
  void make_room();
  template <class Make>
  std::string_view text_for(Kind kind, const Binary& binary, FileOffset offset, Make make);

  Escape escape_;
  Names unknown_;
  std::vector<Entry> entries_;
  WordMap<3, std::string_view> known_;
  std::deque<std::string> texts_;
  std::size_t bytes_ = 0;
};

}  // namespace tracepipe
