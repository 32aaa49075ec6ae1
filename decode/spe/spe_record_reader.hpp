#pragma once

#include "decode/spe/spe_layout_cache.hpp"

namespace tracepipe {

// Finds the records in SPE bytes.
class SpeRecordReader {
 public:
  // Calls on_record(const SpeLayout&, const std::uint8_t* record) and on_damage(std::size_t skipped).
  // Returns how far it got: short of the end only if the last record is cut off.
  template <class OnRecord, class OnDamage>
  std::size_t read(Bytes bytes, OnRecord on_record, OnDamage on_damage) {
    constexpr std::size_t kReadAtOnce = SpeLayout::kLongestPattern + sizeof(std::uint64_t);
    std::size_t at = 0;
    while (at < bytes.size()) {
      const std::uint8_t* record = &bytes[at];
      if (*record == 0) {
        ++at;
        continue;
      }
      const std::size_t left = bytes.size() - at;
      if (left < kReadAtOnce) [[unlikely]] {
        record = padded_copy(bytes.subspan(at));
      }
      const SpeLayout* layout = layouts_.match(record);
      if (layout == nullptr || layout->length > left) [[unlikely]] {
        const SpeRecordState state = learn_spe_layout(bytes.subspan(at), learned_);
        if (state == SpeRecordState::cut_off) break;
        if (state == SpeRecordState::bad) {
          const std::size_t skipped = 1 + find_spe_record(bytes.subspan(at + 1));
          on_damage(skipped);
          at += skipped;
          continue;
        }
        layouts_.remember(learned_);
        layout = &learned_;
        record = padded_copy(bytes.subspan(at, learned_.length));
      }
      on_record(*layout, record);
      // A branch, so that finding the next record need not wait for this one's layout.
      if (layout->length != usual_length_) [[unlikely]] {
        usual_length_ = layout->length;
        asm volatile("");  // Or the compiler folds it away.
      }
      at += usual_length_;
    }
    return at;
  }

 private:
  const std::uint8_t* padded_copy(Bytes record) {
    std::memcpy(padded_.data(), record.data(), record.size());
    return padded_.data();
  }

  SpeLayoutCache layouts_;
  SpeLayout learned_;
  std::size_t usual_length_ = 0;
  std::array<std::uint8_t, kLongestSpeRecord + SpeLayout::kLongestPattern> padded_{};
};

}  // namespace tracepipe
