#include "decode/spe/spe_decoder.hpp"

#include "decode/spe/spe_threads.hpp"

namespace tracepipe {
namespace {

// Field by field, since copying a struct that was just made of narrow stores stalls the CPU.
void read_fields(const SpeLayout& layout, const std::uint8_t* __restrict record,
                 SpeSample& __restrict sample) {
  using enum SpeField;
  sample.pc_payload = layout.read(record, pc);
  sample.target_payload = layout.read(record, target);
  sample.data_payload = layout.read(record, data);
  sample.physical_payload = layout.read(record, physical);
  sample.previous_target_payload = layout.read(record, previous_target);
  sample.events = layout.read(record, events);
  sample.source = static_cast<std::uint32_t>(layout.read(record, source));
  sample.context = static_cast<std::uint32_t>(layout.read(record, context));
  sample.total_latency = static_cast<std::uint16_t>(layout.read(record, total_latency));
  sample.issue_latency = static_cast<std::uint16_t>(layout.read(record, issue_latency));
  sample.translation_latency = static_cast<std::uint16_t>(layout.read(record, translation_latency));
  sample.fields = layout.fields;
  sample.operation_class = layout.operation_class;
  sample.operation = static_cast<std::uint8_t>(layout.read(record, operation));
}

struct Contexts {
  bool present = false;
  bool at_el2 = false;  // So the host's kernel is there, and EL1 is a guest's.
};

// Gives each sample its thread and its mappings. Returns how many contexts were foreign.
std::uint64_t attribute(const SpePiece& piece, const ProcessHistory& history, std::span<SpeSample> samples,
                        Contexts contexts, BatchWriter& writer) {
  const SpeThreads threads(piece, history, contexts.present ? samples : samples.first(0));
  ThreadView view(history, writer, piece.bounds);
  SpeThreads::Answer answer{.from = kEndOfTime};
  constexpr unsigned kDeciding = raw(SpeField::context) | raw(SpeField::timestamp);
  std::uint64_t asked_for = 0;
  std::uint64_t foreign = 0;
  for (SpeSample& sample : samples) {
    const Time time = piece.bounds.timed && sample.has(SpeField::timestamp)
                          ? sample.time
                          : std::min(piece.bounds.end, kEndOfTime - Time{1});
    const std::uint64_t question = (std::uint64_t{sample.context} << 32U) | (sample.fields & kDeciding);
    if (question != asked_for || time < answer.from || time >= answer.until) [[unlikely]] {
      asked_for = question;
      answer = threads.thread_of(sample);
      view.look_at({.cpu = piece.cpu, .pid = answer.pid, .tid = answer.tid, .midr = piece.midr}, time);
      answer.from = std::max(answer.from, view.valid_from());
      answer.until = std::min(answer.until, view.valid_until());
    }
    sample.origin = view.origin();
    foreign += answer.foreign ? 1 : 0;
    if (const bool guest_kernel = contexts.at_el2 && sample.exception_level() == 1;
        guest_kernel || !view.has_mappings())
      continue;
    sample.pc_mapping = view.locate(sample.pc()).mapping;
    sample.target_mapping = view.locate(sample.target()).mapping;
  }
  return foreign;
}

}  // namespace

void SpeDecoder::decode(const SpePiece& piece, const ProcessHistory& history, BatchWriter& writer,
                        Counters& counters) {
  Batch& batch = writer.batch();
  const TraceBounds& bounds = piece.bounds;
  const Time undated = !bounds.timed ? kNoTime : (bounds.end == kEndOfTime ? bounds.begin : bounds.end);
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

  Contexts contexts;
  // Copying this is much quicker than the string instruction that GCC uses to clear a new one.
  const SpeSample blank{.time = undated};
  const TimeConversion conversion = piece.conversion;
  const std::size_t read = reader_.read(
      piece.data.bytes,
      [&](const SpeLayout& layout, const std::uint8_t* record) {
        SpeSample& sample = batch.spe.emplace_back(blank);
        read_fields(layout, record, sample);
        if (const std::uint64_t ticks = layout.read(record, SpeField::timestamp);
            ticks != 0 && conversion.usable()) {
          sample.time = conversion.to_time(ticks);
        } else {
          sample.fields &= static_cast<std::uint16_t>(~raw(SpeField::timestamp));
        }
        if (sample.has(SpeField::context)) contexts = {true, contexts.at_el2 || layout.context_is_el2};
      },
      [&](std::size_t skipped) { add_gap(GapCause::bad_packet, skipped); });
  list_samples();
  if (read < piece.data.size()) add_gap(GapCause::partial_record, piece.data.size() - read);
  counters.foreign_contexts +=
      attribute(piece, history, std::span(batch.spe).subspan(first), contexts, writer);
}

}  // namespace tracepipe
