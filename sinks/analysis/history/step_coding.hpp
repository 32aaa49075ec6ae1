// Between a Profile and the numbered rows of a segment.
#pragma once

#include "sinks/analysis/history/summary.hpp"
#include "sinks/analysis/profile_builder.hpp"
#include "sinks/stages/filter.hpp"
#include "store/history/segment_writer.hpp"

namespace tracepipe {

// The bytes of SegmentWriter::step(). The step must be bounded().
[[nodiscard]] std::optional<std::string> spell(const StepSummary& step, history::SegmentWriter& segment);

// Adds up steps of one segment by the numbers of their rows, so that names are looked at once and not
// for each step.
class StepSum {
 public:
  // Of the filter, only names apply. `names` may grow between calls.
  StepSum(const history::Names& names, std::string host, const Filter& filter = {})
      : names_(&names), host_(std::move(host)), filter_(filter) {}

  void add(const history::Counts& counts);
  // Adds the sum to `into`, which must be the same builder each time, and
  // starts afresh. Returns how many samples that was.
  std::uint64_t move_to(ProfileBuilder& into, Time time);

  // Of all that was added since the last call.
  [[nodiscard]] std::uint64_t take_lost_records() { return std::exchange(lost_records_, 0); }
  [[nodiscard]] std::uint64_t take_lost_samples() { return std::exchange(lost_samples_, 0); }
  // Those that the filter left out, in rows that have lost the names that it asks for.
  [[nodiscard]] std::uint64_t take_doubtful_samples() { return std::exchange(doubtful_samples_, 0); }
  [[nodiscard]] std::uint8_t take_latency_bits() { return std::exchange(latency_bits_, kAllLatencyBits); }

 private:
  [[nodiscard]] bool keeps(const history::Names::Key& key) const;
  [[nodiscard]] bool may_hide_matches(const history::Names::Key& key) const;
  [[nodiscard]] Site site_of(history::Id id, ProfileBuilder& into);
  [[nodiscard]] StackId stack_of(history::Id id, ProfileBuilder& into);

  const history::Names* names_;
  std::string host_;
  Filter filter_;

  std::vector<std::uint32_t> places_;  // By key: its position in the next two, plus 1.
  std::vector<history::Id> keys_;
  std::vector<Measures> sums_;
  std::vector<std::uint32_t> rows_;   // The positions of one step's rows.
  std::vector<history::Id> sources_;  // What the keys of Measures::data_sources stand for.
  GapCounts gaps_{};
  std::uint64_t lost_records_ = 0;
  std::uint64_t lost_samples_ = 0;
  std::uint64_t doubtful_samples_ = 0;
  std::uint8_t latency_bits_ = kAllLatencyBits;

  std::vector<std::optional<Site>> sites_;      // By function.
  std::vector<std::optional<StackId>> stacks_;  // By frame.
};

}  // namespace tracepipe
