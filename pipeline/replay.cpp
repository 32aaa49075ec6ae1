#include "pipeline/replay.hpp"

#include "base/stop_requests.hpp"
#include "pipeline/frame_schedule.hpp"
#include "pipeline/kept_trace_decoder.hpp"
#include "pipeline/writer.hpp"

namespace tracepipe {
namespace {

// More than a frame has spans.
constexpr unsigned kPlaceBits = 18;

class ToOutputs final : public Sink {
 public:
  explicit ToOutputs(OutputSet& outputs) : outputs_(&outputs) {}

  void begin(const Recording& recording) override { outputs_->begin(recording, false); }
  void consume(const Batch& batch, const Span& span) override {
    consume_each(std::array{BatchSpan{&batch, span}});
  }
  void consume_each(std::span<const BatchSpan> spans) override {
    outputs_->take_unordered(spans);
    outputs_->take_ordered(spans);
  }

 private:
  OutputSet* outputs_;
};

// Frames can be read out of turn, so all the sinks that have no shards stand behind the window.
class StoredWriter final : public Writer {
 public:
  StoredWriter(const ReplayRequest& request, const PipelineSettings& settings, OutputSet& outputs)
      : Writer(settings, outputs, MemoryPlan(settings).stored_window),
        direct_(outputs),
        kept_(settings, request.code, direct_),
        sink_(request.decodes_kept ? static_cast<Sink*>(&kept_) : &direct_) {}

  [[nodiscard]] const Counters& decoded_here() const { return kept_.counters(); }
  [[nodiscard]] const std::vector<std::string>& damage() const { return damage_; }

 private:
  void begin(Recording recording) override { sink_->begin(recording); }

  void take_batches(Job& job) override {
    constexpr std::size_t kMostMessages = 100;
    if (job.damage && damage_.size() < kMostMessages) damage_.push_back(std::move(*job.damage));
    if (job.wanted_times) kept_.keep_times(job.wanted_times->first, job.wanted_times->second);
    std::uint64_t place = job.place.value_or(0) << kPlaceBits;
    for (DecodedBatch& decoded : job.batches) {
      if (decoded.anchor) {
        outputs().anchor(*decoded.anchor);
      } else if (job.place) {
        const std::size_t spans = decoded.batch->spans.size();
        hold(decoded, job, std::exchange(place, place + spans));
      } else {
        release_all();
        decoded.batch->list_spans(spans_);
        take_ordered(spans_);
      }
    }
  }

  void take_ordered(std::span<const BatchSpan> spans) override { sink_->consume_each(spans); }

  void before_flush(bool input_quiet) override {
    if (input_quiet) kept_.drain();
    for (const std::string& warning : kept_.take_warnings()) outputs().warn(warning);
  }

  ToOutputs direct_;
  KeptTraceDecoder kept_;
  Sink* sink_;
  std::vector<BatchSpan> spans_;
  std::vector<std::string> damage_;
};

// The reader thread: it goes through the input's frames, and makes a job of each.
class StoredReader final : private Sink {
 public:
  StoredReader(const ReplayRequest& request, const PipelineSettings& settings, BinaryStore& binaries,
               Writer& writer)
      : request_(&request),
        binaries_(&binaries),
        conveyor_(&writer.conveyor()),
        gauges_(&writer.gauges()),
        schedule_(MemoryPlan(settings).waiting,
                  [this](tpz::ItemFrame frame, std::uint64_t place, Time until) {
                    job_->place = place;
                    job_->watermark.until = until;
                    post(std::move(frame));
                  }) {}

  StoredReadResult read() {
    const StoredReadOptions options{
        .time = request_->time,
        .summarised = request_->summarised,
        .follow = request_->follow,
        .binaries = binaries_,
        .keep_going = [this](std::uint64_t bytes, bool waiting) { return keep_going(bytes, waiting); },
        .on_time_range = [this](Time from, Time to) { job_->wanted_times = {from, to}; },
        .on_frame = [this](tpz::ItemFrame frame) { add(std::move(frame)); },
        .on_watermark = [this](const Watermark& watermark) { release(watermark); }};
    StoredReadResult result =
        request_->stream != nullptr
            ? read_stored_stream([this](auto into) { return read_some(into); }, options, *this)
            : read_stored_path(request_->path, options, *this);
    schedule_.release(kEndOfTime);
    return result;
  }

  [[nodiscard]] std::unique_ptr<Job> last_job() { return take_job(); }

 private:
  void begin(const Recording& recording) override {
    schedule_.release(kEndOfTime);
    conveyor_->begin(recording);
  }
  void anchor(const ClockAnchor& anchor) override {
    job_->anchor = anchor;
    conveyor_->post(take_job());
  }
  // Only the gaps that stand for damage come this way.
  void consume(const Batch& batch, const Span& /*span*/) override {
    schedule_.release(kEndOfTime);
    job_->batches.push_back({std::make_unique<Batch>(batch)});
    conveyor_->post(take_job());
  }

  void add(tpz::ItemFrame frame) {
    if (!frame.header.in_order) return schedule_.add(std::move(frame));
    schedule_.release(kEndOfTime);
    post(std::move(frame));
  }

  void release(const Watermark& watermark) {
    newest_ = watermark.newest;
    schedule_.release(watermark.until);
    job_->watermark.until = watermark.until;
    conveyor_->post(take_job());
    newest_ = kNoTime;
  }

  void post(tpz::ItemFrame frame) {
    std::optional<unsigned>& worker = frame.section->thread;
    if (!worker) worker = conveyor_->choose_worker();
    const Conveyor::WorkerId chosen = *worker;
    job_->cost = frame.header.unpacked_bytes;
    job_->keeps_stored_trace = request_->decodes_kept;
    job_->frame = std::make_shared<const tpz::ItemFrame>(std::move(frame));
    conveyor_->post(take_job(), chosen);
  }

  std::unique_ptr<Job> take_job() {
    job_->watermark.newest = newest_;
    job_->reader = {.counters = {.input_bytes = gauges_->input_bytes}, .memory = schedule_.memory()};
    job_->warnings = binaries_->take_warnings();
    return std::exchange(job_, std::make_unique<Job>());
  }

  void on_idle() {
    job_->input_quiet = true;
    conveyor_->post(take_job());
  }

  bool keep_going(std::uint64_t bytes, bool waiting) {
    if (gauges_->input_bytes.exchange(bytes) != bytes) gauges_->last_input = std::chrono::steady_clock::now();
    if (waiting) on_idle();
    // Whoever writes to our pipe has had the first signal too, and is finishing.
    const bool from_pipe = request_->stream != nullptr && !request_->stream->size();
    return stop_requested() == Stop::no || (stop_requested() == Stop::after_input && from_pipe);
  }

  // A stored stream can come through a pipe, and stall there.
  std::size_t read_some(std::span<std::uint8_t> into) {
    InputReader& input = *request_->stream;
    for (bool idle = false; stop_requested() != Stop::now; idle = true) {
      if (const std::optional count = input.read_available(into)) return *count;
      if (idle) on_idle();
      InputReader::Timeout timeout = std::chrono::milliseconds(100);
      if (const std::optional due = conveyor_->keep_time(); idle)
        timeout = due ? InputReader::Timeout(*due - Conveyor::Clock::now()) : std::nullopt;
      input.wait(timeout);
    }
    return 0;
  }

  const ReplayRequest* request_;
  BinaryStore* binaries_;
  Conveyor* conveyor_;
  ReaderGauges* gauges_;
  FrameSchedule schedule_;
  std::unique_ptr<Job> job_ = std::make_unique<Job>();
  Time newest_ = kNoTime;  // Known only while a watermark is at hand.
};

}  // namespace

StoredReadResult replay(const ReplayRequest& request, const PipelineSettings& settings, BinaryStore& binaries,
                        OutputSet& outputs) {
  PipelineSettings never_dropping = settings;
  never_dropping.overload = OverloadPolicy::block;
  StoredWriter writer(request, never_dropping, outputs);
  StoredReader reader(request, settings, binaries, writer);
  StoredReadResult result;
  writer.run([&] {
    result = reader.read();
    return reader.last_job();
  });
  result.damage.insert(result.damage.end(), writer.damage().begin(), writer.damage().end());
  for (const std::string& warning : result.warnings) outputs.warn(warning);

  // The writer's counts, but for what describes this run or is counted again as it is read.
  Counters counters = result.counters;
  // None stays deferred, even if a wrapped ring's counts include trace that it no longer holds.
  const std::uint64_t decoded_now = request.decodes_kept ? counters.deferred_bytes : 0;
  counters.deferred_bytes -= decoded_now;
  counters.decoded_bytes += decoded_now;
  counters.foreign_contexts += writer.decoded_here().foreign_contexts;
  counters.input_bytes = counters.stored_bytes = counters.late_samples = 0;
  outputs.status().counters += counters;
  if (stop_requested() != Stop::no && request.stream != nullptr) result.damage.clear();
  return result;
}

}  // namespace tracepipe
