#include "store/tpz/tpz_sink.hpp"

#include "store/tpz/frame_appender.hpp"

namespace tracepipe::tpz {
namespace {

// What a reader needs to merge the CPUs, all together and at least for each. See SectionWriter::FrameSize.
constexpr std::size_t kMergeMemory = std::size_t{32} << 20U;
constexpr std::size_t kLeastLaneMemory = std::size_t{128} << 10U;

// Makes the frames of one worker's stripes, with items in the order in which they were decoded.
class TpzShard final : public Sink {
 public:
  TpzShard(FrameMaker::Settings settings, FrameAppender& appender)
      : appender_(&appender),
        maker_(std::move(settings), [this](MadeFrame made) { made_.push_back(std::move(made)); }) {}

  [[nodiscard]] bool takes_marks() const override { return true; }
  void anchor(const ClockAnchor& anchor) override { maker_.write(anchor); }
  void consume(const Batch& batch, const Span& span) override {
    maker_.write(std::array{BatchSpan{&batch, span}});
  }
  void consume_each(std::span<const BatchSpan> spans) override { maker_.write(spans); }

  Handover hand_over(Pause pause, const Watermark& watermark) override {
    // Unlike any other watermark, one that lets everything go holds only for this moment.
    const bool flushes = pause == Pause::flush || watermark.until == kEndOfTime;
    const bool ends = pause == Pause::stripe || pause == Pause::end;
    if (ends) maker_.end_section();
    if (flushes) maker_.flush();
    if (made_.empty() && !flushes && !ends) return {};
    std::size_t bytes = 0;
    for (const MadeFrame& made : made_) bytes += made.packed ? made.packed->bytes.size() : 0;
    auto apply = [appender = appender_, made = std::exchange(made_, {}),
                  passed = flushes || ends ? std::optional(watermark) : std::nullopt]() mutable {
      for (MadeFrame& each : made) appender->append(std::move(each));
      if (passed) appender->note(*passed);
    };
    return {std::move(apply), bytes};
  }

 private:
  FrameAppender* appender_;
  std::vector<MadeFrame> made_;
  FrameMaker maker_;
};

// Behind a stage that has no shards, it gets the items itself, in the order of time.
class TpzSink final : public Sink {
 public:
  explicit TpzSink(std::unique_ptr<FrameOutput> output) : appender_(std::move(output)) {}

  void begin(const Recording& recording) override {
    if (maker_) maker_->end_section();
    cpus_ = std::max(recording.cpus, 1U);
    appender_.start_stream(recording);
    has_shards_ = false;
  }

  ShardMaker shard_maker() override {
    has_shards_ = true;
    return [this, settings = settings(std::max(kMergeMemory / cpus_, kLeastLaneMemory), false)] {
      return std::make_unique<TpzShard>(settings, appender_);
    };
  }
  [[nodiscard]] bool shards_need_stripes() const override { return true; }

  void anchor(const ClockAnchor& anchor) override {
    appender_.note(anchor);
    if (!has_shards_) maker().write(anchor);
  }
  void consume(const Batch& batch, const Span& span) override {
    maker().write(std::array{BatchSpan{&batch, span}});
  }
  void consume_each(std::span<const BatchSpan> spans) override { maker().write(spans); }

  void flush(const Status& status) override {
    if (maker_) maker_->flush();
    appender_.flush(status.counters);
  }

  void finish(const Status& status) override {
    if (maker_) maker_->end_section();
    appender_.close(status.counters);
  }

  void describe(Status& status) const override {
    appender_.output().describe(status);
    if (appender_.lost_frames()) {
      status.warnings.emplace_back(
          "some trace could not be stored, and left a gap; if the output had no room for it, "
          "raise --max-size, or free some disk space");
    }
  }

  [[nodiscard]] bool closed() const override { return appender_.output().reader_gone(); }

 private:
  FrameMaker::Settings settings(std::size_t lane_memory, bool in_order) {
    return {{appender_.output().frame_bytes(), lane_memory}, in_order, [this] {
              return appender_.wants_new_section();
            }};
  }

  FrameMaker& maker() {
    if (!maker_)
      maker_.emplace(settings(kMergeMemory, true),
                     [this](MadeFrame made) { appender_.append(std::move(made)); });
    return *maker_;
  }

  FrameAppender appender_;
  std::optional<FrameMaker> maker_;
  std::uint32_t cpus_ = 1;
  bool has_shards_ = false;
};

}  // namespace

std::unique_ptr<Sink> make_tpz_sink(std::unique_ptr<FrameOutput> output) {
  return std::make_unique<TpzSink>(std::move(output));
}

}  // namespace tracepipe::tpz
