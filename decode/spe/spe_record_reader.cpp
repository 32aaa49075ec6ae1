#include "decode/spe/spe_record_reader.hpp"

namespace tracepipe {

[[gnu::noinline]] SpeRecordState SpeRecordReader::learn(Bytes bytes) {
  const SpeRecordState state = learn_spe_layout(bytes, learned_);
  if (state == SpeRecordState::whole) layouts_.remember(learned_);
  return state;
}

[[gnu::noinline]] const std::uint8_t* SpeRecordReader::padded(Bytes bytes) {
  std::copy_n(bytes.data(), bytes.size(), padded_.data());
  return padded_.data();
}

}  // namespace tracepipe
