#include "decode/spe/spe_decoder.hpp"

#include <functional>

#include "decode/spe/spe_fields.hpp"

namespace tracepipe {
namespace {

struct Reading {
  std::size_t bytes = 0;
  unsigned contexts = 0;  // Their levels.
};

// Adds samples that have no thread or mappings yet.
Reading read_records(SpeRecordReader& reader, const SpePiece& piece, std::vector<SpeSample>& samples,
                     const std::function<void(std::size_t)>& on_damage) {
  return run_wide_if_able([&](auto wide) {
    const TraceBounds& bounds = piece.bounds;
    const Time undated = !bounds.timed ? kNoTime : (bounds.end == kEndOfTime ? bounds.begin : bounds.end);
    const TimeConversion conversion = piece.conversion;
    const std::uint64_t timed = conversion.usable() ? ~std::uint64_t{0} : 0;
    unsigned contexts = 0;
    const auto add = [&, &samples = samples](const SpeLayout& layout, const std::uint8_t* record) {
      const std::uint64_t ticks = layout.read(record, SpeField::timestamp) & timed;
      contexts |= layout.context_level;
      const Time time = ticks != 0 ? conversion.to_time(ticks) : undated;
      SpeSample& sample = wide && layout.picks ? samples.emplace_back(PickedSpeFields{layout, record, time})
                                               : samples.emplace_back(LoadedSpeFields{layout, record, time});
      if (ticks == 0) [[unlikely]]
        sample.fields &= static_cast<std::uint16_t>(~raw(SpeField::timestamp));
    };
    const std::size_t bytes = reader.read(piece.data.bytes, add, std::cref(on_damage), wide);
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
    const bool has_target = target != 0;
    if (last.contains(pc) && last.contains(has_target ? target : pc)) [[likely]] {
      sample->pc_mapping = last.index;
      sample->target_mapping = MappingIndex{raw(last.index) | (std::uint32_t{has_target} - 1)};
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

}  // namespace

void SpeDecoder::decode(const SpePiece& piece, const ProcessHistory& history, BatchWriter& writer,
                        Counters& counters) {
  Batch& batch = writer.batch();
  const TraceBounds& bounds = piece.bounds;
  const std::size_t first = batch.spe.size();
  std::size_t unlisted = first;
  const auto list_samples = [&] {
    batch.add_span({.kind = ItemKind::spe,
                    .lane = piece.cpu,
                    .begin = static_cast<std::uint32_t>(std::exchange(unlisted, batch.spe.size())),
                    .end = static_cast<std::uint32_t>(batch.spe.size())});
  };
  const auto add_gap = [&](GapCause cause, std::size_t bytes) {
    list_samples();
    const Time start = bounds.timed ? bounds.begin : kNoTime;
    writer.add(piece.cpu, {.time = batch.spe.size() > first ? batch.spe.back().time : start,
                           .origin = writer.index_of(Origin{.cpu = piece.cpu, .midr = piece.midr}),
                           .cause = cause,
                           .amount = bytes});
  };

  const auto [read, contexts] = read_records(
      reader_, piece, batch.spe, [&](std::size_t skipped) { add_gap(GapCause::bad_packet, skipped); });
  list_samples();
  if (read < piece.data.size()) add_gap(GapCause::partial_record, piece.data.size() - read);

  const std::span samples = std::span(batch.spe).subspan(first);
  threads_.start(piece, history, contexts != 0 ? samples : samples.first(0));
  ThreadView view(history, writer, bounds);
  // With a context at EL2, the host's kernel is there, and EL1 is a guest's.
  const bool guests_at_el1 = (contexts & SpeLayout::kContextAtEl2) != 0;
  counters.foreign_contexts += attribute(piece, threads_, view, samples, guests_at_el1);
  if (view.met_forgotten()) add_gap(GapCause::forgotten, 0);
}

}  // namespace tracepipe
