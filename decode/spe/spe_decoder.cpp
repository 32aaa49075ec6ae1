#include "decode/spe/spe_decoder.hpp"

#include "decode/spe/spe_fields.hpp"

namespace tracepipe {
namespace {

struct Reading {
  std::size_t bytes = 0;
  unsigned contexts = 0;  // Their levels.
};

// Adds samples that have no thread or mappings yet, from `enough` of the piece's bytes that are `left`.
Reading read_records(SpeRecordReader& reader, const SpePiece& piece, Bytes left, std::size_t enough,
                     std::vector<SpeSample>& samples, const std::function<void(std::size_t)>& on_damage) {
  return run_wide_if_able([&](auto wide) {
    const TraceBounds& bounds = piece.bounds;
    const Time undated = !bounds.timed ? kNoTime : (bounds.end == kEndOfTime ? bounds.begin : bounds.end);
    const TimeConversion conversion = piece.conversion;
    const std::uint64_t no_ticks = conversion.usable() ? 0 : ~std::uint64_t{0};
    unsigned contexts = 0;
    const auto add = [&, &samples = samples](const SpeLayout& layout, const std::uint8_t* record) {
      const std::uint64_t ticks = layout.read(record, SpeField::timestamp);
      contexts |= layout.context_level;
      const Time time = conversion.to_time(ticks);
      SpeSample& sample = wide && layout.picks ? samples.emplace_back(PickedSpeFields{layout, record, time})
                                               : samples.emplace_back(LoadedSpeFields{layout, record, time});
      if (ticks <= no_ticks) [[unlikely]] {
        sample.time = undated;
        sample.fields &= static_cast<std::uint16_t>(~raw(SpeField::timestamp));
      }
    };
    const std::size_t bytes = reader.read(left, add, std::cref(on_damage), wide, enough);
    return Reading{bytes, contexts};
  });
}

// Gives the first sample its thread and mappings, and those after it that have the same answer.
// Returns the next one.
template <bool kLooksUp>
SpeSample* attribute_stretch(SpeSample* sample, const SpeSample* end, const SpeThreads::Answer& answer,
                             bool guests_at_el1, ThreadView& view) {
  const std::uint64_t question = SpeThreads::question_of(*sample);
  const OriginIndex origin = view.origin();
  const Time from = answer.from;
  const Time length = answer.until - std::min(answer.until, from);
  ThreadView::Found last;
  do {
    sample->origin = origin;
    if (!kLooksUp || (guests_at_el1 && sample->exception_level() == 1)) continue;
    const Address pc = sample->pc();
    const Address target = sample->target();
    // Only branches have a target, and those come at random. Most stay in their mapping.
    const std::uint64_t no_target = std::uint64_t{target != 0} - 1;
    if (last.contains(pc) && last.contains(target | (pc & no_target))) [[likely]] {
      sample->pc_mapping = last.index;
      sample->target_mapping = MappingIndex{raw(last.index) | static_cast<std::uint32_t>(no_target)};
    } else {
      last = pc != 0 ? view.find_range(pc) : ThreadView::Found{};
      if (last.start == 0) last.length = 0;  // Address 0 is in no mapping.
      sample->pc_mapping = last.index;
      sample->target_mapping = view.locate(target).mapping;
    }
  } while (++sample != end && SpeThreads::question_of(*sample) == question && sample->time - from < length);
  return sample;
}

// Gives each sample its thread and its mappings. Returns how many contexts were foreign.
std::uint64_t attribute(const SpePiece& piece, const SpeThreads& threads, ThreadView& view,
                        std::span<SpeSample> samples, bool guests_at_el1) {
  std::uint64_t foreign = 0;
  const SpeSample* const end = samples.data() + samples.size();
  for (SpeSample* sample = samples.data(); sample != end;) {
    const bool timed = piece.bounds.timed && sample->has(SpeField::timestamp);
    SpeThreads::Answer answer = threads.thread_of(*sample);
    view.look_at({.cpu = piece.cpu, .pid = answer.pid, .tid = answer.tid, .midr = piece.midr},
                 timed ? sample->time : std::min(piece.bounds.end, kEndOfTime - Time{1}));
    answer.from = timed ? std::max(answer.from, view.valid_from()) : Time{0};
    answer.until = timed ? std::min(answer.until, view.valid_until()) : kEndOfTime;
    const auto stretch = view.has_mappings() ? attribute_stretch<true> : attribute_stretch<false>;
    SpeSample* const next = stretch(sample, end, answer, guests_at_el1, view);
    if (answer.foreign) foreign += static_cast<std::uint64_t>(next - sample);
    sample = next;
  }
  return foreign;
}

// One pass over one piece.
class Pass {
 public:
  Pass(const SpePiece& piece, const ProcessHistory& history, BatchWriter& writer, SpeRecordReader& reader,
       SpeThreads& threads)
      : piece_(piece), history_(history), writer_(writer), reader_(reader), threads_(threads) {
    threads_.start(piece, history);
  }

  [[nodiscard]] bool is_done() const { return left_.empty(); }

  // Adds the samples of about `enough` bytes to the writer's batch.
  void advance(std::size_t enough, Counters& counters) {
    const std::size_t first = writer_.batch().spe.size();
    read(enough);
    if (!threads_.is_settled()) read(left_.size());

    ThreadView view(history_, writer_, piece_.bounds);
    // With a context at EL2, the host's kernel is there, and EL1 is a guest's.
    const bool guests_at_el1 = (contexts_ & SpeLayout::kContextAtEl2) != 0;
    counters.foreign_contexts +=
        attribute(piece_, threads_, view, std::span(writer_.batch().spe).subspan(first), guests_at_el1);
    met_forgotten_ = met_forgotten_ || view.met_forgotten();
    if (met_forgotten_ && is_done()) add_gap(GapCause::forgotten, 0);
  }

 private:
  void read(std::size_t enough) {
    std::vector<SpeSample>& samples = writer_.batch().spe;
    const std::size_t first = unlisted_ = samples.size();
    const auto [bytes, contexts] =
        read_records(reader_, piece_, left_, enough, samples, [this](std::size_t skipped) {
          list_samples();
          add_gap(GapCause::bad_packet, skipped);
        });
    list_samples();
    left_ = left_.subspan(bytes);
    if (bytes < enough && !left_.empty()) add_gap(GapCause::partial_record, std::exchange(left_, {}).size());
    if (contexts != 0) threads_.count_votes(std::span(samples).subspan(first));
    contexts_ |= contexts;
  }

  void list_samples() {
    Batch& batch = writer_.batch();
    if (unlisted_ == batch.spe.size()) return;
    latest_ = batch.spe.back().time;
    batch.add_span({.kind = ItemKind::spe,
                    .lane = piece_.cpu,
                    .begin = static_cast<std::uint32_t>(std::exchange(unlisted_, batch.spe.size())),
                    .end = static_cast<std::uint32_t>(batch.spe.size())});
  }

  void add_gap(GapCause cause, std::size_t bytes) {
    writer_.add(piece_.cpu, {.time = latest_,
                             .origin = writer_.index_of(Origin{.cpu = piece_.cpu, .midr = piece_.midr}),
                             .cause = cause,
                             .amount = bytes});
  }

  const SpePiece& piece_;
  const ProcessHistory& history_;
  BatchWriter& writer_;
  SpeRecordReader& reader_;
  SpeThreads& threads_;
  Bytes left_ = piece_.data.bytes;
  std::size_t unlisted_ = 0;  // The first of the batch's samples that is in no span.
  Time latest_ = piece_.bounds.timed ? piece_.bounds.begin : kNoTime;
  unsigned contexts_ = 0;  // Their levels.
  bool met_forgotten_ = false;
};

}  // namespace

void SpeDecoder::decode(const SpePiece& piece, const ProcessHistory& history, BatchWriter& writer,
                        Counters& counters, const std::function<void()>& take_batch) {
  constexpr std::size_t kBytesAtOnce = std::size_t{64} << 10U;
  constexpr std::size_t kFullBatch = 768;
  for (Pass pass(piece, history, writer, reader_, threads_); !pass.is_done();) {
    if (take_batch && writer.batch().spe.size() >= kFullBatch) take_batch();
    pass.advance(kBytesAtOnce, counters);
  }
}

}  // namespace tracepipe
