#include "live/model/rolling_profile.hpp"

#include <algorithm>
#include <utility>

#include "live/model/fitted_profile.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostParts = 64;

Profile fitted_second(std::span<const Profile* const> parts, const Grouping& grouping, std::size_t bytes) {
  // If one part alone is too large, the detail that goes first need not be added up.
  Grouping coarser = grouping;
  for (const Profile* part : parts) coarser.pid = coarser.pid && part->rows.size() * sizeof(Row) <= bytes;
  Profile sum = merged(parts, coarser);
  sum.grouping = grouping;
  return fitted(std::move(sum), bytes);
}

}  // namespace

void ProfileSum::add(ProfilePtr profile, std::size_t most_bytes) {
  if (profile->rows.empty() && profile->gaps == decltype(profile->gaps){}) return;
  const std::size_t bytes = memory_of(*profile);
  (parts_.empty() ? first_bytes_ : newer_bytes_) += bytes;
  parts_.push_back(std::move(profile));
  // Merging only once the newer parts outweigh the sum keeps the cost per row constant.
  if (newer_bytes_ < first_bytes_ && first_bytes_ <= most_bytes && parts_.size() < kMostParts) return;

  Profile sum = merged(parts(), grouping_);
  parts_.clear();
  parts_.push_back(std::make_shared<const Profile>(fitted(std::move(sum), most_bytes)));
  first_bytes_ = memory_of(*parts_.front());
  newer_bytes_ = 0;
}

std::vector<const Profile*> ProfileSum::parts() const {
  std::vector<const Profile*> parts;
  parts.reserve(parts_.size());
  for (const ProfilePtr& part : parts_) parts.push_back(part.get());
  return parts;
}

void RollingProfile::add(const Profile& profile, const ProfilePtr& shared,
                         std::span<const TimedBlocks> blocks, const Update& update) {
  if (update.new_clock) newest_ = kNoTime;
  if (profile.rows.empty() && blocks.empty()) return;
  const bool restarted = newest_ == kNoTime;
  const bool timed = profile.last_time != kNoTime;
  const Time waited{update.at - std::exchange(arrived_, update.at).value_or(update.at)};
  newest_ = std::max({newest_, Time{1}, timed ? profile.last_time : newest_ + waited});
  const auto slot_of = [&](Time time) {
    const Time second = timed ? time : second_of(newest_);
    return is_recent(second, newest_) ? second : kNoTime;
  };

  blocks_.forget_times_before(restarted ? kEndOfTime : minus(second_of(newest_) + kLiveQuantum, kRecent));
  for (const TimedBlocks& each : blocks) {
    const Time second = slot_of(each.time.value_or(kNoTime));
    blocks_.add({is_recent(second, newest_) ? std::optional(second) : std::nullopt, each.counts});
  }
  const std::vector<TimedBlocks> spilled = blocks_.fit(update.profile_bytes);
  // The profiles can take four times this in all.
  const std::size_t most_bytes = update.profile_bytes - (blocks_.bytes() / 4);

  for (; !recent_.empty() && (restarted || !is_recent(recent_.front().second, newest_)); recent_.pop_front())
    older_.add(std::move(recent_.front().profile), most_bytes);

  for (const auto& [second, counts] : spilled) {
    auto rows = std::make_shared<const Profile>(counts->expanded(grouping_));
    if (second) {
      add_slice(std::move(rows), *second, most_bytes);
    } else {
      older_.add(std::move(rows), most_bytes);
    }
  }

  std::map<Time, std::vector<const Row*>> by_time;
  for (const Row& row : profile.rows) by_time[slot_of(profile[row.key.context].time)].push_back(&row);
  if (shared && by_time.size() == 1) {
    add_slice(shared, by_time.begin()->first, most_bytes);
  } else {
    for (const auto& [second, rows] : by_time) {
      Profile slice = excerpt(profile, rows, grouping_);
      if (second == by_time.begin()->first) slice.gaps = profile.gaps;
      add_slice(std::make_shared<const Profile>(std::move(slice)), second, most_bytes);
    }
  }
  std::size_t bytes = 0;
  for (const Slice& each : recent_) bytes += each.bytes;
  if (bytes > 2 * most_bytes) join_seconds(most_bytes / (kRecent / kLiveQuantum));
}

void RollingProfile::add_slice(ProfilePtr slice, Time second, std::size_t most_bytes) {
  if (!is_recent(second, newest_)) return older_.add(std::move(slice), most_bytes);
  recent_.insert(std::ranges::upper_bound(recent_, second, {}, &Slice::second),
                 {second, slice, memory_of(*slice)});
}

// The slices of each second become one.
void RollingProfile::join_seconds(std::size_t bytes_each) {
  for (std::deque<Slice> slices = std::exchange(recent_, {}); !slices.empty();) {
    std::vector<const Profile*> parts;
    while (parts.size() < slices.size() && slices[parts.size()].second == slices.front().second)
      parts.push_back(slices[parts.size()].profile.get());
    Slice& joined = recent_.emplace_back(slices[parts.size() - 1]);
    if (parts.size() > 1 || joined.bytes > bytes_each) {
      joined.profile = std::make_shared<const Profile>(fitted_second(parts, grouping_, bytes_each));
      joined.bytes = memory_of(*joined.profile);
    }
    slices.erase(slices.begin(), slices.begin() + std::ssize(parts));
  }
}

Profile RollingProfile::sum(Scope scope, const Grouping& coarser) const {
  std::vector<const Profile*> parts;
  if (scope == Scope::whole) parts = older_.parts();
  for (const Slice& slice : recent_) parts.push_back(slice.profile.get());
  const std::vector<TimedBlocks> hoard = blocks_.all();
  std::vector<const BlockCounts*> blocks;
  for (const auto& [second, counts] : hoard) {
    if (scope == Scope::whole || second) blocks.push_back(counts.get());
  }
  if (blocks.empty()) return merged(parts, coarser);
  const Profile expanded = BlockCounts::sum(blocks).expanded(grouping_);
  parts.push_back(&expanded);
  return merged(parts, coarser);
}

}  // namespace tracepipe
