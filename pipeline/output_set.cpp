#include "pipeline/output_set.hpp"

#include <algorithm>

#include "base/stop_requests.hpp"
#include "sinks/stages/filter_text.hpp"
#include "sinks/stages/itrace.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostWarnings = 200;
constexpr std::size_t kMostRecordings = 16;

}  // namespace

OutputSet::OutputSet(std::chrono::nanoseconds flush_every, std::string itrace, std::string filter)
    : flush_every_(flush_every), itrace_(std::move(itrace)), filter_(std::move(filter)) {}

void OutputSet::add(std::unique_ptr<Sink> sink, Role role) { outputs_.push_back({std::move(sink), role}); }

template <class Call>
void OutputSet::guarded(Output& output, Call call) {
  try {
    if (!output.failed) call(*output.sink);
  } catch (const Error& error) {
    output.failed = true;
    if (!failure_) failure_ = error;
    request_stop_now();
  }
}

void OutputSet::begin(Recording recording, bool in_stripes) {
  // A view that thins out tells a sink that this has been done, so only a period sampler may change that.
  if (!itrace_.empty() && !Itrace::parse(itrace_).thins_out() &&
      !Itrace::parse(recording.itrace).thins_out()) {
    recording.itrace = itrace_;
  }
  recording.filter = chained_filters(recording.filter, filter_);
  plan_ = {};
  for (Output& output : outputs_) {
    guarded(output, [&](Sink& sink) { sink.begin(recording); });
    if (!output.failed) plan(output, in_stripes);
    output.dirty = true;
    output.flushed = Clock::now();
  }
  if (recordings_.size() < kMostRecordings && (recordings_.empty() || recordings_.back() != recording)) {
    recordings_.push_back(std::move(recording));
  }
}

void OutputSet::plan(Output& output, bool in_stripes) {
  Sink& sink = *output.sink;
  Sink::ShardMaker make = in_stripes || !sink.shards_need_stripes() ? sink.shard_maker() : nullptr;
  output.sharded = bool{make};
  output.ordered = !output.sharded && sink.needs_time_order();
  if (!output.sharded && sink.takes_items()) {
    plan_.needs_batches = true;
    plan_.needs_order = plan_.needs_order || output.ordered;
    plan_.needs_single_times = plan_.needs_single_times || !sink.takes_marks();
  }
  if (!output.sharded) return;
  plan_.parts.push_back({static_cast<std::size_t>(&output - outputs_.data()), std::move(make)});
  plan_.needs_stripes = plan_.needs_stripes || sink.shards_need_stripes();
  plan_.needs_ticks = plan_.needs_ticks || sink.is_live();
}

void OutputSet::apply(std::size_t output, const Handover& handover) {
  outputs_[output].dirty = true;
  guarded(outputs_[output], [&](Sink& /*sink*/) { handover.apply(); });
}

void OutputSet::anchor(const ClockAnchor& anchor) {
  for (Output& output : outputs_) guarded(output, [&](Sink& sink) { sink.anchor(anchor); });
}

void OutputSet::take_unordered(std::span<const BatchSpan> spans) {
  uncounted_.clear();
  for (const BatchSpan& each : spans) {
    if (each.batch->counted) continue;
    if (uncounted_.empty() || uncounted_.back().batch != each.batch) tally_.add_mappings(*each.batch);
    tally_.add(*each.batch, each.span);
    uncounted_.push_back(each);
  }
  consume(uncounted_, true, false);
  consume(spans, false, false);
}

void OutputSet::take_ordered(std::span<const BatchSpan> spans) { consume(spans, false, true); }

void OutputSet::consume(std::span<const BatchSpan> spans, bool sharded, bool ordered) {
  for (Output& output : outputs_) {
    if (output.sharded != sharded || output.ordered != ordered || spans.empty()) continue;
    output.dirty = true;
    guarded(output, [&](Sink& sink) { sink.consume_each(spans); });
  }
}

void OutputSet::warn(const std::string& warning) {
  if (warned_.size() >= kMostWarnings || !warned_.insert(warning).second) return;
  status_.warnings.push_back(warning);
  for (Output& output : outputs_) output.dirty = output.dirty || output.role == Role::observer;
}

Status OutputSet::full_status() {
  Status status = status_;
  Counters& counters = status.counters;
  counters.samples = counters.instructions = counters.branches = counters.spe_records = counters.pmu_samples =
      0;
  counters.gaps = {};
  counters += tally_.counters();
  status.warnings.clear();
  for (const Output& output : outputs_) output.sink->describe(status);
  for (const std::string& warning : status.warnings) warn(warning);
  status.warnings = status_.warnings;
  return status;
}

void OutputSet::flush_sharded() {
  for (Output& output : outputs_) {
    if (output.sharded && !output.sink->is_live() && std::exchange(output.dirty, false))
      guarded(output, [this](Sink& sink) { sink.flush(full_status()); });
  }
}

std::optional<std::chrono::nanoseconds> OutputSet::flush_due(bool input_quiet) {
  const Clock::time_point now = Clock::now();
  std::optional<Status> status;
  std::optional<std::chrono::nanoseconds> next;
  for (Output& output : outputs_) {
    const bool live = output.sink->is_live();
    if (output.failed || ((!output.dirty || output.sharded) && !live)) continue;
    const std::chrono::nanoseconds interval = live ? kLiveInterval : flush_every_;
    if (now >= output.flushed + interval || (input_quiet && !live && output.role != Role::durable)) {
      if (!status) status = full_status();
      guarded(output, [&](Sink& sink) { sink.flush(*status); });
      output.dirty = false;
      output.flushed = now;
      if (!live) continue;
    }
    const std::chrono::nanoseconds left = output.flushed + interval - now;
    next = std::min(next.value_or(left), left);
  }
  if (all_closed()) request_stop_now();
  return next;
}

bool OutputSet::has_live_sink() const {
  return std::ranges::any_of(outputs_, [](const Output& output) { return output.sink->is_live(); });
}

bool OutputSet::all_closed() const {
  bool any = false;
  for (const Output& output : outputs_) {
    if (output.role == Role::observer) continue;
    if (!output.failed && !output.sink->closed()) return false;
    any = true;
  }
  return any;
}

Status OutputSet::finish() {
  status_.input_ended = true;
  status_.lag = {};
  const auto each = [&](bool observers, void (Sink::*call)(const Status&)) {
    for (Output& output : outputs_) {
      if (recordings_.empty() || (output.role == Role::observer) != observers) continue;
      guarded(output, [&](Sink& sink) { (sink.*call)(full_status()); });
    }
  };
  // Observers hear of the end first, and finish last so as to show what the others warn of as they finish.
  each(true, &Sink::flush);
  each(false, &Sink::finish);
  each(true, &Sink::finish);
  Status status = full_status();
  outputs_.clear();
  return status;
}

}  // namespace tracepipe
