#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include "base/hash.hpp"
#include "decode/model/data_name_cache.hpp"
#include "store/tpz/code_use.hpp"
#include "store/tpz/tables.hpp"

namespace tracepipe::tpz {

class StoredDataNames;

// Gives threads, mappings and the like their ids in one section, and defines each on its first use.
class TableWriter {
 public:
  // The track and thread of one of a batch's origins.
  struct Source {
    std::uint64_t span_key = ~std::uint64_t{0};  // Of the spans for which `track` is right.
    std::uint32_t serial = 0;                    // No other batch, origin or track has it.
    std::uint32_t track = 0;
    Tid tid = kNoTid;
    std::uint32_t thread = 0;
  };

  explicit TableWriter(ColumnWriters& columns);

  // The batch that the indices below refer to.
  void select(const Batch& batch) {
    batch_ = &batch;
    ids_ = &recent_batches_[batch.serial % kRecentBatches];
    if (ids_->serial != batch.serial) [[unlikely]] {
      find_batch();
    }
  }

  [[nodiscard]] static std::uint64_t key_of(const Span& span) {
    // Its kind, marks and lane in one load, less the byte of padding.
    static_assert(offsetof(Span, provisional) == 2 && offsetof(Span, lane) == 4);
    return load<std::uint64_t>(reinterpret_cast<const std::uint8_t*>(&span)) & 0xFFFF'FFFF'00FF'FFFF;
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
  [[nodiscard]] BinaryKey binary_of(MappingNumber mapping) const { return mappings_[mapping - 1].binary; }
  // From 1, and 0 for an unknown one.
  [[nodiscard]] std::uint32_t number_of(const Cgroup& cgroup);
  [[nodiscard]] std::uint32_t name_id(const std::string& name);

  // Has the chapter store the symbol at that address.
  void name(Location location);
  [[nodiscard]] Place place_of(Location location) {
    name(location);
    return {location.address, number_of(location.mapping)};
  }
  // The section stores the name of each address that this is asked for.
  [[nodiscard]] DataNameCache& data_names() { return data_names_; }
  void write_place(ColumnWriter& out, Place place, Place base) const;

  void add_weight(std::size_t weight) { weight_ += weight; }
  [[nodiscard]] std::size_t weight() const { return weight_; }

  [[nodiscard]] CodeUse finish_frame() { return std::exchange(use_, {}); }

 private:
  static constexpr std::uint32_t kUnknown = ~std::uint32_t{0};
  static constexpr std::size_t kRecentBatches = 512;

  struct BatchIds {
    std::vector<Source> sources;
    std::vector<MappingNumber> mappings;
  };
  // With many CPUs, each record is from another batch than the last.
  struct alignas(32) RecentBatch {
    std::uint64_t serial = 0;
    Source* sources = nullptr;
    MappingNumber* mappings = nullptr;
  };
  struct KnownMapping {
    Address start;
    BinaryKey binary;
  };
  struct CodePlace {
    FileOffset offset = 0;
    BinaryKey binary = 0;

    bool operator==(const CodePlace&) const = default;
  };
  template <std::size_t Words>
  using Ids = WordMap<Words, std::uint32_t>;

  void find_batch();
  void find_source(const Span& span, OriginIndex index);
  std::uint32_t track_id(const Span& span, const Origin& origin);
  std::uint32_t thread_id(const Origin& origin);
  void store_data_name(Pid pid, Address address, Time time, DataRange& range);
  void finish_entry(TableEntry kind) { weight_ += tpz::finish_entry(kind, entry_, columns_); }

  ColumnWriters& columns_;
  ColumnWriter entry_;
  std::size_t weight_ = 0;

  const Batch* batch_ = nullptr;
  RecentBatch* ids_ = nullptr;
  std::array<RecentBatch, kRecentBatches> recent_batches_{};
  tsl::robin_map<std::uint64_t, BatchIds, WordHash> batches_;
  std::size_t batches_bytes_ = 0;
  std::uint32_t last_source_ = 0;

  Ids<2> track_ids_;
  tsl::robin_map<std::string, std::uint32_t> thread_ids_;      // By their entries' bytes.
  tsl::robin_map<std::string, std::uint32_t> cgroup_numbers_;  // Likewise.
  std::string thread_key_;
  tsl::robin_map<std::string, std::uint32_t> name_ids_;
  tsl::robin_set<BinaryKey, WordHash> binaries_;
  Ids<4> mapping_numbers_;
  std::vector<KnownMapping> mappings_;

  std::vector<CodePlace> recently_named_;  // Direct-mapped: saves most searches for a symbol.
  tsl::robin_set<std::array<std::uint64_t, 3>, WordHash, SameWords> symbols_;
  CodeUse use_;

  std::shared_ptr<StoredDataNames> stored_data_;  // What a reader knows.
  DataNameCache data_names_;
};

}  // namespace tracepipe::tpz
