#pragma once

#include <vector>

#include "decode/spe/spe_layout.hpp"
#include "decode/vector16.hpp"

namespace tracepipe {

// Finds the records in SPE bytes, remembering the layouts that it has met.
class SpeRecordReader {
 public:
  // Calls on_record(const SpeLayout&, const std::uint8_t* record) and on_damage(std::size_t skipped).
  // Returns how far it got: short of the end only if the last record is cut off.
  template <class OnRecord, class OnDamage>
  std::size_t read(Bytes bytes, OnRecord on_record, OnDamage on_damage) {
    constexpr std::size_t kOverread = 8;
    std::size_t at = 0;
    while (at < bytes.size()) {
      const std::uint8_t* record = &bytes[at];
      if (*record == 0) {
        ++at;
        continue;
      }
      const std::size_t left = bytes.size() - at;
      const SpeLayout* layout = left >= SpeLayout::kLongestPattern + kOverread ? match(record) : nullptr;
      if (layout == nullptr) [[unlikely]] {
        const SpeRecordState state = learn_spe_layout(bytes.subspan(at), learned_);
        if (state == SpeRecordState::cut_off) break;
        if (state == SpeRecordState::bad) {
          const std::size_t skipped = 1 + find_spe_record(bytes.subspan(at + 1));
          on_damage(skipped);
          at += skipped;
          continue;
        }
        if (left >= SpeLayout::kLongestPattern + kOverread) remember(learned_);
        layout = &learned_;
        padded_.assign(record, record + layout->length);
        padded_.resize(layout->length + kOverread);
        record = padded_.data();
      }
      on_record(*layout, record);
      at += layout->length;
    }
    return at;
  }

 private:
  static constexpr std::size_t kMostLayouts = 24;

  // Layouts that match often drift to the front.
  const SpeLayout* match(const std::uint8_t* record) {
    for (std::size_t rank = 0; rank < order_.size(); ++rank) {
      const SpeLayout& layout = layouts_[order_[rank]];
      Vector16 difference{};
      const auto compare = [&](std::size_t from) {
#pragma GCC unroll 4
        for (std::size_t at = from; at < from + 64; at += 16) {
          difference |=
              (load16(record + at) & load16(&layout.pattern_mask[at])) ^ load16(&layout.pattern[at]);
        }
      };
      compare(0);
      if (layout.length > 64) compare(64);
      if (!all_zero(difference)) continue;
      if (rank >= 4) std::swap(order_[rank], order_[rank - 1]);
      return &layout;
    }
    return nullptr;
  }

  void remember(const SpeLayout& layout) {
    if (layout.length > SpeLayout::kLongestPattern) return;
    if (layouts_.size() == kMostLayouts) {
      layouts_[order_.back()] = layout;
    } else {
      order_.push_back(layouts_.size());
      layouts_.push_back(layout);
    }
  }

  std::vector<SpeLayout> layouts_;
  std::vector<std::size_t> order_;
  SpeLayout learned_;
  std::vector<std::uint8_t> padded_;
};

}  // namespace tracepipe
