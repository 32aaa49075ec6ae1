// What the writer and the reader of a segment have in common.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "store/history/step.hpp"

namespace tracepipe::history {

inline constexpr std::string_view kSignature = "TPHIST";
inline constexpr std::uint8_t kVersion = 1;
inline constexpr std::size_t kRecordHeaderBytes = 12;

// What a reader refuses, so that no file can make it use much memory or time.
inline constexpr std::size_t kMostSegmentBytes = std::size_t{32} << 20U;
inline constexpr std::size_t kMostPackBytes = std::size_t{16} << 20U;  // Once decompressed.
inline constexpr std::size_t kMostRows = std::size_t{1} << 16U;
inline constexpr std::size_t kMostKeys = std::size_t{1} << 18U;
inline constexpr std::size_t kMostDepth = 4096;
inline constexpr std::size_t kMostMeasures = 64;
inline constexpr std::size_t kMostLoadSegments = 1024;
// The tables of a segment weigh this much for each entry, and one more for each byte of text.
inline constexpr std::size_t kEntryWeight = 32;
inline constexpr std::size_t kMostWeight = std::size_t{64} << 20U;

// Files store the columns of a step's two packs in these orders, so new ones go at the end.
enum class NameColumn : std::uint8_t {
  texts,
  files,
  functions,
  function_starts,
  frame_functions,
  frame_callers,
  owners,
  keys,
  key_offsets
};
inline constexpr std::size_t kNameColumns = raw(NameColumn::key_offsets) + 1;

enum class CountColumn : std::uint8_t {
  notes,
  keys,
  sparse_places,
  sparse_counts,
  dense_places,
  dense_counts,
  first_measure
};

// The column of a share's place, which that of its count follows. The thick of a histogram has other numbers
// than its tail, so the two are compressed apart.
[[nodiscard]] constexpr std::size_t place_column_after(std::uint64_t count) {
  return raw(count > 3 ? CountColumn::dense_places : CountColumn::sparse_places);
}

// Latency buckets are numbered without gaps: one for each cycle up to 128, and then 64 for each doubling.
[[nodiscard]] constexpr std::uint32_t bucket_number(std::uint32_t highest) {
  const auto dropped = static_cast<unsigned>(std::bit_width(highest >> 7U));
  return (dropped * 64) + ((highest + (1U << dropped) - 1) >> dropped);
}
[[nodiscard]] constexpr std::uint32_t highest_in_bucket(std::uint32_t number) {
  const unsigned dropped = std::max(number / 64, 1U) - 1;
  return std::min((number - (dropped * 64)) << dropped, 0xFFFFU);
}

// Codes the ids of a column in which most are a little above all before them. An even number is how far
// above, and an odd one an id that is not.
class RisingIds {
 public:
  [[nodiscard]] std::uint64_t code_of(Id id) {
    if (id <= greatest_) return (std::uint64_t{id} * 2) + 1;
    const std::uint64_t rise = id - greatest_;
    greatest_ = id;
    return rise * 2;
  }
  [[nodiscard]] std::uint64_t id_of(std::uint64_t code) {
    return code % 2 != 0 ? code / 2 : greatest_ += code / 2;
  }

 private:
  std::uint64_t greatest_ = 0;
};

// Predicts a row's period from its samples, as the last row of the same owner had it.
class PeriodModel {
 public:
  explicit PeriodModel(const Names& names) : names_(&names), units_(names.owners.size()) {}

  [[nodiscard]] std::uint64_t predict(Id key, std::uint64_t samples) const {
    return samples * units_[names_->keys[key].owner];
  }
  void correct(Id key, std::uint64_t samples, std::uint64_t period) {
    if (samples != 0) units_[names_->keys[key].owner] = period / samples;
  }

 private:
  const Names* names_;
  std::vector<std::uint64_t> units_;
};

}  // namespace tracepipe::history
