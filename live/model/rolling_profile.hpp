#pragma once

#include <deque>
#include <vector>

#include "live/model/block_hoard.hpp"
#include "live/model/update.hpp"

namespace tracepipe {

// Adds up any number of profiles in bounded memory. Copies are cheap.
class ProfileSum {
 public:
  explicit ProfileSum(const Grouping& grouping) : grouping_(grouping) {}

  [[nodiscard]] const Grouping& grouping() const { return grouping_; }

  // The sum is fitted() to `most_bytes`, and what has been added since takes as much again.
  void add(ProfilePtr profile, std::size_t most_bytes);
  [[nodiscard]] std::vector<const Profile*> parts() const;

 private:
  Grouping grouping_;
  std::vector<ProfilePtr> parts_;  // The first is the sum of all that came before the others.
  std::size_t first_bytes_ = 0;
  std::size_t newer_bytes_ = 0;
};

enum class Scope : std::uint8_t { recent, whole };

// The last seconds of a capture, and the whole of it. The last seconds are those up to the time of the
// newest sample, however long ago that came. Copies are cheap.
class RollingProfile {
 public:
  explicit RollingProfile(const Grouping& grouping) : grouping_(grouping), older_(grouping) {}

  // `profile` is one of the update's. If it has no times, it goes by when it came.
  void add(const Profile& profile, const Update& update) { add(profile, nullptr, {}, update); }
  // For one whose grouping is no finer than this, but for its times. That is mostly kept without a copy.
  // The blocks are added to it, and become rows only in a sum(), or when they take too much memory.
  void share(const ProfilePtr& profile, const Update& update, std::span<const TimedBlocks> blocks = {}) {
    add(*profile, profile, blocks, update);
  }

  [[nodiscard]] Profile sum(Scope scope) const { return sum(scope, grouping_); }
  [[nodiscard]] Profile sum(Scope scope, const Grouping& coarser) const;

 private:
  struct Slice {
    Time second;
    ProfilePtr profile;
    std::size_t bytes = 0;
  };

  void add(const Profile& profile, const ProfilePtr& shared, std::span<const TimedBlocks> blocks,
           const Update& update);
  void add_slice(ProfilePtr slice, Time second, std::size_t most_bytes);
  void join_seconds(std::size_t bytes_each);

  Grouping grouping_;
  Time newest_ = kNoTime;
  std::optional<Instant> arrived_;  // When that time was reached.
  std::deque<Slice> recent_;        // Oldest first.
  ProfileSum older_;
  BlockHoard blocks_;
};

}  // namespace tracepipe
