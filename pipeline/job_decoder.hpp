#pragma once

#include "decode/etm/etm_decoder.hpp"
#include "decode/spe/spe_decoder.hpp"
#include "pipeline/job.hpp"

namespace tracepipe {

// One worker's decoders.
class JobDecoder {
 public:
  explicit JobDecoder(EtmDecoder::Settings settings) : etm_(settings) {}

  // Turns the job's tasks into batches; if `shed`, into gaps.
  void decode(Job& job, bool shed);

 private:
  void decode(Job& job, EtmTask& task);
  void decode(Job& job, const SpePiece& piece);
  void decode(Job& job, const LossTask& loss);
  void complete_batch(Job& job);

  EtmDecoder etm_;
  SpeDecoder spe_;
  BatchWriter writer_;
};

}  // namespace tracepipe
