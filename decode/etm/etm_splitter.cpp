#include "decode/etm/etm_splitter.hpp"

#include "decode/etm/native_engine.hpp"

namespace tracepipe {
namespace {

// Small enough that each source's bytes are still in the cache when they are cut.
constexpr std::size_t kStride = std::size_t{32} << 10U;

template <class Take>
void in_strides(Bytes bytes, Take take) {
  for (std::size_t at = 0; at < bytes.size(); at += kStride)
    take(bytes.subspan(at, std::min(kStride, bytes.size() - at)));
}

}  // namespace

void EtmSplitter::add(const Fragment& fragment) {
  const bool raw_format = fragment.has(AuxFlag::raw);
  if (fragment.first_part) {
    drained_by_ = fragment.cpu;
    of_one_thread_ = fragment.ring.cpu == kNoCpu;
    raw_source_ = {.cpu = fragment.cpu, .unit = units_->find(fragment.cpu)};
    // A per-thread ring need not say its CPU, and then any unit's registers have to do.
    if (fragment.cpu == kNoCpu && !units_->units().empty())
      raw_source_.unit = &units_->units().begin()->second;
    frames_.restart();
    partial_frame_.clear();
    after_barrier_ = false;
  }
  for (const SharedBytes& part : fragment.bytes) {
    if (!raw_format) {
      in_strides(part.bytes, [this](Bytes bytes) { add_frames(bytes); });
    } else if (raw_bytes_.bytes().empty()) {
      // A fragment is nearly always in one part, and then is copied only into its pieces.
      const bool ends = fragment.last_part && &part == &fragment.bytes.back();
      raw_bytes_.append(cut_pieces(raw_source_, part.bytes, ends));
    } else {
      in_strides(part.bytes, [this](Bytes bytes) {
        raw_bytes_.append(bytes);
        cut_pieces(raw_source_, raw_bytes_, false);
      });
    }
  }
  if (!fragment.last_part) return;
  if (raw_format) cut_pieces(raw_source_, raw_bytes_, true);
  end_sources();
}

void EtmSplitter::add_frames(Bytes bytes) {
  constexpr std::size_t kFrame = FrameSplitter::kFrameSize;
  if (!partial_frame_.empty()) {
    const Bytes more = bytes.first(std::min(bytes.size(), kFrame - partial_frame_.size()));
    partial_frame_.insert(partial_frame_.end(), more.begin(), more.end());
    if (partial_frame_.size() < kFrame) return;
    split_frames(partial_frame_);
    bytes = bytes.subspan(more.size());
  }
  const Bytes rest = bytes.last(bytes.size() % kFrame);
  split_frames(bytes.first(bytes.size() - rest.size()));
  partial_frame_.assign(rest.begin(), rest.end());
}

void EtmSplitter::split_frames(Bytes frames) {
  while (!frames.empty()) {
    frames = frames.subspan(frames_.split(frames));
    for (const TraceId id : frames_.active()) cut_pieces(source_of(id), frames_.source(id), false);
    if (frames.empty()) break;
    end_sources();
    frames_.restart();
    after_barrier_ = true;
    frames = frames.subspan(FrameSplitter::kFrameSize);
  }
}

EtmSplitter::Source& EtmSplitter::source_of(TraceId id) {
  const auto [entry, added] = sources_.try_emplace(id);
  Source& source = entry->second;
  if (added) {
    source.cpu = units_->source_of(id, drained_by_);
    source.unit = units_->find(source.cpu);
    // Ids repeat on a large machine, but one thread is never on two of those CPUs at once.
    if (source.unit == nullptr && of_one_thread_) source.unit = units_->any_with(id);
    if (after_barrier_) output_->on_loss(source.cpu, GapCause::sink_wrapped, 0);
  }
  return source;
}

void EtmSplitter::end_sources() {
  for (const TraceId id : frames_.active()) cut_pieces(source_of(id), frames_.source(id), true);
  frames_.forget_sources();
  sources_.clear();
}

void EtmSplitter::cut_pieces(Source& source, SourceBytes& held, bool ends) {
  held.drop_front(held.bytes().size() - cut_pieces(source, held.bytes(), ends).size());
}

// Returns the bytes that have to wait for more.
Bytes EtmSplitter::cut_pieces(Source& source, Bytes bytes, bool ends) {
  if (source.unit == nullptr) {
    source.unclaimed += bytes.size();
    if (ends && source.unclaimed != 0)
      output_->on_loss(source.cpu, GapCause::unknown_source, std::exchange(source.unclaimed, 0));
    return {};
  }
  const EtmConfig& config = source.unit->config;
  const auto emit = [&](std::size_t size, std::size_t overlap) {
    const Bytes piece = bytes.first(size + overlap);
    output_->on_piece({.cpu = source.cpu,
                       .config = config,
                       .continues = std::exchange(source.continues, overlap != 0),
                       .overlap = static_cast<std::uint32_t>(overlap),
                       .bytes = {piece.begin(), piece.end()}});
    bytes = bytes.subspan(size);
    source.searched = 0;
  };
  while (bytes.size() > piece_size_ + kLongestJoin) {
    const std::size_t from = std::max(source.searched, piece_size_);
    const std::size_t sync = from + find_sync(bytes.subspan(from), sync_zeros(config));
    if (std::min(sync, bytes.size() - kLongestJoin) >= kLongestPiece) {
      emit(kLongestPiece, 0);
    } else if (sync + kLongestJoin >= bytes.size()) {
      source.searched = bytes.size() - kLongestJoin;
      break;
    } else if (const auto join = NativeEngine::supports(config) && bytes[sync - 1] != kTraceOnHeader
                                     ? join_at(bytes.subspan(sync), config)
                                     : std::nullopt) {
      emit(sync, join->length);
    } else if (sync >= kLongestPiece / 2) {
      // There is no seamless way, so the few instructions around this sync are given up.
      emit(sync, 0);
      output_->on_loss(source.cpu, GapCause::no_sync, 0);
    } else {
      source.searched = sync + 1;
    }
  }
  if (ends && !bytes.empty()) emit(bytes.size(), 0);
  return bytes;
}

}  // namespace tracepipe
