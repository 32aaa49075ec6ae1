#include "sinks/export/clickhouse/sender.hpp"

#include <fmt/core.h>

#include <random>

#include "base/quiet_thread.hpp"
#include "base/stop_requests.hpp"
#include "base/units.hpp"
#include "sinks/export/clickhouse/progress.hpp"

namespace tracepipe::clickhouse {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kLookEvery = 250ms;
constexpr std::chrono::milliseconds kLongestPause = 8s;
constexpr std::chrono::seconds kMostSilence = 60s;
// Once the input has ended.
constexpr unsigned kLastTries = 3;
constexpr std::chrono::seconds kMostLastSilence = 20s;
constexpr std::chrono::seconds kGraceAfterSignal = 5s;

// A server takes rows of at most 100 days in one insert.
constexpr std::size_t kMostBatchSteps = 90;
constexpr std::size_t kMostBatchRows = 20'000;

}  // namespace

Sender::Sender(Plan plan, Backlog& backlog)
    : plan_(std::move(plan)),
      backlog_(backlog),
      database_(plan_.url, [this](std::chrono::nanoseconds silent_for) {
        count_backlog();
        check_patience(silent_for);
      }) {
  progress().in_use = true;
  plan_.bookmark.place.segment == 0 ? start_afresh() : move_to(plan_.bookmark.place);
  thread_ = start_quiet_thread([this] { run(); });
}

Sender::~Sender() { enter(Phase::abandoned); }

void Sender::enter(Phase phase) {
  {
    const std::lock_guard lock(mutex_);
    phase_ = phase;
  }
  phase_changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Sender::finish() {
  enter(Phase::finishing);
  const std::uint64_t unsent = progress().backlog_steps;
  if (!cause_.empty() && unsent != 0) {
    throw Error(ExitStatus::system_failed,
                fmt::format("{} not sent. {}. {}", counted(unsent, "step was", "steps were"), cause_,
                            plan_.what_remains));
  }
  if (!loss_.empty()) throw Error(ExitStatus::system_failed, loss_);
}

std::vector<std::string> Sender::warnings() const {
  const std::lock_guard lock(mutex_);
  return warnings_;
}

void Sender::warn(const std::string& warning) {
  constexpr std::size_t kMostWarnings = 20;
  const std::lock_guard lock(mutex_);
  if (warnings_.size() < kMostWarnings && std::ranges::count(warnings_, warning) == 0)
    warnings_.push_back(warning);
}

void Sender::run() {
  // Hosts close their steps at the same moment, and lose the server at the same moment. They should not all
  // come at once.
  std::minstd_rand random(static_cast<std::uint32_t>(Clock::now().time_since_epoch().count()));
  const std::chrono::nanoseconds delay = plan_.most_delay / 1000 * (random() % 1000);
  std::chrono::milliseconds pause = kLookEvery;
  for (Clock::time_point due; phase_ != Phase::abandoned;) {
    const Phase phase = phase_;
    count_backlog();
    if (uploader_ && progress().backlog_steps == 0) due = Clock::now() + delay;
    if (phase == Phase::finishing || Clock::now() >= due) {
      try {
        send_backlog();
        cause_.clear();
        pause = kLookEvery;
        if (phase == Phase::finishing) return;
      } catch (const Error& error) {
        cause_ = error.what();
        uploader_.reset();
        ++progress().failures;
        if (phase_ == Phase::running) warn(cause_ + ". Steps wait, and are sent later");
        if (phase == Phase::finishing && ++last_tries_ >= kLastTries) return count_backlog();
        pause = std::min(2 * pause, kLongestPause);
        due = Clock::now() + (pause * (50 + (random() % 50)) / 100);
      }
    }
    std::unique_lock lock(mutex_);
    phase_changed_.wait_for(lock, phase == Phase::running ? kLookEvery : 2 * kLookEvery,
                            [&] { return phase_ != phase; });
  }
}

void Sender::check_patience(std::chrono::nanoseconds silent_for) {
  const Phase phase = phase_;
  if (phase == Phase::finishing && stop_requested() != Stop::no && !hurried_at_) hurried_at_ = Clock::now();
  const bool hurried = hurried_at_ && Clock::now() - *hurried_at_ > kGraceAfterSignal;
  const bool silent = silent_for > (phase == Phase::running ? kMostSilence : kMostLastSilence);
  if (phase != Phase::abandoned && !hurried && !silent) return;
  if (phase != Phase::running) last_tries_ = kLastTries;
  throw Error(ExitStatus::system_failed,
              silent
                  ? fmt::format("it gave no answer for {} s", silent_for / 1s)
                  : fmt::format("it took more than {} s after the request to stop", kGraceAfterSignal / 1s));
}

void Sender::connect() {
  if (uploader_) return;
  uploader_.emplace(database_);
  // It is another server, or has lost its tables.
  const Bookmark::Place& place = plan_.bookmark.place;
  if (place.source != 0 && !uploader_->has_step(place.source, place.stretch)) start_afresh();
}

void Sender::start_afresh() {
  const std::vector segments = backlog_.list().segments;
  move_to({.segment = segments.empty() ? 1 : segments.front().first});
  sent_ = {};
}

void Sender::send_backlog() {
  if (last_tries_ >= kLastTries) throw Error(ExitStatus::system_failed, cause_);
  connect();
  for (Backlog::Listing listing; (listing = backlog_.list()) != sent_;) {
    const Bookmark::Place& place = plan_.bookmark.place;
    // The history was deleted, and its numbers start afresh.
    if (!listing.segments.empty() && place.segment > listing.segments.back().last + 1) start_afresh();
    if (!listing.segments.empty() && listing.segments.front().first > place.segment) {
      ++progress().losses;
      warn(loss_ = fmt::format("steps were deleted before ClickHouse at {} could take them; {}",
                               plan_.url.name(), plan_.how_to_lose_less));
      start_afresh();
    }
    const bool whole = std::ranges::all_of(listing.segments, [&](history::SegmentName name) {
      if (name.last < place.segment) return true;
      if (!send_segment(name)) return false;
      if (name.level != 0 || name != listing.segments.back())
        move_to({.segment = name.last + 1, .source = place.source, .stretch = place.stretch});
      return true;
    });
    if (whole) sent_ = listing;
  }
  count_backlog();
}

std::size_t Sender::first_unsent(const history::SegmentReader& segment, history::SegmentName name) const {
  const Bookmark::Place& place = plan_.bookmark.place;
  const bool goes_on = name.last == place.segment && name.level == place.level && place.step != 0 &&
                       place.step <= segment.steps().size() &&
                       segment.steps()[place.step - 1].times.from == place.from;
  return goes_on ? place.step : 0;
}

bool Sender::is_wanted(const history::SegmentReader::Step& step) const {
  return !plan_.wanted || plan_.wanted(step.times);
}

// False if it has gone.
bool Sender::send_segment(history::SegmentName name) {
  const std::unique_ptr segment = backlog_.read(name);
  if (!segment) return false;
  for (std::size_t next = 0; (next = first_unsent(*segment, name)) < segment->steps().size();)
    send_steps(*segment, name, next);
  if (segment->damage() != nullptr) {
    met_damage_ = true;
    warn(fmt::format("{} is damaged ({}), so its steps from there on are not sent", name.path_in(""),
                     segment->damage()));
  }
  return true;
}

// As many as make one batch.
void Sender::send_steps(history::SegmentReader& segment, history::SegmentName name, std::size_t first) {
  const std::span all(segment.steps());
  const std::uint32_t stream = all[first].times.stream;
  std::vector<PlacedStep> batch;
  std::size_t end = first;
  for (std::size_t rows = 0; end < all.size() && all[end].times.stream == stream &&
                             batch.size() < kMostBatchSteps && rows < kMostBatchRows;
       ++end) {
    if (std::optional step = is_wanted(all[end]) ? placed_step(segment, end, plan_.filter) : std::nullopt)
      rows += batch.emplace_back(std::move(*step)).summary.profile.rows.size();
  }

  Bookmark::Place place = plan_.bookmark.place;
  if (!batch.empty()) {
    try {
      check_patience({});
    } catch (const Error& cause) {
      throw database_.error(cause.what());
    }
    const Source source(segment.opening().host, plan_.bookmark.labels_of(stream));
    const std::uint64_t bytes_before = database_.sent_bytes();
    const Uploader::Outcome outcome = uploader_->upload(batch, segment.opening(), source);
    last_tries_ = 0;
    progress().sent_bytes += database_.sent_bytes() - bytes_before;
    progress().sent_steps += outcome.new_steps;
    progress().known_steps += batch.size() - outcome.new_steps;
    if (outcome.conflict) {
      warn(
          "ClickHouse already has other counts for the same host, labels, event and time, and keeps those; "
          "tell two captures of one host apart with --label");
    }
    if (!all[first].times.wall_offset) {
      warn(
          "the recording does not know the wall clock, so ClickHouse has its steps in 1970, at perf's "
          "seconds; give perf record --clockid mono");
    }
    place.source = source.id;
    place.stretch = batch.back().stretch;
  }
  move_to({name.last, name.level, end, all[end - 1].times.from, place.source, place.stretch});
  count_backlog();
}

void Sender::move_to(const Bookmark::Place& place) {
  plan_.bookmark.place = place;
  counted_ = {};
  backlog_.release_before(place.segment);
  try {
    if (!plan_.folder.empty()) plan_.bookmark.write(plan_.folder);
  } catch (const Error& error) {
    warn(fmt::format("{}. After a restart, the server is asked what it has", error.what()));
  }
}

// Only the segment at the bookmark and the newest change, so the others are read once.
void Sender::count_backlog() {
  try {
    const Backlog::Listing listing = backlog_.list();
    if (listing == counted_) return;
    const Bookmark::Place& place = plan_.bookmark.place;
    decltype(unsent_) lasting;
    std::uint64_t total = 0;
    for (const history::SegmentName name : listing.segments) {
      if (name.last < place.segment) continue;
      const bool lasts = name.first > place.segment && name != listing.segments.back();
      const auto known = lasts ? unsent_.find({name.last, name.level}) : unsent_.end();
      std::uint64_t steps = known == unsent_.end() ? 0 : known->second;
      if (const std::unique_ptr segment = known == unsent_.end() ? backlog_.read(name) : nullptr) {
        for (std::size_t index = first_unsent(*segment, name); index < segment->steps().size(); ++index)
          steps += is_wanted(segment->steps()[index]) ? 1U : 0U;
      }
      if (lasts) lasting[{name.last, name.level}] = steps;
      total += steps;
    }
    unsent_ = std::move(lasting);
    counted_ = listing;
    progress().backlog_steps = total;
  } catch (const Error&) {
    // Sending meets the same fault, and reports it.
    progress().backlog_steps = std::max<std::uint64_t>(progress().backlog_steps, 1);
  }
}

}  // namespace tracepipe::clickhouse
