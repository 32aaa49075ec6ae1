#include "pipeline/job_runner.hpp"

#include "decode/binaries/history_data_names.hpp"
#include "decode/model/marks.hpp"
#include "pipeline/memory_plan.hpp"

namespace tracepipe {
namespace {

// Stored SPE records of several CPUs can take turns, a span each. Shards only count, and need not know.
void join_records(std::vector<BatchSpan>& spans) {
  std::size_t kept = 0;
  for (const BatchSpan& next : spans) {
    Span* last = kept != 0 ? &spans[kept - 1].span : nullptr;
    if (last != nullptr && last->kind == ItemKind::spe && next.span.kind == ItemKind::spe &&
        last->late == next.span.late) {
      last->end = next.span.end;
    } else {
      spans[kept++] = next;
    }
  }
  spans.resize(kept);
}

}  // namespace

void JobRunner::follow_plan(const std::shared_ptr<const ShardPlan>& plan) {
  if (plan == plan_) return;
  plan_ = plan;
  shards_.clear();
  for (const ShardPlan::Part& part : plan->parts) shards_.push_back({part.output, part.make()});
}

void JobRunner::run(Job& job, bool shed) {
  job_ = &job;
  // A barrier alone is no reason to make shards.
  if (job.pause == Pause::job || job.pause == Pause::stripe) follow_plan(job.plan);
  if (job.plan != plan_) return;
  const std::size_t cache_bytes = MemoryPlan(*settings_).cache_per_worker(plan_->needs_order);

  if (job.anchor) {
    for (const Shard& shard : shards_) shard.sink->anchor(*job.anchor);
  }
  for (const DecodedBatch& records : std::exchange(job.batches, {})) digest(*records.batch, 0);
  if (!job.tasks.empty()) {
    if (!decoder_) {
      decoder_.emplace(EtmDecoder::Settings{.engine = settings_->engine,
                                            .keep_missing = settings_->keep_missing,
                                            .cache_bytes = cache_bytes,
                                            .resolution = settings_->resolution});
    }
    const std::shared_ptr data_names = data_names_in(job.history.snapshot());
    decoder_->decode(job, shed, [&](Batch& batch, std::size_t kept_alive) {
      if (!batch.spe.empty()) batch.data_names = data_names;
      digest(batch, kept_alive);
    });
  }
  if (job.frame && !shed) {
    if (!frames_) frames_.emplace(cache_bytes);
    read_frame();
  }
  job.frame.reset();

  job.cost = sizeof(Job);
  for (const DecodedBatch& decoded : job.batches) job.cost += decoded.memory;
  for (const Shard& shard : shards_) {
    Handover handover = shard.sink->hand_over(job.pause, job.watermark);
    job.cost += handover.bytes;
    if (handover.apply) job.handovers.emplace_back(shard.output, std::move(handover));
  }
  if (job.pause == Pause::end) {
    plan_.reset();
    shards_.clear();
  }
}

void JobRunner::read_frame() {
  const tpz::ItemFrame& frame = *job_->frame;
  try {
    frames_->read(frame, *this);
  } catch (const tpz::Malformed& fault) {
    job_->damage = frame.where + ": " + fault.message();
    const tpz::TimeRange times = frame.header.times;
    BatchWriter loss;
    loss.add(kNoCpu, {.time = times.empty() ? kNoTime : times.from,
                      .origin = loss.index_of(Origin{}),
                      .cause = GapCause::damaged_frame});
    digest(loss.batch(), 0);
  }
}

void JobRunner::take(const ClockAnchor& anchor) {
  if (job_->frame->anchors_wanted) job_->batches.push_back({.anchor = anchor});
}

void JobRunner::digest(Batch& batch, std::size_t kept_alive) {
  const bool may_change = job_->keeps_stored_trace &&
                          (!batch.kept.empty() || std::ranges::any_of(batch.spans, &Span::provisional));
  if (!may_change) feed_shards(batch);
  if (!may_change && !plan_->needs_batches) return;
  if (!job_->frame) batch.steps.shrink_to_fit();
  if (plan_->needs_single_times || job_->frame) cut_at_marks(batch);
  if (plan_->needs_order) cut_at_slots(batch);
  const std::size_t memory = batch.memory() + kept_alive;
  auto moved = std::make_unique<Batch>(std::move(batch));
  moved->counted = !may_change;
  job_->batches.push_back({std::move(moved), memory});
}

void JobRunner::feed_shards(Batch& batch) {
  job_->tally.add_mappings(batch);
  const auto list_spans = [&] {
    batch.list_spans(spans_);
    if (job_->frame && !job_->place) join_records(spans_);
  };
  list_spans();
  for (const BatchSpan& each : spans_) {
    job_->tally.add(batch, each.span);
    if (!plan_->needs_order) count_late(batch, each.span);
  }
  for (const Shard& shard : shards_) {
    if (shard.sink->takes_marks()) shard.sink->consume_each(spans_);
  }
  for (const Shard& shard : shards_) {
    if (shard.sink->takes_marks()) continue;
    if (!batch.marks.empty()) {
      cut_at_marks(batch);
      list_spans();
    }
    shard.sink->consume_each(spans_);
  }
}

void JobRunner::count_late(const Batch& batch, const Span& span) {
  Span late = span;
  for (late.end = span.begin; late.end != span.end && !span.late; ++late.end) {
    const Time time = batch.time_of(span.kind, late.end);
    if (time == kNoTime || time >= job_->late_before) break;
  }
  job_->late_samples += batch.samples_in(late);
}

}  // namespace tracepipe
