#pragma once

#include <functional>

#include "decode/spe/spe_record_reader.hpp"
#include "decode/spe/spe_threads.hpp"
#include "ingest/counters.hpp"

namespace tracepipe {

// Makes a sample of every record of a piece, and a gap of every damaged stretch. Driven by one thread.
class SpeDecoder {
 public:
  // If there is a take_batch(), it is called before the writer's batch outgrows the processor's cache.
  void decode(const SpePiece& piece, const ProcessHistory& history, BatchWriter& writer, Counters& counters,
              const std::function<void()>& take_batch = {});

 private:
  SpeRecordReader reader_;
  SpeThreads threads_;
};

}  // namespace tracepipe
