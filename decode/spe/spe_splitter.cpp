#include "decode/spe/spe_splitter.hpp"

#include <cstring>
#include <optional>

namespace tracepipe {
namespace {

// Long enough to be unique even without timestamps.
constexpr std::size_t kTailSize = 4096;
constexpr std::size_t kLeastOverlap = 16;

SharedBytes joined(std::span<const SharedBytes> parts) {
  const auto all = std::make_shared<std::vector<std::uint8_t>>();
  for (const SharedBytes& part : parts) all->insert(all->end(), part.bytes.begin(), part.bytes.end());
  return {all, *all};
}

Bytes without_trailing_zeros(Bytes bytes) {
  while (!bytes.empty() && bytes.back() == 0) bytes = bytes.first(bytes.size() - 1);
  return bytes;
}

// A wrapped ring is delivered oldest byte first, so the snapshot before ends somewhere inside this one.
std::optional<std::size_t> end_of_overlap(Bytes tail, Bytes bytes) {
  if (tail.empty() || bytes.empty()) return std::nullopt;
  if (const void* found = memmem(bytes.data(), bytes.size(), tail.data(), tail.size())) {
    return static_cast<std::size_t>(static_cast<const std::uint8_t*>(found) - bytes.data()) + tail.size();
  }
  for (std::size_t size = std::min(tail.size(), bytes.size()); size >= kLeastOverlap; --size) {
    if (std::ranges::equal(tail.last(size), bytes.first(size))) return size;
  }
  return std::nullopt;
}

}  // namespace

bool SpeSplitter::remove_repeats(Fragment& snapshot) {
  if (snapshot.bytes.empty()) return true;
  SharedBytes all = snapshot.bytes.size() == 1 ? snapshot.bytes.front()
                                               : joined({snapshot.bytes.data(), snapshot.bytes.size()});
  std::vector<std::uint8_t>& tail = snapshot_tails_[snapshot.ring];
  std::optional<std::size_t> start = 0;
  if (snapshot.first_part) start = end_of_overlap(tail, all.bytes);
  const bool is_first = tail.empty();

  if (const Bytes content = without_trailing_zeros(all.bytes); !content.empty()) {
    const Bytes end = content.last(std::min(content.size(), kTailSize));
    tail.assign(end.begin(), end.end());
  }
  const std::size_t skipped = start ? *start : find_spe_record(all.bytes);
  snapshot.bytes = {all.slice(skipped)};
  return start || (is_first && without_trailing_zeros(all.bytes.first(skipped)).empty());
}

void SpeSplitter::add(const Fragment& fragment, const Output& output) {
  for (const SharedBytes& part : fragment.bytes) {
    SharedBytes rest = unfinished_.size() == 0 ? part : joined(std::array{unfinished_, part});
    const bool more_follows = !fragment.last_part || &part != &fragment.bytes.back();
    // Records can only be found by walking them, which most fragments are short enough to be spared.
    while (rest.size() > piece_size_ || (more_follows && rest.size() > kLongestSpeRecord)) {
      const Bytes ahead = rest.bytes.first(std::min(rest.size(), piece_size_ + kLongestSpeRecord));
      const std::size_t whole =
          reader_.read(ahead, [](const SpeLayout&, const std::uint8_t*) {}, [](std::size_t) {});
      if (whole == 0) break;
      output(rest.slice(0, whole));
      rest = rest.slice(whole);
    }
    unfinished_ = std::move(rest);
  }
  if (!fragment.last_part) return;
  if (unfinished_.size() != 0) output(std::move(unfinished_));
  unfinished_ = {};
}

}  // namespace tracepipe
