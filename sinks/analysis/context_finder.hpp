#pragma once

#include "decode/model/batch.hpp"
#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {

// Turns an item's origin and time into a builder's context, mostly without looking at a name.
class ContextFinder {
 public:
  // See AggregatorLimits::rows_with_ids.
  ContextFinder(ProfileBuilder& builder, std::size_t rows_with_ids);

  void set_host(std::string_view host) { host_ = host; }
  // It is added to all times but kNoTime.
  void set_clock_offset(Time offset) { offset_ = offset; }

  [[nodiscard]] ContextId of(const Batch& batch, OriginIndex origin, Time time, bool keep_pid = false) {
    time = placed(time);
    const std::uint64_t batch_key = (batch.serial * 2) + (keep_pid ? 1 : 0);
    Recent& recent = recent_[(mix(batch_key) + raw(origin)) % kRecent];
    if (recent.batch_key != batch_key || recent.origin != origin || time - recent.from >= quantum_) {
      recent = {batch_key, time - (time % quantum_), origin, find(batch[origin], time, keep_pid)};
    }
    return recent.context;
  }

  // For how long from `time` on the context stays the same. Never 0.
  [[nodiscard]] Time left_of_quantum(Time time) const { return quantum_ - (placed(time) % quantum_); }

  // For counts that were made under `context` a while ago: it, or what is left of it without ids.
  [[nodiscard]] ContextId renewed(ContextId context);
  // If so, some rows have ids and some do not, and the profile must be regrouped.
  [[nodiscard]] bool dropped_ids() const { return dropped_ids_; }

  // Call this when the builder has been emptied.
  void clear();

 private:
  static constexpr std::size_t kRecent = 4096;

  struct Recent {
    std::uint64_t batch_key = 0;
    Time from{};
    OriginIndex origin{};
    ContextId context{};
  };

  [[nodiscard]] Time placed(Time time) const { return time == kNoTime ? time : time + offset_; }
  [[nodiscard]] bool keeps_ids();
  [[nodiscard]] ContextId find(const Origin& origin, Time time, bool keep_pid);

  ProfileBuilder& builder_;
  std::size_t rows_with_ids_;
  bool dropped_ids_ = false;
  std::string host_;
  Time quantum_;
  Time offset_{};
  std::vector<Recent> recent_{kRecent};
};

}  // namespace tracepipe
