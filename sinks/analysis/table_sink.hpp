#pragma once

#include <algorithm>

#include "decode/model/sink.hpp"
#include "sinks/analysis/table_header.hpp"

namespace tracepipe {

// Keeps the header and the warnings of a sink that answers with tables or a profile. One that overrides
// begin(), anchor() or consume() passes the call on to this.
class TableSink : public Sink {
 public:
  [[nodiscard]] bool needs_time_order() const override { return false; }
  void begin(const Recording& recording) override { tracker.begin(recording); }
  void anchor(const ClockAnchor& anchor) override { tracker.anchor(anchor); }
  void consume(const Batch& batch, const Span& span) override { tracker.consume(batch, span); }

  void describe(Status& status) const final {
    status.warnings.insert(status.warnings.end(), warnings_.begin(), warnings_.end());
  }

 protected:
  void warn(std::string warning) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(std::move(warning));
  }

  HeaderTracker tracker;

 private:
  std::vector<std::string> warnings_;
};

}  // namespace tracepipe
