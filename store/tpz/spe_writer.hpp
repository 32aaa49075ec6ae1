#pragma once

#include "store/tpz/shape_index.hpp"
#include "store/tpz/table_writer.hpp"
#include "store/tpz/time_coding.hpp"

namespace tracepipe::tpz {

// Writes one section's SPE records, all but their origins.
//
// It takes a stretch of them through one short loop after another, which have hardly a branch to mispredict.
class SpeWriter {
 public:
  static constexpr std::size_t kMostAtOnce = 128;

  // Records of one origin, in the batch that the tables have selected.
  struct Stretch {
    std::span<const SpeSample> samples;
    const Batch* batch;
    std::uint32_t source;  // Its serial.
    std::uint32_t track;

    [[nodiscard]] const Origin& origin() const { return (*batch)[samples.front().origin]; }
  };

  SpeWriter(ColumnWriters& columns, TableWriter& tables);

  // Adds the records' times to `range`.
  void write(const Stretch& stretch, TimeRange& range);

  void finish_frame();

 private:
  static constexpr std::size_t kLeastRelocations = 64;
  static constexpr std::size_t kMostRelocations = 4096;

  // One of the stretch's records.
  struct alignas(64) Record {
    PackedKey key;
    const SpeSample* sample = nullptr;
    unsigned shape = 0;          // Only a guess, until write_shapes() has been here.
    MappingNumber stand_in = 0;  // As for SpeModel::next_data().
  };
  using Accesses = std::span<const Record* const>;  // Those that have a data address.

  // What turns a record into its shape's key. Most records have the same as some record just before.
  struct alignas(64) Relocation {
    WordPair pc_and_target{};
    WordPair previous_target{};
    std::uint64_t named = 0;
    MappingNumber stand_in = 0;
    // What it holds for:
    std::uint32_t announcements = 0;
    std::uint64_t source_and_fields = 0;
    std::uint64_t mappings = 0;

    [[nodiscard]] PackedKey key_of(const SpeSample& sample) const {
      static_assert(offsetof(SpeSample, target_payload) == offsetof(SpeSample, pc_payload) + 8 &&
                    offsetof(SpeSample, events) == offsetof(SpeSample, previous_target_payload) + 8);
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(&sample);
      return {load<WordPair>(bytes + offsetof(SpeSample, pc_payload)) - pc_and_target,
              load<WordPair>(bytes + offsetof(SpeSample, previous_target_payload)) - previous_target,
              WordPair{ShapeKey::details_of(sample), named}};
    }
  };

  void relocate(const Stretch& stretch, const SpeSample& sample, Relocation& relocation);
  StandIn role_of(const Batch& batch, MappingIndex index);
  void announce(std::uint32_t track, std::size_t position, StandIn role);
  void write_latencies(const Stretch& stretch);
  std::span<Record> make_keys(const Stretch& stretch);
  Accesses write_shapes(std::span<Record> records);
  unsigned define_shape(const Record& record);
  void write_addresses(Accesses accesses);
  void name_data(const Stretch& stretch, Accesses accesses);

  ColumnWriters& columns_;
  TableWriter& tables_;
  TimeWriter times_;
  SpeModel model_;
  ShapeIndex shapes_{model_};

  // The first mapping of each stretch of a binary is the one that shapes name.
  WordMap<3, Place> first_mappings_;
  std::vector<StandIn> roles_{StandIn{}};  // By mapping.
  // Few at first: clearing them all for each section would push the rest out of the cache.
  std::vector<Relocation> relocations_ = std::vector<Relocation>(kLeastRelocations);
  std::size_t relocations_made_ = 0;
  std::array<std::uint32_t, 512> announcements_{};  // Counted by track, of which several may share a count.
  std::size_t records_in_frame_ = 0;
  std::size_t last_announced_at_ = 0;
  std::array<Record, kMostAtOnce> records_{};
  std::array<const Record*, kMostAtOnce> accesses_{};
};

}  // namespace tracepipe::tpz
