#pragma once

#include "decode/spe/spe_layout_cache.hpp"

namespace tracepipe {

// Finds the records in SPE bytes.
class SpeRecordReader {
 public:
  using Found = FoundSpeRecord;

  // Calls on_records(std::span<const Found>) and on_damage(std::size_t skipped).
  // Returns how far it got: short of the end only if the last record is cut off.
  template <class OnRecords, class OnDamage>
  std::size_t read(Bytes bytes, OnRecords on_records, OnDamage on_damage) {
    std::size_t at = 0;
    while (at < bytes.size()) {
      if (const std::span known = find_known(bytes, at); !known.empty()) {
        on_records(known);
        continue;
      }
      if (at == bytes.size()) break;
      const SpeRecordState state = learn(bytes.subspan(at));
      if (state == SpeRecordState::cut_off) break;
      if (state == SpeRecordState::whole) {
        on_records(std::span<const Found>(found_).first(1));
        at += learned_.length;
      } else {
        const std::size_t skipped = 1 + find_spe_record(bytes.subspan(at + 1));
        on_damage(skipped);
        at += skipped;
      }
    }
    return at;
  }

 private:
  // Matching a record and loading its fields may read this much, however short it is.
  static constexpr std::size_t kReadAtOnce = SpeLayout::kLongestPattern + sizeof(std::uint64_t);

  // The next few records of known layouts, past which it moves `at`.
  std::span<const Found> find_known(Bytes bytes, std::size_t& at);
  // A whole record becomes the first of found_.
  SpeRecordState learn(Bytes bytes);

  SpeLayoutCache layouts_;
  SpeLayout learned_;
  std::size_t usual_length_ = 0;
  bool evenly_spaced_ = false;  // The last records had that length, and no padding between them.
  std::array<Found, 64> found_{};
  std::array<std::uint8_t, kLongestSpeRecord + kReadAtOnce> padded_{};
};

}  // namespace tracepipe
