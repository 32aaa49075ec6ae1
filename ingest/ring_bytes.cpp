#include "ingest/ring_bytes.hpp"

#include <algorithm>

namespace tracepipe {

void RingBytes::append(std::uint64_t offset, SharedBytes bytes) {
  end_ = offset + bytes.size();
  if (bytes.size() != 0) chunks_.push_back({offset, std::move(bytes)});
}

std::uint64_t RingBytes::cut_back_to(std::uint64_t offset) {
  std::uint64_t forgotten = 0;
  while (!chunks_.empty()) {
    Chunk& last = chunks_.back();
    const std::uint64_t keep =
        std::min<std::uint64_t>(last.data.size(), offset - std::min(offset, last.offset));
    forgotten += last.data.size() - keep;
    last.data.bytes = last.data.bytes.first(keep);
    if (keep != 0) break;
    chunks_.pop_back();
  }
  end_ = std::min(end_, offset);
  return forgotten;
}

void RingBytes::take_before(std::uint64_t offset, SharedParts& taken) {
  if (chunks_.empty()) return;
  for (std::uint64_t next = first_offset(); !chunks_.empty() && first_offset() == next && next < offset;) {
    Chunk& first = chunks_.front();
    const std::uint64_t count = std::min<std::uint64_t>(first.data.size(), offset - next);
    next += count;
    if (count == first.data.size()) {
      taken.push_back(std::move(first.data));
      chunks_.pop_front();
    } else {
      taken.push_back(first.data.slice(0, count));
      first.offset = next;
      first.data.bytes = first.data.bytes.subspan(count);
    }
  }
}

}  // namespace tracepipe
