#include "pipeline/kept_trace_decoder.hpp"

#include "decode/model/marks.hpp"
#include "pipeline/memory_plan.hpp"
#include "sinks/stages/filter_text.hpp"
#include "sinks/stages/period_sampler.hpp"

namespace tracepipe {
namespace {

class ItemsOnly final : public Sink {
 public:
  explicit ItemsOnly(Sink& next) : next_(&next) {}
  void consume(const Batch& batch, const Span& span) override { next_->consume(batch, span); }

 private:
  Sink* next_;
};

// Hands items to whichever sink its owner holds at the time.
class ItemsToCurrent final : public Sink {
 public:
  explicit ItemsToCurrent(const std::unique_ptr<Sink>& next) : next_(&next) {}
  void consume(const Batch& batch, const Span& span) override { (*next_)->consume(batch, span); }

 private:
  const std::unique_ptr<Sink>* next_;
};

}  // namespace

KeptTraceDecoder::KeptTraceDecoder(const PipelineSettings& settings, CodeOptions code, Sink& next)
    : code_(std::move(code)),
      next_(&next),
      window_bytes_(MemoryPlan(settings).window),
      decoder_({.engine = settings.engine,
                .keep_missing = settings.keep_missing,
                .cache_bytes = settings.memory / 4,
                .resolution = settings.resolution}),
      window_([this](std::span<const BatchSpan> spans) { as_asked_->consume_each(spans); }),
      in_time_(std::make_unique<ItemsOnly>(next)) {}

void KeptTraceDecoder::keep_times(Time from, Time to) {
  in_time_ = std::make_unique<ItemsOnly>(*next_);
  if (const Filter times{.from = from, .to = to}; !times.keeps_all())
    in_time_ = filtered(times, std::move(in_time_));
}

void KeptTraceDecoder::begin(const Recording& recording) {
  window_.restart();
  replaced_.clear();
  recording_ = recording;
  if (binaries_) binaries_->set_recording(recording);
  as_asked_ = std::make_unique<ItemsToCurrent>(in_time_);
  if (const Itrace view = Itrace::parse(recording.itrace); view.thins_out())
    as_asked_ = period_sampled(view, std::move(as_asked_));
  for (const Filter& filter : filters_in(recording.filter))
    as_asked_ = filtered(filter, std::move(as_asked_));
  as_asked_->begin(recording);
  next_->begin(recording);
}

void KeptTraceDecoder::consume(const Batch& batch, const Span& span) {
  if (span.kind != ItemKind::kept) {
    if (!span.provisional || !replaced_.contains(span.lane)) pass_on(batch, span);
    return;
  }
  for (Span one = span; one.begin != span.end; ++one.begin) {
    one.end = one.begin + 1;
    const KeptTrace& kept = batch.kept[one.begin];
    window_.release(kept.time);
    if (decode(kept)) {
      replaced_.insert(kept.piece.cpu);
    } else {
      replaced_.erase(kept.piece.cpu);
      pass_on(batch, one);
    }
  }
}

void KeptTraceDecoder::consume_each(std::span<const BatchSpan> spans) {
  const auto is_plain = [](const BatchSpan& each) {
    return each.span.kind != ItemKind::kept && !each.span.provisional;
  };
  if (window_.empty() && std::ranges::all_of(spans, is_plain)) return next_->consume_each(spans);
  Sink::consume_each(spans);
}

void KeptTraceDecoder::pass_on(const Batch& batch, Span span) {
  while (!window_.empty() && span.begin != span.end) {
    // What is late or has no time cannot be placed, but must still follow its own CPU's earlier trace.
    const Time time = batch.time_of(span.kind, span.begin);
    window_.release(span.lane != kNoCpu && (span.late || time == kNoTime) ? kEndOfTime : time);
    Span due = span;
    due.end = span.begin + 1;
    while (due.end != span.end && !window_.empty() && batch.time_of(span.kind, due.end) < window_.next_time())
      ++due.end;
    next_->consume(batch, due);
    span.begin = due.end;
  }
  if (span.begin != span.end) next_->consume(batch, span);
}

const MappingPtr& KeptTraceDecoder::found_again(const MappingPtr& stored) {
  if (!binaries_) binaries_.emplace(code_).set_recording(recording_);
  MappingPtr& found = mappings_[stored->serial];
  if (!found) found = binaries_->find_again(*stored);
  return found;
}

bool KeptTraceDecoder::decode(const KeptTrace& kept) {
  constexpr std::size_t kMostMappings = 16384;
  if (mappings_.size() > kMostMappings) mappings_.clear();
  if (kept.decoded) {
    // The provisional samples stand unless decoding now can only add to them.
    bool gains = false;
    for (const std::uint32_t index : kept.used) {
      const MappingPtr& stored = kept.mappings.at(index).mapping;
      const bool had_code = stored->binary->has_code();
      const bool has_code = found_again(stored)->binary->has_code();
      if (had_code && !has_code) return false;
      // A jitdump may have grown.
      gains = gains || has_code != had_code || (has_code && found_again(stored)->jit);
    }
    if (!gains) return false;
  }
  std::vector mappings = kept.mappings;
  for (MappingLife& life : mappings) life.mapping = found_again(life.mapping);
  const ProcessHistory history(kept.threads, mappings);

  BatchWriter writer;
  decoder_.decode(kept.piece, {&history, kept.switches}, writer, counters_);
  counters_.decoded_bytes +=
      kept.piece.bytes.size() - std::min<std::size_t>(kept.piece.overlap, kept.piece.bytes.size());
  const std::size_t table_growth = decoder_.complete(writer.batch());
  writer.batch().steps.shrink_to_fit();
  cut_at_marks(writer.batch());
  const std::size_t memory = writer.batch().memory() + table_growth;
  window_.add(writer.take(), memory);
  window_.shrink_to(window_bytes_);
  return true;
}

}  // namespace tracepipe
