#pragma once

#include "store/tpz/spe_model.hpp"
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
  static constexpr std::size_t kLeastSlots = 1024;
  static constexpr std::size_t kLeastRelocations = 64;
  static constexpr std::size_t kMostRelocations = 4096;

  struct Access {
    const SpeSample* sample;
    unsigned shape;
    MappingNumber stand_in;  // As for SpeModel::next_data().
  };
  // What turns a record into its shape's key. Most records have the same as some record just before.
  struct alignas(64) Relocation {
    std::array<std::uint64_t, 3> shifts{};  // Of the PC, the target and the previous target.
    std::uint64_t named = 0;
    MappingNumber stand_in = 0;
    // What it holds for:
    std::uint32_t announcements = 0;
    std::uint64_t source_and_fields = 0;
    std::uint64_t mappings = 0;

    [[nodiscard, gnu::always_inline]] ShapeKey key_of(const SpeSample& sample) const {
      return {.pc = sample.pc_payload - shifts[0],
              .target = sample.target_payload - shifts[1],
              .previous_target = sample.previous_target_payload - shifts[2],
              .events = sample.events,
              .details = ShapeKey::details_of(sample),
              .mappings = named};
    }
  };

  void relocate(const Stretch& stretch, const SpeSample& sample, Relocation& relocation);
  StandIn role_of(const Batch& batch, MappingIndex index);
  void announce(std::uint32_t track, std::size_t position, StandIn role);
  void write_latencies(const Stretch& stretch);
  void write_shapes(const Stretch& stretch);
  unsigned define_shape(const SpeSample& sample, const ShapeKey& key);
  void write_addresses(const Stretch& stretch, std::span<const Access> accesses);

  ColumnWriters& columns_;
  TableWriter& tables_;
  TimeWriter times_;
  SpeModel model_;
  // Shapes by their hash, with linear probing; 0 is free.
  std::vector<std::uint16_t> numbers_ = std::vector<std::uint16_t>(kLeastSlots);

  // The first mapping of each stretch of a binary is the one that shapes name.
  WordMap<3, Place> first_mappings_;
  std::vector<StandIn> roles_{StandIn{}};  // By mapping.
  // Few at first: clearing them all for each section would push the rest out of the cache.
  std::vector<Relocation> relocations_ = std::vector<Relocation>(kLeastRelocations);
  std::size_t relocations_made_ = 0;
  std::array<std::uint32_t, 512> announcements_{};  // Counted by track, of which several may share a count.
  std::size_t records_in_frame_ = 0;
  std::size_t last_announced_at_ = 0;
  std::array<Access, kMostAtOnce> accesses_{};
};

}  // namespace tracepipe::tpz
