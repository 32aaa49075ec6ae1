#include "live/model/live_counter.hpp"

#include <utility>

#include "live/model/fitted_profile.hpp"

namespace tracepipe {
namespace {

ProfilePtr long_ago(Profile profile) {
  for (Context& context : profile.contexts) context.time = kNoTime;
  profile.first_time = profile.last_time = Time{1};
  return std::make_shared<const Profile>(std::move(profile));
}

// Empties `earlier`.
ProfilePtr joined(ProfileSum& earlier, ProfilePtr newest, std::size_t bytes) {
  if (earlier.parts().empty()) return newest;
  const ProfileSum sum = std::exchange(earlier, ProfileSum(earlier.grouping()));
  std::vector parts = sum.parts();
  parts.push_back(newest.get());
  return std::make_shared<const Profile>(fitted(merged(parts, sum.grouping()), bytes));
}

}  // namespace

std::size_t Counted::memory() const {
  std::size_t bytes = memory_of(*profile) + (details ? memory_of(*details) : 0);
  for (const TimedBlocks& each : blocks) bytes += each.counts->memory();
  return bytes;
}

LiveCounter::LiveCounter(const LiveGroupings& groupings, std::size_t bytes)
    : counts_(by_second(groupings.profile), {.rows_with_ids = bytes / 64},
              groupings.details ? std::optional(by_second(*groupings.details)) : std::nullopt),
      bytes_(bytes),
      profiles_(groupings.details ? 2 : 1) {}

void LiveCounter::consume(const Batch& batch, const Span& span) {
  empty_ = false;
  counts_.consume(batch, span);
  if (span.kind != ItemKind::gap) return;
  for (const Gap& gap : span.of(batch.gaps)) seconds_.add(gap);
}

bool LiveCounter::is_full(std::size_t counters) const {
  return counts_.memory() > 2 * bytes_ * profiles_ / counters;
}

Counted LiveCounter::take() {
  empty_ = true;
  auto [profile, details, blocks] = counts_.take_all();
  seconds_.add(profile);
  return {.profile = std::make_shared<const Profile>(std::move(profile)),
          .details = details ? std::make_shared<const Profile>(std::move(*details)) : nullptr,
          .blocks = std::move(blocks),
          .seconds = std::exchange(seconds_, {})};
}

Backlog::Backlog(const LiveGroupings& groupings, std::size_t bytes)
    : bytes_(bytes),
      earlier_(by_second(groupings.profile)),
      earlier_details_(by_second(groupings.details.value_or(Grouping{}))) {}

void Backlog::add(Counted counted) {
  if (newest_) {
    earlier_.add(std::move(newest_->profile), bytes_);
    if (newest_->details) earlier_details_.add(std::move(newest_->details), bytes_);
    newest_->seconds.add(counted.seconds);
    counted.seconds = std::move(newest_->seconds);
  }
  // As with the profiles, only what has had to wait is fitted.
  for (const auto& [second, counts] : blocks_.fit(bytes_))
    earlier_details_.add(std::make_shared<const Profile>(
                             counts->expanded(earlier_details_.grouping(), second.value_or(kNoTime))),
                         bytes_);
  for (TimedBlocks& blocks : std::exchange(counted.blocks, {})) blocks_.add(std::move(blocks));
  newest_ = std::move(counted);
}

void Backlog::forget_times() {
  if (!newest_) return;
  const Counted old = take();
  newest_ = {.profile = long_ago(*old.profile), .details = old.details ? long_ago(*old.details) : nullptr};
  for (const TimedBlocks& blocks : old.blocks) blocks_.add({kNoTime, blocks.counts});
}

Counted Backlog::take() {
  Counted counted = std::exchange(newest_, std::nullopt).value();
  counted.profile = joined(earlier_, std::move(counted.profile), bytes_);
  if (counted.details) counted.details = joined(earlier_details_, std::move(counted.details), bytes_);
  counted.blocks = std::exchange(blocks_, {}).all();
  return counted;
}

}  // namespace tracepipe
