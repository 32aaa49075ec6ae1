#include "pipeline/dispatcher.hpp"
#include "decode/binaries/history_data_names.hpp"

namespace tracepipe {
namespace {

// About a millisecond of decoding: long enough to hide the hand-over, short enough to stay in the cache.
constexpr std::uint64_t kJobBytes = std::uint64_t{240} << 10U;
constexpr std::size_t kMostRecordsPerJob = 4096;
// For the user half of a call chain, while its thread is blocked in the kernel.
constexpr Time kLongestWaitForChain = std::chrono::seconds(30);

}  // namespace

// What belongs to one stream, and starts afresh when perf does.
struct Dispatcher::Current {
  Current(Dispatcher& owner, const StreamInfo& stream_info, Recording& recording)
      : info(&stream_info),
        side_band(stream_info, *owner.binaries_, owner.counters_, owner.from_pipe_),
        tasks(stream_info, side_band, *owner.settings_, owner.counters_,
              [&owner](Task&& task, std::size_t bytes) { owner.add_task(std::move(task), bytes); }),
        clock(recording, owner.from_pipe_ && !stream_info.anchor) {}

  // A reader has to hold a stripe of SPE of each CPU to merge them, so with many CPUs that have long
  // fragments, stripes have to be short.
  bool ends_long_turn(Cpu cpu, std::size_t bytes) {
    constexpr std::size_t kAllTurns = std::size_t{32} << 20U;
    constexpr std::size_t kLeastTurn = std::size_t{256} << 10U;
    if (std::exchange(turn_of, cpu) != cpu) turn_bytes = 0;
    turn_bytes += bytes;
    const bool ends = turn_bytes >= std::max(kAllTurns / traced_cpus, kLeastTurn);
    if (ends) turn_bytes = 0;
    return ends;
  }

  const StreamInfo* info;
  SideBand side_band;
  TaskMaker tasks;
  ArrivalClock clock;
  bool has_samples = false;
  bool has_fragments = false;
  std::size_t records_in_job = 0;
  std::size_t traced_cpus = std::max(info->recording.cpus, 1U);
  Cpu turn_of = kNoCpu;
  std::size_t turn_bytes = 0;
};

Dispatcher::Dispatcher(const PipelineSettings& settings, BinaryStore& binaries, Conveyor& conveyor,
                       const ReadAt& read_at)
    : settings_(&settings),
      plan_(settings),
      binaries_(&binaries),
      conveyor_(&conveyor),
      from_pipe_(!read_at),
      stream_(*this, plan_.waiting, read_at) {}

Dispatcher::~Dispatcher() = default;

void Dispatcher::on_stream_begin(const StreamInfo& info) {
  Recording recording = info.recording;
  current_ = std::make_unique<Current>(*this, info, recording);
  binaries_->set_recording(recording);
  conveyor_->begin(std::move(recording));
  stripe_used_ = 0;
  job_->anchor = info.anchor;
  if (stream_.counters().streams > 1) {
    records_.add(kNoCpu, {.origin = records_.index_of(Origin{}), .cause = GapCause::restart});
  }
  newest_ = released_ = kNoTime;
  post();
}

void Dispatcher::on_record(const KernelRecord& record) {
  current_->side_band.apply(record, records_);
  current_->has_samples = current_->has_samples || record.record.type == RecordType::sample;
  newest_ = std::max(newest_, record.time);
  count_input(record.record.body.size(), ++current_->records_in_job >= kMostRecordsPerJob);
}

OverloadPolicy Dispatcher::treatment_now() const {
  const bool can_defer = current_->info->units.kind() == TraceKind::etm;
  const std::uint64_t in_flight = conveyor_->bytes_in_flight();
  // Deferred trace queues up behind what is still being decoded, so deferring has to start early.
  const bool defers =
      settings_->defer || (settings_->overload == OverloadPolicy::defer && in_flight > plan_.queued / 4);
  if (settings_->overload == OverloadPolicy::drop && in_flight > plan_.queued) return OverloadPolicy::drop;
  return defers && can_defer ? OverloadPolicy::defer : OverloadPolicy::block;
}

void Dispatcher::on_fragment(Fragment&& fragment) {
  if (!std::exchange(current_->has_fragments, true)) {
    if (std::string warning = current_->tasks.clock_warning(); !warning.empty())
      job_->warnings.push_back(std::move(warning));
  }
  if (fragment.first_part) treatment_ = treatment_now();
  current_->tasks.add(fragment, treatment_);
}

void Dispatcher::add_task(Task&& task, std::size_t bytes) {
  if (const auto* spe = std::get_if<SpePiece>(&task);
      spe != nullptr && current_->ends_long_turn(spe->cpu, bytes))
    stripe_used_ = conveyor_->stripe_bytes().value_or(0);
  job_->tasks.push_back(std::move(task));
  job_->cost += bytes + sizeof(Task);
  count_input(bytes, job_->cost >= kJobBytes);
}

// Where a stripe ends follows from the input alone, unlike where a job does.
void Dispatcher::count_input(std::size_t bytes, bool job_is_full) {
  stripe_used_ += bytes;
  if (const std::optional stripe = conveyor_->stripe_bytes(); stripe && stripe_used_ >= *stripe) {
    stripe_used_ = 0;
    job_->pause = Pause::stripe;
  }
  if (job_is_full || job_->pause == Pause::stripe) post();
}

void Dispatcher::on_released(const StreamProgress& progress) {
  Current& current = *current_;
  const TraceKind kind = current.info->units.kind();
  const bool has_trace = kind == TraceKind::etm || kind == TraceKind::spe;
  const Time trace_passed = has_trace ? current.tasks.progress().passed_by_all(progress) : kEndOfTime;
  const Time all_passed =
      has_trace && !current.has_samples ? trace_passed : std::min(trace_passed, progress.complete);
  const Time overdue = minus(progress.complete, settings_->window);
  released_ = std::max({released_, all_passed, overdue});

  if (progress.started_cpus != nullptr && !progress.started_cpus->empty())
    current.traced_cpus = progress.started_cpus->size();
  newest_ = std::max(newest_, progress.newest);
  if (auto anchor = current.clock.observe(newest_)) job_->anchor = anchor;
  if (has_trace) quiet_cpus_ = current.tasks.progress().behind(progress, overdue);
  // Short rounds share a job, as long as that does not stretch the window by much.
  if (overdue > std::max(all_passed, posted_release_) && overdue - posted_release_ > settings_->window / 16)
    post();

  // A ring's next fragment can reach back to its last one. Rings of threads only roughly say when that was.
  constexpr Time kMargin = std::chrono::seconds(1);
  current.side_band.stop_waiting_before(minus(progress.complete, kLongestWaitForChain), records_);
  current.side_band.trim(minus(std::min(trace_passed, progress.complete), kMargin), plan_.history);
}

void Dispatcher::on_stream_end() {
  current_->side_band.stop_waiting_before(kEndOfTime, records_);
  post();
  current_.reset();
}

void Dispatcher::before_waiting() {
  if (released_ != posted_release_ || job_->anchor || !job_->tasks.empty() || !records_.empty()) post();
}

void Dispatcher::on_quiet() {
  stream_.on_quiet();
  job_->input_quiet = true;
  post();
}

void Dispatcher::stop_waiting_for(Time time) {
  if (time <= released_) return;
  released_ = std::max(released_, std::min(time, newest_));
  job_->watermark.until = time;
  job_->input_quiet = true;
  post();
}

std::unique_ptr<Job> Dispatcher::last_job() {
  post();
  auto last = std::make_unique<Job>();
  last->reader = state();
  return last;
}

ReaderState Dispatcher::state() {
  ReaderState state{.counters = stream_.counters(), .quiet_cpus = std::exchange(quiet_cpus_, std::nullopt)};
  state.counters += counters_;
  if (current_) state.memory = stream_.held_bytes() + current_->side_band.memory();
  return state;
}

void Dispatcher::post() {
  std::unique_ptr job = std::exchange(job_, std::make_unique<Job>());
  job_->tasks.reserve(job->tasks.size());
  if (!records_.empty()) {
    if (current_ && std::ranges::any_of(records_.batch().samples, &Sample::address))
      records_.batch().data_names = data_names_in(current_->side_band.history().snapshot());
    const std::size_t memory = records_.batch().memory();
    job->batches.push_back({records_.take(), memory});
    job->cost += memory;
  }
  if (current_) {
    if (!job->tasks.empty()) job->history = current_->side_band.history().snapshot();
    current_->records_in_job = 0;
    std::ranges::move(current_->side_band.take_warnings(), std::back_inserter(job->warnings));
  }
  job->watermark = {std::max(job->watermark.until, released_), newest_};
  posted_release_ = released_;
  job->reader = state();
  for (std::vector warnings : {stream_.take_warnings(), binaries_->take_warnings()}) {
    std::ranges::move(warnings, std::back_inserter(job->warnings));
  }
  conveyor_->post(std::move(job));
}

}  // namespace tracepipe
