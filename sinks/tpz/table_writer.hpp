#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include "ingest/counters.hpp"
#include "ingest/hash.hpp"
#include "sinks/tpz/tables.hpp"

namespace tracepipe::tpz {

// Gives threads, mappings and the like their ids in one chapter, and defines each on its first use.
class TableWriter {
 public:
  // The track and thread of one of a batch's origins.
  struct Source {
    std::uint64_t span_key = ~std::uint64_t{0};  // Of the spans for which `track` is right.
    std::uint32_t track = 0;
    std::uint32_t thread = 0;
  };

  explicit TableWriter(ColumnWriters& columns);

  void write_recording(const Recording& recording);
  void restate_anchor(const ClockAnchor& anchor);
  void write_counters(const Counters& now, const Counters& before);

  // The batch that the indices below refer to.
  void select(const Batch& batch) {
    batch_ = &batch;
    if (batch.serial != batch_serial_) select_other();
  }

  [[nodiscard]] const Source& source_of(const Span& span, OriginIndex origin) {
    Source& source = ids_->sources[raw(origin)];
    if (source.span_key != key_of(span)) [[unlikely]] {
      find_source(span, origin);
    }
    return source;
  }

  [[nodiscard]] Source source_of(const Span& span, const Origin& origin);

  [[nodiscard]] MappingNumber number_of(MappingIndex index) {
    // kNoMapping wraps to slot 0, which saves a branch that would be hard to predict.
    MappingNumber& number = ids_->mappings[raw(index) + 1U];
    if (number == kUnknown) [[unlikely]] {
      number = number_of(*(*batch_)[index]);
    }
    return number;
  }
  [[nodiscard]] MappingNumber number_of(const Mapping& mapping);
  [[nodiscard]] std::uint32_t binary_of(MappingNumber mapping) const { return mappings_[mapping - 1].binary; }
  [[nodiscard]] std::uint32_t name_id(const std::string& name);

  // Also stores the symbol at that address.
  [[nodiscard]] Place place_of(Location location);
  void write_place(ColumnWriter& out, Place place, Place base) const;
  // Stores the symbols of all of the block's instructions.
  void name_block(MappingIndex mapping, const Block& block);

  void add_weight(std::size_t weight) { weight_ += weight; }
  [[nodiscard]] std::size_t weight() const { return weight_; }

  void finish_frame();

 private:
  static constexpr std::uint32_t kUnknown = ~std::uint32_t{0};

  struct BatchIds {
    std::vector<Source> sources;
    std::vector<MappingNumber> mappings;
  };
  struct KnownMapping {
    Address start;
    std::uint32_t binary;
  };
  struct NewSymbol {
    std::uint32_t binary;
    Symbol symbol;
  };
  template <std::size_t Words>
  using IdMap = WordMap<Words, std::uint32_t>;

  static std::uint64_t key_of(const Span& span) {
    return raw(span.kind) | (span.late ? 0x100U : 0U) | (span.provisional ? 0x10000U : 0U) |
           (std::uint64_t{static_cast<std::uint32_t>(raw(span.lane))} << 32U);
  }

  void select_other();
  void find_source(const Span& span, OriginIndex index);
  std::uint32_t track_id(const Span& span, const Origin& origin);
  std::uint32_t thread_id(const Origin& origin);
  void write_binary(const BinaryIdentity& binary);
  void finish_entry(TableEntry kind);
  const Symbol* store_symbol(std::uint32_t binary_id, const Binary& binary, FileOffset offset);

  ColumnWriters& columns_;
  ColumnWriter entry_;
  std::size_t weight_ = 0;

  const Batch* batch_ = nullptr;
  std::uint64_t batch_serial_ = 0;
  BatchIds* ids_ = nullptr;
  tsl::robin_map<std::uint64_t, BatchIds, WordHash> batches_;
  std::size_t batches_bytes_ = 0;

  IdMap<2> track_ids_;
  tsl::robin_map<std::string, std::uint32_t> thread_ids_;  // By their entries' bytes.
  std::string thread_key_;
  tsl::robin_map<std::string, std::uint32_t> name_ids_;
  IdMap<1> binary_ids_;
  IdMap<4> mapping_numbers_;
  std::vector<KnownMapping> mappings_;

  std::vector<Place> recently_named_;  // Direct-mapped: saves most searches for a symbol.
  tsl::robin_set<std::array<std::uint64_t, 3>, WordHash, SameWords> stored_symbols_;
  std::vector<NewSymbol> new_symbols_;
};

}  // namespace tracepipe::tpz
