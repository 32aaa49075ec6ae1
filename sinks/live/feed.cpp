#include "sinks/live/feed.hpp"

#include <algorithm>

#include "sinks/profile/aggregator.hpp"

namespace tracepipe {
namespace {

// An update costs time for each of its rows, so large ones are made less often.
constexpr std::chrono::microseconds kPausePerRow{100};
constexpr std::chrono::microseconds kLongestPause = std::chrono::milliseconds(900);

// A viewer that is stuck for days must not make its next update grow for days.
constexpr AggregatorLimits kLimits{.rows_with_ids = 200'000};

class StackSink final : public Sink {
 public:
  explicit StackSink(std::shared_ptr<Aggregator> stacks) : stacks_(std::move(stacks)) {}

  void begin(const Recording& /*recording*/) override { stacks_->begin(); }
  void consume(const Batch& batch, const Span& span) override { stacks_->consume(batch, span); }
  [[nodiscard]] bool is_live() const override { return true; }

 private:
  std::shared_ptr<Aggregator> stacks_;
};

class FeedSink final : public Sink {
 public:
  FeedSink(std::unique_ptr<Viewer> viewer, const Grouping& grouping, std::shared_ptr<Aggregator> stacks)
      : viewer_(std::move(viewer)), counts_(grouping, kLimits), stacks_(std::move(stacks)) {}

  [[nodiscard]] bool needs_time_order() const override { return false; }
  [[nodiscard]] bool is_live() const override { return true; }
  [[nodiscard]] bool closed() const override { return viewer_->closed(); }

  void begin(const Recording& recording) override {
    recording_ = recording;
    counts_.begin();
  }

  void consume(const Batch& batch, const Span& span) override { counts_.consume(batch, span); }

  void flush(const Status& status) override {
    if (std::chrono::steady_clock::now() < due_ || !viewer_->ready()) return;
    Update update = take(status);
    const auto rows = static_cast<std::int64_t>(update.profile->rows.size() + update.stacks->rows.size()) / 2;
    due_ = update.at + std::min(kPausePerRow * rows, kLongestPause);
    viewer_->show(std::move(update));
  }

  void finish(const Status& status) override {
    Update update = take(status);
    update.last = true;
    viewer_->show(std::move(update));
  }

 private:
  Update take(const Status& status) {
    Update update{.at = std::chrono::steady_clock::now(),
                  .status = status,
                  .recording = recording_,
                  .profile = std::make_shared<const Profile>(counts_.take())};
    update.stacks = stacks_ ? std::make_shared<const Profile>(stacks_->take()) : update.profile;
    return update;
  }

  std::unique_ptr<Viewer> viewer_;
  Aggregator counts_;
  std::shared_ptr<Aggregator> stacks_;
  Recording recording_;
  Instant due_;
};

}  // namespace

std::vector<std::unique_ptr<Sink>> feed_viewer(std::unique_ptr<Viewer> viewer, const Grouping& grouping) {
  std::vector<std::unique_ptr<Sink>> sinks;
  std::shared_ptr<Aggregator> stacks;
  Grouping unordered = grouping;
  if (grouping.etm_stacks && grouping.stack_depth != 0) {
    stacks = std::make_shared<Aggregator>(grouping, kLimits);
    sinks.push_back(std::make_unique<StackSink>(stacks));
    unordered.stack_depth = 0;
  }
  sinks.push_back(std::make_unique<FeedSink>(std::move(viewer), unordered, std::move(stacks)));
  return sinks;
}

}  // namespace tracepipe
