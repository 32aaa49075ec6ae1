#include "decode/spe/spe_record_reader.hpp"

#include <utility>

namespace tracepipe {

std::span<const SpeRecordReader::Found> SpeRecordReader::find_known(Bytes bytes, std::size_t& at) {
  const bool likely_even =
      evenly_spaced_ && bytes.size() - at >= (found_.size() * usual_length_) + kReadAtOnce;
  const std::size_t evenly_spaced = likely_even ? layouts_.match_each(&bytes[at], usual_length_, found_) : 0;
  at += evenly_spaced * usual_length_;
  Found* found = found_.data() + evenly_spaced;
  std::size_t usual_length = usual_length_;
  const std::uint8_t* record = bytes.data() + at;
  std::size_t left = bytes.size() - at;
  bool padded = false;
  bool even = true;
  while (left != 0 && found != found_.data() + found_.size()) {
    if (left < kReadAtOnce && !std::exchange(padded, true)) [[unlikely]] {
      std::copy_n(record, left, padded_.data());
      record = padded_.data();
    }
    if (*record == 0) {
      even = false;
      ++record;
      --left;
      continue;
    }
    __builtin_prefetch(record + SpeLayoutCache::kPrefetchDistance);
    const SpeLayout* layout = layouts_.match(record);
    if (layout == nullptr || layout->length > left) [[unlikely]] {
      break;
    }
    *found++ = {layout, record};
    // A branch, so that finding the next record need not wait for this one's layout.
    if (layout->length != usual_length) [[unlikely]] {
      usual_length = layout->length;
      even = false;
      asm volatile("");  // Or the compiler folds it away.
    }
    record += usual_length;
    left -= usual_length;
  }
  at = bytes.size() - left;
  usual_length_ = usual_length;
  evenly_spaced_ = even;
  return {found_.data(), found};
}

SpeRecordState SpeRecordReader::learn(Bytes bytes) {
  const SpeRecordState state = learn_spe_layout(bytes, learned_);
  if (state != SpeRecordState::whole) return state;
  layouts_.remember(learned_);
  std::copy_n(bytes.data(), learned_.length, padded_.data());
  found_.front() = {&learned_, padded_.data()};
  return state;
}

}  // namespace tracepipe
