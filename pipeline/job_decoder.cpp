#include "pipeline/job_decoder.hpp"

#include "decode/etm/kept_trace.hpp"

namespace tracepipe {
namespace {

void shed_task(Task& task, Counters& counters) {
  LossTask loss{.cause = GapCause::dropped};
  if (const auto* etm = std::get_if<EtmTask>(&task); etm != nullptr && !etm->defer) {
    loss.cpu = etm->piece.cpu;
    loss.time = etm->piece.timed ? etm->piece.begin : kNoTime;
    loss.bytes = etm->piece.bytes.size() - etm->piece.overlap;
  } else if (const auto* spe = std::get_if<SpePiece>(&task)) {
    loss.cpu = spe->cpu;
    loss.time = spe->bounds.timed ? spe->bounds.begin : kNoTime;
    loss.bytes = spe->data.size();
  } else {
    return;
  }
  counters.dropped_bytes += loss.bytes;
  task = loss;
}

}  // namespace

void JobDecoder::decode(Job& job, bool shed, const Output& output) {
  output_ = &output;
  constexpr std::size_t kUsualSpeRecordSize = 64;
  std::size_t spe_bytes = 0;
  for (Task& task : job.tasks) {
    if (shed) shed_task(task, job.worker_counters);
    if (const auto* spe = std::get_if<SpePiece>(&task)) spe_bytes += spe->data.size();
  }
  if (job.plan->needs_batches) writer_.batch().spe.reserve(spe_bytes / kUsualSpeRecordSize);

  for (Task& task : job.tasks) std::visit([&](auto& what) { decode(job, what); }, task);
  complete_batch();
  job.tasks = {};
  job.history = {};
}

void JobDecoder::decode(Job& job, EtmTask& task) {
  const EtmSurroundings surroundings{&job.history, task.switches.all()};
  const std::size_t size = task.piece.bytes.size() - task.piece.overlap;
  if (task.defer) {
    job.worker_counters.deferred_bytes += size;
    writer_.add(keep_trace(std::move(task.piece), surroundings));
    return;
  }
  if (!etm_.can_add(task.piece)) complete_batch();
  job.worker_counters.decoded_bytes += size;
  etm_.decode(task.piece, surroundings, writer_, job.worker_counters);
}

void JobDecoder::decode(Job& job, const SpePiece& piece) {
  job.worker_counters.decoded_bytes += piece.data.size();
  // Shards use a small batch while it is still in the cache. The main thread does better with few.
  std::function<void()> take_batch;
  if (!job.plan->needs_batches) take_batch = [this] { complete_batch(); };
  spe_.decode(piece, job.history, writer_, job.worker_counters, take_batch);
}

void JobDecoder::decode(Job& /*job*/, const LossTask& loss) {
  const OriginIndex origin = writer_.index_of(Origin{.cpu = loss.cpu});
  writer_.add(loss.cpu, {.time = loss.time, .origin = origin, .cause = loss.cause, .amount = loss.bytes});
}

void JobDecoder::complete_batch() {
  const std::size_t table_growth = etm_.complete(writer_.batch());
  const std::unique_ptr batch = writer_.take();
  (*output_)(*batch, table_growth);
  // Unless it was handed on, its memory is still in the cache.
  const auto reuse = [](auto& from, auto& to) {
    from.clear();
    to = std::move(from);
  };
  reuse(batch->spe, writer_.batch().spe);
  reuse(batch->marks, writer_.batch().marks);
}

}  // namespace tracepipe
