#pragma once

#include "decode/spe/spe_record_reader.hpp"
#include "decode/spe/spe_threads.hpp"
#include "ingest/counters.hpp"

namespace tracepipe {

// Makes a sample of every record of a piece, and a gap of every damaged stretch. Driven by one thread.
class SpeDecoder {
 public:
  void decode(const SpePiece& piece, const ProcessHistory& history, BatchWriter& writer, Counters& counters);

 private:
  SpeRecordReader reader_;
  SpeThreads threads_;
};

}  // namespace tracepipe
