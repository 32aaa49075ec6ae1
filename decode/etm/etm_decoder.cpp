#include "decode/etm/etm_decoder.hpp"

#include "decode/etm/kept_trace.hpp"

namespace tracepipe {
namespace {

// What precedes the first sync is lost, unless it is only the filler that TRBE can start with.
void report_unsynchronized(FlowBuilder& builder) {
  const EtmPiece& piece = builder.piece();
  const Bytes skipped = Bytes(piece.bytes).first(find_sync(piece.bytes, sync_zeros(piece.config)));
  if (std::ranges::any_of(skipped, [](std::uint8_t byte) { return byte != 0 && byte != 0x70; })) {
    builder.lose(GapCause::no_sync, 0);
    builder.resume(skipped.size());
  }
}

}  // namespace

bool EtmDecoder::can_add(const EtmPiece& piece) const {
  return in_use_ == nullptr || in_use_ == &caches_[piece.config.waits_take_atoms() ? 1 : 0];
}

void EtmDecoder::decode(const EtmPiece& piece, const EtmSurroundings& surroundings, BatchWriter& writer,
                        Counters& counters) {
  in_use_ = &caches_[piece.config.waits_take_atoms() ? 1 : 0];
  if (!*in_use_) *in_use_ = std::make_unique<Caches>(piece.config.waits_take_atoms());
  Caches& caches = **in_use_;

  const std::uint32_t first_step = steps_.size();
  FlowBuilder builder(piece, surroundings, caches.workspace, steps_, writer, settings_.resolution);
  report_unsynchronized(builder);
  run_engines(builder, caches, counters);
  FlowBuilder::Result result = builder.finish();
  counters.foreign_contexts += result.foreign_contexts;

  Batch& batch = writer.batch();
  const bool keep = result.met_missing_binary && settings_.keep_missing;
  if (keep) {
    KeptTrace kept = keep_trace(piece, surroundings);
    mark_decoded(kept, batch, result.spans, steps_.steps().subspan(first_step));
    counters.kept_bytes += piece.bytes.size() - piece.overlap;
    writer.add(std::move(kept));
  }
  for (Span& span : result.spans) {
    span.provisional = keep;
    batch.add_span(span);
  }
}

void EtmDecoder::run_engines(FlowBuilder& builder, Caches& caches, Counters& counters) {
  const EtmPiece& piece = builder.piece();
  std::optional<Resumption> rest = Resumption{};
  if (settings_.engine != EngineChoice::opencsd && NativeEngine::supports(piece.config)) {
    rest = caches.native.decode(builder, *rest);
  }
  while (rest && settings_.engine == EngineChoice::native) {
    builder.lose(GapCause::unknown_source, rest->position);
    rest = NativeEngine::supports(piece.config) ? caches.native.decode(builder, *rest) : std::nullopt;
  }
  if (rest) {
    counters.opencsd_bytes +=
        piece.bytes.size() - std::min(piece.bytes.size(), rest->position + piece.overlap);
    opencsd_.decode(builder, *rest);
  }
}

std::size_t EtmDecoder::complete(Batch& batch) {
  if (in_use_ == nullptr) return 0;
  std::unique_ptr<Caches>& caches = *std::exchange(in_use_, nullptr);
  batch.flow = caches->workspace.paths.table();
  batch.steps = steps_.take_steps();

  const std::size_t memory = caches->workspace.paths.memory();
  const std::size_t growth = memory - std::exchange(caches->reported_memory, memory);
  const PathCache& cache = caches->native.cache();
  if (memory + cache.memory() > settings_.cache_bytes || cache.nearly_out_of_numbers()) caches.reset();
  return growth;
}

}  // namespace tracepipe
