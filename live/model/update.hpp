// How the thread that runs the sinks tells a viewer's thread what is new.
#pragma once

#include <chrono>
#include <memory>

#include "decode/model/sink.hpp"
#include "live/model/seconds.hpp"
#include "sinks/analysis/block_counts.hpp"

namespace tracepipe {

using Instant = std::chrono::steady_clock::time_point;
using ProfilePtr = std::shared_ptr<const Profile>;

// Of --memory, for each of the profiles that a viewer keeps.
[[nodiscard]] constexpr std::size_t profile_share(std::uint64_t memory) { return memory / 24; }
inline constexpr std::size_t kUsualProfileShare = profile_share(std::uint64_t{256} << 20U);

struct Update {
  Instant at;
  Status status;
  Recording recording;
  ProfilePtr profile;  // What was counted since the update before, by_second(). Never null.
  ProfilePtr
      details;  // The same by FeedPlan::details or FeedPlan::code, if there is one; else `profile` again.
  bool last = false;
  std::size_t profile_bytes = kUsualProfileShare;
  Seconds seconds;                  // The totals of `profile`, and the gaps.
  bool new_clock = false;           // A recording has begun, whose times may be earlier than those before.
  std::string failure;              // In the last: what went wrong, if anything did.
  std::vector<TimedBlocks> blocks;  // With FeedPlan::code, most of ETM's details are here and not in rows.
};

class Viewer {
 public:
  virtual ~Viewer() = default;

  // False while it has not yet taken the update before. The next one then covers a longer time.
  [[nodiscard]] virtual bool ready() const = 0;
  // Returns at once, but for the last update, which comes whether the viewer is ready or not.
  virtual void show(Update update) = 0;
  // True while it wants FeedPlan::on_demand.
  [[nodiscard]] virtual bool demands() const { return false; }
  [[nodiscard]] virtual bool closed() const { return false; }
};

}  // namespace tracepipe
