#include "decode/spe/spe_record_reader.hpp"

#include <utility>

namespace tracepipe {

// Finding a layout is a long chain of loads. In a loop of its own, the CPU overlaps many of those.
std::span<const SpeRecordReader::Found> SpeRecordReader::find_known(Bytes bytes, std::size_t& at) {
  constexpr std::size_t kPrefetchDistance = 2048;
  Found* found = found_.data();
  std::size_t usual_length = usual_length_;
  const std::uint8_t* record = &bytes[at];
  std::size_t left = bytes.size() - at;
  bool padded = false;
  while (left != 0 && found != found_.data() + found_.size()) {
    if (left < kReadAtOnce && !std::exchange(padded, true)) [[unlikely]] {
      std::copy_n(record, left, padded_.data());
      record = padded_.data();
    }
    if (*record == 0) {
      ++record;
      --left;
      continue;
    }
    __builtin_prefetch(record + kPrefetchDistance);  // Another core has just written them.
    const SpeLayout* layout = layouts_.match(record);
    if (layout == nullptr || layout->length > left) [[unlikely]] {
      break;
    }
    *found++ = {layout, record};
    // A branch, so that finding the next record need not wait for this one's layout.
    if (layout->length != usual_length) [[unlikely]] {
      usual_length = layout->length;
      asm volatile("");  // Or the compiler folds it away.
    }
    record += usual_length;
    left -= usual_length;
  }
  at = bytes.size() - left;
  usual_length_ = usual_length;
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
