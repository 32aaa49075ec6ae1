#include "live/model/feed.hpp"

#include <algorithm>
#include <utility>

#include "live/model/fitted_profile.hpp"
#include "live/model/rolling_profile.hpp"
#include "sinks/analysis/aggregator.hpp"
#include "sinks/analysis/history/summary.hpp"

namespace tracepipe {
namespace {

// An update costs time for each of its rows, so large ones are made less often.
constexpr std::chrono::microseconds kPausePerRow{100};
constexpr std::chrono::microseconds kLongestPause = std::chrono::milliseconds(900);

// For what was counted on the clock of an earlier recording.
Profile long_ago(Profile profile) {
  for (Context& context : profile.contexts) context.time = kNoTime;
  profile.first_time = profile.last_time = Time{1};
  return profile;
}

// Counts in bounded memory, however long the viewer takes to ask.
class Counts {
 public:
  Counts(const Grouping& grouping, std::size_t bytes)
      : grouping_(by_second(grouping)),
        bytes_(bytes),
        newest_(grouping_, {.rows_with_ids = bytes / 64}),
        earlier_(grouping_) {}

  [[nodiscard]] bool needs_time_order() const { return newest_.needs_time_order(); }
  // A run counts in the second in which it starts.
  [[nodiscard]] bool takes_marks() const { return !needs_time_order(); }

  void begin() {
    earlier_.add(std::make_shared<const Profile>(long_ago(*take())), bytes_);
    seconds_ = {};
    newest_.begin();
  }

  void consume(const Batch& batch, const Span& span) {
    newest_.consume(batch, span);
    if (span.kind == ItemKind::gap) {
      for (const Gap& gap : span.of(batch.gaps)) seconds_.add(gap);
    }
    if (newest_.memory() > 2 * bytes_) earlier_.add(take_newest(), bytes_);
  }

  [[nodiscard]] ProfilePtr take() {
    ProfilePtr newest = take_newest();
    if (earlier_.parts().empty()) return newest;
    const ProfileSum earlier = std::exchange(earlier_, ProfileSum(grouping_));
    std::vector parts = earlier.parts();
    parts.push_back(newest.get());
    return std::make_shared<const Profile>(fitted(merged(parts, grouping_), bytes_));
  }

  // Of what take() has returned.
  [[nodiscard]] Seconds take_seconds() { return std::exchange(seconds_, {}); }

 private:
  ProfilePtr take_newest() {
    auto newest = std::make_shared<const Profile>(newest_.take());
    seconds_.add(*newest);
    return newest;
  }

  Grouping grouping_;
  std::size_t bytes_;
  Aggregator newest_;
  ProfileSum earlier_;
  Seconds seconds_;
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
  FeedSink(std::unique_ptr<Viewer> viewer, const FeedPlan& plan, std::size_t bytes,
           std::shared_ptr<Counts> details)
      : viewer_(std::move(viewer)),
        plan_(plan),
        bytes_(bytes),
        counts_(plan.usual, bytes),
        details_(std::move(details)) {}

  [[nodiscard]] bool needs_time_order() const override { return false; }
  [[nodiscard]] bool takes_marks() const override { return counts_.takes_marks(); }
  [[nodiscard]] bool is_live() const override { return true; }
  [[nodiscard]] bool closed() const override { return viewer_->closed(); }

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
    ProfilePtr counted = counts_.take();
    for (const Summary& summary : std::exchange(summaries_, {})) {
      Profile sum = *counted;
      summary.add_to(sum);
      summarised_ += summary.samples;
      counted = std::make_shared<const Profile>(fitted(std::move(sum), bytes_));
    }
    Update update{.at = std::chrono::steady_clock::now(),
                  .status = status_,
                  .recording = recording_,
                  .profile = std::move(counted),
                  .last = last,
                  .profile_bytes = bytes_,
                  .seconds = counts_.take_seconds(),
                  .new_clock = std::exchange(new_clock_, false)};
    update.status.counters.samples += summarised_;
    update.details = details_ ? details_->take() : update.profile;
    const auto rows = std::max(std::ssize(update.profile->rows), std::ssize(update.details->rows));
    due_ = update.at + std::min(kPausePerRow * rows, kLongestPause);

    if (on_demand_ != is_demanded()) {
      on_demand_ = !on_demand_;
      counts_ = Counts(on_demand_ ? *plan_.on_demand : plan_.usual, bytes_);
    }
    viewer_->show(std::move(update));
  }

  std::unique_ptr<Viewer> viewer_;
  FeedPlan plan_;
  bool on_demand_ = false;
  bool new_clock_ = false;
  std::size_t bytes_;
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
                                               std::size_t profile_bytes) {
  std::vector<std::unique_ptr<Sink>> sinks;
  const auto details = plan.details ? std::make_shared<Counts>(*plan.details, profile_bytes) : nullptr;
  if (details) sinks.push_back(std::make_unique<DetailSink>(details));
  sinks.push_back(std::make_unique<FeedSink>(std::move(viewer), plan, profile_bytes, details));
  return sinks;
}

}  // namespace tracepipe
