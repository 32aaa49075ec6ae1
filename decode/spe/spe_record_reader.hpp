#pragma once

#include <algorithm>
#include <utility>

#include "decode/spe/spe_layout_cache.hpp"

namespace tracepipe {

// Finds the records in SPE bytes.
class SpeRecordReader {
 public:
  // Calls on_record(const SpeLayout&, const std::uint8_t* record), whose arguments last for that call, and
  // on_damage(std::size_t skipped). It stops soon after `enough` bytes, and returns how far it got. That is
  // short of both those and the end only if the last record is cut off.
  template <class OnRecord, class OnDamage, class Wide = std::false_type>
  std::size_t read(Bytes bytes, OnRecord on_record, OnDamage on_damage, Wide wide = {},
                   std::size_t enough = std::dynamic_extent) {
    enough = std::min(enough, bytes.size());
    const Bytes in_reach = bytes.first(std::min(enough + SpeLayout::kLongestPattern, bytes.size()));
    std::size_t at = 0;
    while (at < enough && (at += read_known(in_reach.subspan(at), on_record, wide)) < enough) {
      const Bytes rest = bytes.subspan(at);
      const SpeRecordState state = learn(rest);
      if (state == SpeRecordState::cut_off) break;
      if (state == SpeRecordState::whole) {
        on_record(learned_, padded(rest.first(learned_.length)));
        at += learned_.length;
      } else {
        const std::size_t skipped = 1 + find_spe_record(rest.subspan(1));
        on_damage(skipped);
        at += skipped;
      }
    }
    return at;
  }

 private:
  // Matching a record and loading its fields may read this much, however short it is.
  static constexpr std::size_t kReadAtOnce = 2 * SpeLayout::kLongestPattern;
  static constexpr std::size_t kPrefetchDistance = 4096;  // Another core has just written the bytes.

  // Goes on for as long as records have known layouts, and says how many bytes that was.
  std::size_t read_known(Bytes bytes, auto& on_record, auto wide) {
    const std::uint8_t* record = bytes.data();
    const std::uint8_t* end = record + bytes.size();
    bool is_copy = false;
    while (record != end) {
      if (*record == 0) {
        ++record;
        continue;
      }
      const auto left = static_cast<std::size_t>(end - record);
      if (left < kReadAtOnce && !std::exchange(is_copy, true)) {
        record = padded({record, left});
        end = record + left;
      }
      const SpeLayout* layout = layouts_.match(record, wide);
      if (layout == nullptr || layout->length > left) break;
      const std::size_t length = layout->length;
      const std::uint8_t* const last = record + (left - (is_copy ? length : kReadAtOnce));
      // Finding a layout is a long chain of loads, so the next is guessed while this record is read.
      do {
        __builtin_prefetch(record + kPrefetchDistance);
        const SpeLayout& next = layouts_.guess(record + length, wide);
        on_record(*layout, record);
        record += length;
        layout = &next;
      } while (record <= last && layout->length == length &&
               SpeLayoutCache::fits(*layout, record, length, wide));
    }
    return bytes.size() - static_cast<std::size_t>(end - record);
  }

  SpeRecordState learn(Bytes bytes);
  // A copy that kReadAtOnce more bytes follow. Valid until the next call.
  const std::uint8_t* padded(Bytes bytes);

  SpeLayoutCache layouts_;
  SpeLayout learned_;
  std::array<std::uint8_t, kLongestSpeRecord + kReadAtOnce> padded_{};
};

}  // namespace tracepipe
