#include "ingest/held_records.hpp"

#include <algorithm>

namespace tracepipe {

void HeldRecords::add(const KernelRecord& record) {
  const Bytes body = record.record.body;
  const std::size_t offset = size_;
  size_ += sizeof(record) + body.size();
  if (size_ > bytes_.size()) bytes_.resize(size_ + (size_ / 2));
  std::memcpy(&bytes_[offset], &record, sizeof(record));
  std::copy_n(body.data(), body.size(), bytes_.data() + offset + sizeof(record));
  keys_.push_back({record.stamp, offset});
}

void HeldRecords::sort() {
  const auto earlier = [](Key first, Key second) {
    return first.stamp < second.stamp || (first.stamp == second.stamp && first.offset < second.offset);
  };
  const auto added = keys_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  if (!std::is_sorted(added, keys_.end(), earlier)) std::sort(added, keys_.end(), earlier);
  if (added != keys_.begin() && added != keys_.end() && earlier(*added, *(added - 1)))
    std::inplace_merge(keys_.begin(), added, keys_.end(), earlier);
}

// What stays is from the last round or two, so it lies at the end.
void HeldRecords::forget_first(std::size_t count) {
  keys_.erase(keys_.begin(), keys_.begin() + static_cast<std::ptrdiff_t>(count));
  sorted_ = keys_.size();
  std::size_t unused = size_;
  for (const Key& key : keys_) unused = std::min(unused, key.offset);
  if (unused == 0) return;
  std::memmove(bytes_.data(), bytes_.data() + unused, size_ - unused);
  size_ -= unused;
  for (Key& key : keys_) key.offset -= unused;
}

}  // namespace tracepipe
