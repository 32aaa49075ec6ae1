#include "ingest/perf_stream.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kScratchSize = 65536;
constexpr std::size_t kMagicSize = 4;

// Large enough that a default ring's payload stays in one piece, where the budget allows.
std::size_t part_size_for(std::uint64_t budget) {
  return std::clamp<std::uint64_t>(budget / 4, kScratchSize, std::uint64_t{4} << 20U);
}

}  // namespace

PerfStream::PerfStream(StreamConsumer& consumer, std::uint64_t budget, ReadAt read_at)
    : parser_(consumer, counters_, budget),
      // The offsets in a compressed file are not those of its contents.
      framer_(parser_, part_size_for(budget),
              [this, read_at = std::move(read_at)](std::uint64_t offset, std::span<std::uint8_t> into) {
                return read_at && !decompressor_ && read_at(offset, into);
              }),
      scratch_(kScratchSize) {}

template <class Action>
bool PerfStream::guarded(Action action) {
  try {
    if (!fault_) action();
  } catch (const Error& error) {
    if (error.status() == ExitStatus::system_failed) throw;
    fault_ = error;
  }
  return !fault_;
}

std::span<std::uint8_t> PerfStream::space() {
  const std::span in_place = decompressor_ ? std::span<std::uint8_t>{} : framer_.payload_space();
  // The end of a payload is not worth a read of its own.
  const bool was_in_place = std::exchange(reading_in_place_, in_place.size() >= kScratchSize / 2);
  if (reading_in_place_) return in_place;
  // Another large payload is likely to follow, and what is read of it here has to be copied.
  constexpr std::size_t kBetweenPayloads = 4096;
  return std::span(scratch_).first(was_in_place && in_place.empty() ? kBetweenPayloads : kScratchSize);
}

bool PerfStream::filled(std::size_t count) {
  if (!reading_in_place_) return feed(Bytes(scratch_).first(count));
  counters_.input_bytes += count;
  return guarded([&] { framer_.payload_filled(count); });
}

bool PerfStream::feed(Bytes bytes) {
  counters_.input_bytes += bytes.size();
  return guarded([&] {
    if (form_known_) return unpack(bytes);
    first_bytes_.insert(first_bytes_.end(), bytes.begin(), bytes.end());
    if (first_bytes_.size() < kMagicSize) return;
    form_known_ = true;
    decompressor_ = Decompressor::for_magic(first_bytes_);
    unpack(std::exchange(first_bytes_, {}));
  });
}

void PerfStream::unpack(Bytes bytes) {
  if (decompressor_) {
    decompressor_->feed(bytes, [this](Bytes plain) { framer_.feed(plain); });
  } else {
    framer_.feed(bytes);
  }
}

void PerfStream::on_quiet() {
  guarded([this] { parser_.release(framer_.between_records() ? Release::quiet : Release::paused); });
}

std::optional<Error> PerfStream::finish() {
  guarded([this] {
    framer_.feed(first_bytes_);
    framer_.finish();
    if (decompressor_ && !decompressor_->at_frame_end()) {
      throw Error(ExitStatus::damaged_input,
                  "the compressed input is cut off; all before that point was kept");
    }
  });
  std::optional fault = std::exchange(fault_, std::nullopt);
  // Input that is refused must not make the outputs replace earlier ones.
  const bool refused = fault && fault->status() == ExitStatus::bad_usage && !parser_.begun();
  if (!refused) guarded([this] { parser_.finish(); });
  if (!fault && !fault_ && !parser_.begun()) {
    return Error(
        ExitStatus::bad_usage,
        "the input is perf's header and nothing more, so perf failed before it recorded; see its message. "
        "It does so in a pipe when threads times CPUs is above about 8,170, as with -p on a large "
        "machine: use -a, -C, --per-thread or -G instead");
  }
  return fault ? fault : fault_;
}

}  // namespace tracepipe
