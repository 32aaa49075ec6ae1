#pragma once

#include <functional>
#include <map>

#include "decode/spe/spe_record_reader.hpp"
#include "ingest/fragment.hpp"

namespace tracepipe {

// Cuts SPE fragments into stretches of whole records and bounded size, and takes out of a snapshot
// what the one before it has delivered.
class SpeSplitter {
 public:
  using Output = std::function<void(SharedBytes)>;

  explicit SpeSplitter(std::size_t piece_size = std::size_t{1} << 20U) : piece_size_(piece_size) {}

  // Leaves a snapshot with only its new records. Returns false if trace was overwritten before them.
  bool remove_repeats(Fragment& snapshot);

  // The parts of one fragment must come in a row.
  void add(const Fragment& fragment, const Output& output);

 private:
  std::size_t piece_size_;
  SpeRecordReader reader_;
  SharedBytes unfinished_;
  std::map<RingId, std::vector<std::uint8_t>> snapshot_tails_;
};

}  // namespace tracepipe
