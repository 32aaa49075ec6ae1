#pragma once

#include <deque>

#include "decode/model/sink.hpp"

namespace tracepipe {

// The triggers that a stored input has on record.
struct TriggerLog {
  static constexpr std::size_t kMostListed = 10'000;

  TriggerCounts counts;
  std::deque<std::pair<Origin, Trigger>> latest;
};

// Fills a log, and reports its counts in the Status.
class TriggerLogSink final : public Sink {
 public:
  explicit TriggerLogSink(std::shared_ptr<TriggerLog> log = std::make_shared<TriggerLog>())
      : log_(std::move(log)) {}

  [[nodiscard]] bool needs_time_order() const override { return false; }
  [[nodiscard]] bool takes_marks() const override { return true; }

  void consume(const Batch& batch, const Span& span) override {
    if (span.kind != ItemKind::task) return;
    for (const TaskEvent& event : span.of(batch.tasks)) {
      if (!event.trigger) continue;
      log_->counts.add(*event.trigger);
      log_->latest.emplace_back(batch[event.origin], *event.trigger);
      if (log_->latest.size() > TriggerLog::kMostListed) log_->latest.pop_front();
    }
  }
  void describe(Status& status) const override {
    if (log_->counts.total() != 0) status.triggers = log_->counts;
  }

 private:
  std::shared_ptr<TriggerLog> log_;
};

}  // namespace tracepipe
