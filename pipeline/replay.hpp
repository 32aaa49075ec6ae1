#pragma once

#include "ingest/input_reader.hpp"
#include "pipeline/output_set.hpp"
#include "pipeline/settings.hpp"
#include "store/stored_input.hpp"

namespace tracepipe {

struct ReplayRequest {
  std::string path;               // A .tpz or a ring, unless there is a
  InputReader* stream = nullptr;  // stream to read.
  std::string time;
  tpz::Summarised summarised;
  bool follow = false;
  bool decodes_kept = true;
  CodeOptions code;  // For that.
};

// Passes a stored input to the outputs: a reader thread, the workers, and this thread as the writer.
StoredReadResult replay(const ReplayRequest& request, const PipelineSettings& settings, BinaryStore& binaries,
                        OutputSet& outputs);

}  // namespace tracepipe
