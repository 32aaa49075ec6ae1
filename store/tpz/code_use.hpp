#pragma once

#include "base/vector16.hpp"
#include "decode/model/flow_table.hpp"

namespace tracepipe::tpz {

// A set of one flow table's paths.
class PathSet {
 public:
  void make_room_for(std::size_t paths) { words_.resize(std::max(words_.size(), (paths + 63) / 64)); }
  // There must be room for it.
  void insert(PathId path) { words_[raw(path) / 64] |= std::uint64_t{1} << (raw(path) % 64); }

  // Inserts each path whose byte is 1. They come in multiples of 64.
  void insert_marked(Bytes marks) {
    make_room_for(marks.size());
    for (std::size_t at = 0; at < marks.size(); at += sizeof(Vector16))
      words_[at / 64] |= std::uint64_t{low_bits(load16(&marks[at]))} << (at % 64);
  }

  // Adds the other's paths, and calls visit(PathId) for each that is new.
  template <class Visit>
  void merge(const PathSet& other, Visit visit) {
    make_room_for(other.words_.size() * 64);
    for (std::size_t index = 0; index < other.words_.size(); ++index) {
      for (std::uint64_t added = other.words_[index] & ~words_[index]; added != 0; added &= added - 1) {
        visit(PathId{static_cast<std::uint32_t>(index * 64) +
                     static_cast<std::uint32_t>(std::countr_zero(added))});
      }
      words_[index] |= other.words_[index];
    }
  }

 private:
  std::vector<std::uint64_t> words_;
};

// What a frame of items needs of its chapter's tables. A worker lists it, and the writer stores what is new.
struct CodeUse {
  struct Named {
    const Binary* binary;
    const Symbol* symbol;
    std::uint64_t size;  // A reader names only what a symbol covers, so this can be more than its own.

    [[nodiscard]] static Named at(FileOffset offset, const Binary& binary, const Symbol& symbol) {
      return {&binary, &symbol, std::max(symbol.size, offset - symbol.start + 1)};
    }
  };
  struct Paths {
    std::shared_ptr<const FlowTable> table;
    PathSet ran;
    PathSet spelled_out;  // In place of that, for paths that need symbols but no waypoints.
  };

  // Leaving out those that an earlier frame of the section has listed:
  std::vector<Mapping> binaries;  // A mapping of each.
  std::vector<Named> symbols;

  std::vector<Paths> paths;
};

}  // namespace tracepipe::tpz
