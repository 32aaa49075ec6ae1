#include "live/model/feed.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "live/model/fitted_profile.hpp"
#include "live/model/live_counter.hpp"
#include "sinks/analysis/history/summary.hpp"

namespace tracepipe {
namespace {

// Counts cost time for each of their rows when they are passed on, so large ones are passed on less often.
std::chrono::microseconds pause_after(std::size_t rows) {
  constexpr std::chrono::microseconds kPausePerRow{100};
  constexpr std::chrono::microseconds kLongestPause = std::chrono::milliseconds(900);
  return std::min(kPausePerRow * static_cast<std::int64_t>(rows), kLongestPause);
}

// Counts on the thread that runs the sinks, and collects what the workers have counted.
class Counts {
 public:
  Counts(const LiveGroupings& groupings, std::size_t bytes)
      : own_(groupings, bytes), backlog_(groupings, bytes) {}

  [[nodiscard]] bool needs_time_order() const { return own_.needs_time_order(); }
  [[nodiscard]] bool takes_marks() const { return own_.takes_marks(); }

  [[nodiscard]] std::size_t own_size() const { return own_.size(); }

  void begin() {
    if (!own_.empty()) add(own_.take());
    backlog_.forget_times();
    own_.begin();
  }

  void consume(const Batch& batch, const Span& span) {
    own_.consume(batch, span);
    if (own_.is_full(1)) add(own_.take());
  }

  void add(Counted counted) { backlog_.add(std::move(counted)); }

  [[nodiscard]] Counted take() {
    if (!own_.empty() || backlog_.empty()) add(own_.take());
    return backlog_.take();
  }

 private:
  LiveCounter own_;
  Backlog backlog_;
};

// Counts on a worker, where the batch is still in the cache.
class FeedShard final : public Sink {
 public:
  // `shards` says how many there are for this stream.
  FeedShard(Counts& whole, const LiveGroupings& groupings, std::size_t bytes,
            std::shared_ptr<std::atomic<std::size_t>> shards)
      : whole_(&whole), counter_(groupings, bytes), shards_(std::move(shards)) {
    ++*shards_;
  }

  [[nodiscard]] bool takes_marks() const override { return counter_.takes_marks(); }
  void consume(const Batch& batch, const Span& span) override { counter_.consume(batch, span); }

  Handover hand_over(Pause pause, const Watermark& /*watermark*/) override {
    // What ends a silence need not wait for the next tick.
    constexpr std::chrono::milliseconds kSilence{300};
    if (counter_.empty()) return {};
    const Instant now = std::chrono::steady_clock::now();
    const bool is_due =
        now >= handed_ + pause_after(counter_.size()) && (pause >= Pause::tick || now >= handed_ + kSilence);
    if (!is_due && pause != Pause::end && !counter_.is_full(*shards_)) return {};

    Counted counted = counter_.take();
    handed_ = now;
    const std::size_t bytes = counted.memory();
    return {[whole = whole_, counted = std::move(counted)]() mutable { whole->add(std::move(counted)); },
            bytes};
  }

 private:
  Counts* whole_;
  LiveCounter counter_;
  std::shared_ptr<std::atomic<std::size_t>> shards_;
  Instant handed_ = std::chrono::steady_clock::now();
};

class DetailSink final : public Sink, public SummarySink {
 public:
  explicit DetailSink(std::shared_ptr<Counts> details) : details_(std::move(details)) {}

  [[nodiscard]] bool needs_time_order() const override { return details_->needs_time_order(); }
  [[nodiscard]] bool takes_marks() const override { return details_->takes_marks(); }
  void begin(const Recording& /*recording*/) override { details_->begin(); }
  void consume(const Batch& batch, const Span& span) override { details_->consume(batch, span); }
  [[nodiscard]] bool closed() const override { return true; }  // It alone is no reason to go on.

  // The details are of samples alone.
  [[nodiscard]] Grouping summary_grouping(const std::string& /*itrace*/) const override {
    return {.code = CodeKey::none};
  }
  void take(Summary /*summary*/) override {}

 private:
  std::shared_ptr<Counts> details_;
};

class FeedSink final : public Sink, public SummarySink {
 public:
  FeedSink(std::unique_ptr<Viewer> viewer, const FeedPlan& plan, std::size_t bytes, unsigned workers,
           std::shared_ptr<Counts> details)
      : viewer_(std::move(viewer)),
        plan_(plan),
        bytes_(bytes),
        workers_(workers),
        usual_{plan.usual, plan.code},
        counts_(usual_, bytes),
        details_(std::move(details)) {}

  [[nodiscard]] bool needs_time_order() const override { return false; }
  [[nodiscard]] bool takes_marks() const override { return counts_.takes_marks(); }
  [[nodiscard]] bool is_live() const override { return true; }
  [[nodiscard]] bool closed() const override { return viewer_->closed(); }

  [[nodiscard]] ShardMaker shard_maker() override {
    // A change of grouping has to take effect at once, and for details the batches come here anyway.
    if (plan_.on_demand || details_) return {};
    // With less, a worker would hand the same rows over again and again.
    constexpr std::size_t kLeastPerWorker = std::size_t{1} << 20U;
    if (bytes_ / workers_ < kLeastPerWorker) return {};
    return [whole = &counts_, groupings = usual_, bytes = bytes_,
            shards = std::make_shared<std::atomic<std::size_t>>()] {
      return std::make_unique<FeedShard>(*whole, groupings, bytes, shards);
    };
  }

  void begin(const Recording& recording) override {
    recording_ = recording;
    new_clock_ = true;
    counts_.begin();
  }

  void consume(const Batch& batch, const Span& span) override {
    if (!on_demand_ && is_demanded() && viewer_->ready()) publish(false);
    counts_.consume(batch, span);
  }

  [[nodiscard]] Grouping summary_grouping(const std::string& /*itrace*/) const override {
    return plan_.usual;
  }
  void take(Summary summary) override { summaries_.push_back(std::move(summary)); }

  void flush(const Status& status) override {
    status_ = status;
    if (std::chrono::steady_clock::now() >= due_ && viewer_->ready()) publish(false);
  }

  void finish(const Status& status) override {
    status_ = status;
    publish(true);
  }

 private:
  [[nodiscard]] bool is_demanded() const { return plan_.on_demand && viewer_->demands(); }

  void publish(bool last) {
    const std::size_t own_size = plan_.code ? counts_.own_size() : 0;
    Counted counted = counts_.take();
    if (details_) counted.details = details_->take().profile;
    for (const Summary& summary : std::exchange(summaries_, {})) {
      Profile sum = *counted.profile;
      summary.add_to(sum);
      summarised_ += summary.samples;
      counted.profile = std::make_shared<const Profile>(fitted(std::move(sum), bytes_));
    }
    Update update{.at = std::chrono::steady_clock::now(),
                  .status = status_,
                  .recording = recording_,
                  .profile = counted.profile,
                  .details = counted.details ? counted.details : counted.profile,
                  .last = last,
                  .profile_bytes = bytes_,
                  .seconds = std::move(counted.seconds),
                  .new_clock = std::exchange(new_clock_, false),
                  .blocks = std::move(counted.blocks)};
    update.status.counters.samples += summarised_;
    due_ = update.at +
           pause_after(std::max({update.profile->rows.size(), update.details->rows.size(), own_size}));

    if (on_demand_ != is_demanded()) {
      on_demand_ = !on_demand_;
      counts_ = Counts({on_demand_ ? *plan_.on_demand : plan_.usual, usual_.details}, bytes_);
    }
    viewer_->show(std::move(update));
  }

  std::unique_ptr<Viewer> viewer_;
  FeedPlan plan_;
  bool on_demand_ = false;
  bool new_clock_ = false;
  std::size_t bytes_;
  unsigned workers_;
  LiveGroupings usual_;
  Counts counts_;
  std::shared_ptr<Counts> details_;
  std::vector<Summary> summaries_;
  std::uint64_t summarised_ = 0;  // Samples that came from a history.
  Recording recording_;
  Status status_;
  Instant due_;
};

}  // namespace

std::vector<std::unique_ptr<Sink>> feed_viewer(std::unique_ptr<Viewer> viewer, const FeedPlan& plan,
                                               std::size_t profile_bytes, unsigned workers) {
  std::vector<std::unique_ptr<Sink>> sinks;
  const auto details =
      plan.details ? std::make_shared<Counts>(LiveGroupings{*plan.details}, profile_bytes) : nullptr;
  if (details) sinks.push_back(std::make_unique<DetailSink>(details));
  sinks.push_back(std::make_unique<FeedSink>(std::move(viewer), plan, profile_bytes, workers, details));
  return sinks;
}

}  // namespace tracepipe
