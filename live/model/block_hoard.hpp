#pragma once

#include <map>

#include "sinks/analysis/block_counts.hpp"

namespace tracepipe {

// Keeps the counts of ETM blocks by second, and adds them up only when memory asks for it. Copies are cheap.
class BlockHoard {
 public:
  void add(TimedBlocks blocks);
  // The seconds before this one become long ago.
  void forget_times_before(Time second);
  // Returns those that it has had to let go of, in order to stay within `most_bytes`.
  [[nodiscard]] std::vector<TimedBlocks> fit(std::size_t most_bytes);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::vector<TimedBlocks> all() const;

 private:
  std::map<std::optional<Time>, std::vector<std::shared_ptr<const BlockCounts>>> seconds_;
  std::size_t bytes_ = 0;
};

}  // namespace tracepipe
