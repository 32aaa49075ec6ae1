#include "store/ring/ring_output.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/units.hpp"
#include "store/ring/earlier_segments.hpp"
#include "store/ring/folder_lock.hpp"
#include "store/ring/ring_folder.hpp"
#include "store/tpz/frame.hpp"

namespace tracepipe::tpz {
namespace {

using namespace std::chrono_literals;
using Uptime = std::chrono::nanoseconds;

// The ring loses a segment at a time, so that is at most an eighth of its size and of its age.
constexpr int kLeastSegments = 8;
constexpr std::uint64_t kUsualSegmentBytes = std::uint64_t{16} << 20U;
constexpr std::uint64_t kMostSegments = 1024;

// The rate is that of the last one to two of these.
constexpr Uptime kRatePeriod = 30s;
// A start is always busy, so the rate means little before this.
constexpr Uptime kSettlingTime = 5s;

// Unlike the wall clock, it is never set, as it is on a device without a battery soon after each boot.
Uptime time_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return to_duration(now);
}

class RingOutput : public FrameOutput {
 public:
  explicit RingOutput(RingSettings settings)
      : settings_(std::move(settings)),
        segment_bytes_(std::min(settings_.max_size / kLeastSegments,
                                std::max(kUsualSegmentBytes, settings_.max_size / kMostSegments))),
        folder_(settings_.folder) {
    if (!settings_.time_since_boot) settings_.time_since_boot = time_since_boot;
    if (!settings_.write_at) {
      settings_.write_at = [](int file, Bytes bytes, off_t at) {
        return ::pwrite(file, bytes.data(), bytes.size(), at);
      };
    }
    folder_.acquire(false);
  }

  std::uint32_t start_stream() override {
    const std::scoped_lock lock(mutex_);
    if (!started_) {
      folder_.acquire(true);
      adopt_segments();
      started_ = now();
      older_rate_mark_ = newer_rate_mark_ = {*started_, 0};
      if (settings_.max_age) ager_ = std::jthread([this](const std::stop_token& stop) { age_until(stop); });
    }
    close_segment();
    next_number_ = std::max(next_number_, settings_.least_number);
    if (settings_.on_stream) settings_.on_stream(static_cast<std::uint32_t>(next_number_));
    return static_cast<std::uint32_t>(next_number_);
  }

  bool write(Bytes frame, bool opens_chapter) override {
    const std::scoped_lock lock(mutex_);
    if (frame.size() > settings_.max_size / 2) return false;
    if (file_ && (!segment_is_in_place() || (opens_chapter && segment_is_full()))) close_segment();
    if (!file_ && !opens_chapter) return false;
    make_room(frame.size() + kHeaderBytes);
    if (!file_) open_segment();
    if (!append(frame)) {
      // Once closed, this segment can be freed in its turn.
      if (current_.bytes == 0) throw os_error("cannot write " + path_of(current_), ENOSPC);
      close_segment();
      return false;
    }
    measure_rate();
    return true;
  }

  void sync() override {
    const std::scoped_lock lock(mutex_);
    sync_segment();
  }

  void close() override {
    const std::scoped_lock lock(mutex_);
    close_segment();
  }

  [[nodiscard]] std::size_t frame_bytes() const override {
    return std::min<std::uint64_t>(kUsualFrameBytes, segment_bytes_ / 4);
  }

  [[nodiscard]] bool wants_new_chapter() const override {
    const std::scoped_lock lock(mutex_);
    return segment_is_full();
  }

  [[nodiscard]] bool lost_chapter() const override {
    const std::scoped_lock lock(mutex_);
    // One that is about to expire would take the next frame's chapter with it.
    const bool idle = settings_.max_age && now() - current_.last_written > *settings_.max_age / 2;
    return !file_ || idle || !segment_is_in_place();
  }

  void describe(Status& status) const override {
    const std::scoped_lock lock(mutex_);
    status.warnings.insert(status.warnings.end(), warnings_.begin(), warnings_.end());
    status.counters.stored_bytes += written_;
    status.ring_bytes += closed_bytes_ + current_.bytes;
    if (const auto holds = holds_at(now()); holds && (wrapped_ || now() - *started_ >= 1s)) {
      const auto seconds = std::chrono::ceil<std::chrono::seconds>(*holds);
      status.ring_holds = std::min(seconds, status.ring_holds.value_or(seconds));
    }
    if (!rate_warning_.empty()) status.warnings.push_back(rate_warning_);
    if (disk_was_full_) {
      status.warnings.push_back(
          fmt::format("the disk is full, so the ring in {} holds less than --max-size; free some space",
                      settings_.folder));
    }
  }

 private:
  struct Segment {
    std::uint64_t number = 0;
    std::uint64_t bytes = 0;
    Uptime last_written{};
  };
  struct RateMark {
    Uptime time{};
    std::uint64_t written = 0;
  };

  [[nodiscard]] Uptime now() const { return settings_.time_since_boot(); }
  [[nodiscard]] std::string path_of(const Segment& segment) const {
    return segment_path(settings_.folder, segment.number);
  }

  void warn(std::string warning) {
    if (std::ranges::find(warnings_, warning) == warnings_.end()) warnings_.push_back(std::move(warning));
  }

  void adopt_segments() {
    const Uptime max_age = settings_.max_age.value_or(Uptime::max());
    const EarlierSegments found = find_earlier_segments(settings_.folder, max_age, now());
    next_number_ = std::max(next_number_, found.next_number);
    closed_.clear();
    closed_bytes_ = closed_on_disk_ = 0;
    std::size_t expired = 0;
    std::size_t spared = 0;
    for (const EarlierSegment& segment : found.ours) {
      keep({segment.number, segment.bytes, now() - segment.age});
      if (segment.dated > max_age) ++(segment.age > max_age ? expired : spared);
    }
    if (expired != 0) {
      warn(fmt::format("deleted {} of the {} segments in {}, as older than --max-age {}", expired,
                       found.ours.size(), settings_.folder, format_duration(max_age)));
    }
    if (spared != 0) {
      warn(fmt::format(
          "{} of the {} segments in {} are dated before --max-age {}, but the clock may have been set since; "
          "they are kept for up to that long again, unless you delete them",
          spared, found.ours.size(), settings_.folder, format_duration(max_age)));
    }
    if (!found.foreign.empty()) {
      warn(
          fmt::format("{} is named like a segment but is none, so the ring neither counts nor deletes it; "
                      "move it away",
                      found.foreign.front()));
    }
  }

  [[nodiscard]] bool segment_is_in_place() const {
    struct stat about{};
    return is_at(file_, path_of(current_)) && ::fstat(file_.get(), &about) == 0 &&
           std::cmp_equal(about.st_size, current_.bytes);
  }

  void close_segment() {
    if (!file_) return;
    if (!segment_is_in_place()) return start_again();
    append(encode({.kind = FrameKind::end_of_file}));
    sync_segment();
    file_ = Descriptor();
    keep(std::exchange(current_, {}));
  }

  // After somebody else has deleted, moved or emptied the open segment, and perhaps the whole folder.
  void start_again() {
    // A reader that follows still has it open.
    if (!is_at(file_, path_of(current_))) append(encode({.kind = FrameKind::end_of_file}));
    file_ = Descriptor();
    current_ = {};
    warn(
        fmt::format("the ring in {} was deleted or changed while it was being written; it goes on in a new "
                    "segment",
                    settings_.folder));
    folder_.acquire(true);
    adopt_segments();
  }

  void sync_segment() {
    if (file_ && ::fdatasync(file_.get()) != 0) throw os_error("cannot sync " + path_of(current_), errno);
    if (std::exchange(folder_changed_, false)) folder_.sync();
  }

  [[nodiscard]] bool is_expired(const Segment& segment) const {
    return settings_.max_age && now() - segment.last_written > *settings_.max_age;
  }

  void delete_expired() {
    while (!closed_.empty() && is_expired(closed_.front())) delete_oldest();
  }

  [[nodiscard]] bool segment_is_full() const {
    return current_.bytes >= segment_bytes_ ||
           (settings_.max_age && now() - opened_ >= *settings_.max_age / kLeastSegments);
  }

  // An idle recording makes no calls, so a thread sees to it that the ring ages all the same.
  void age_until(const std::stop_token& stop) {
    const Uptime interval = std::clamp<Uptime>(*settings_.max_age / kLeastSegments, 10ms, 1min);
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!never.wait_for(lock, stop, interval, [&stop] { return stop.stop_requested(); })) {
      try {
        if (file_ && is_expired(current_)) {
          const Uptime last_written = current_.last_written;
          close_segment();
          // Its end mark makes it no younger.
          if (!closed_.empty())
            closed_.back().last_written = std::min(closed_.back().last_written, last_written);
        }
        delete_expired();
      } catch (const Error& error) {
        warn(error.what());
      }
    }
  }

  void keep(const Segment& segment) {
    closed_.push_back(segment);
    closed_bytes_ += segment.bytes;
    closed_on_disk_ += in_blocks(segment.bytes);
  }

  // False if there is none but the open one.
  bool delete_oldest() {
    if (closed_.empty()) return false;
    const std::string path = path_of(closed_.front());
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw os_error("cannot delete " + path, errno);
    closed_bytes_ -= closed_.front().bytes;
    closed_on_disk_ -= in_blocks(closed_.front().bytes);
    closed_.pop_front();
    return true;
  }

  void make_room(std::uint64_t bytes) {
    delete_expired();
    while (kBlockBytes + closed_on_disk_ + in_blocks(current_.bytes + bytes) > settings_.max_size &&
           delete_oldest()) {
      // Room made in what an earlier run left says nothing about this one's rate.
      wrapped_ = wrapped_ || written_ >= settings_.max_size / 2;
    }
  }

  bool free_some_disk() {
    disk_was_full_ = true;
    return delete_oldest();
  }

  void open_segment() {
    folder_.acquire(true);
    for (;;) {
      current_ = {.number = next_number_};
      const int file = ::open(path_of(current_).c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
      const int code = errno;
      file_ = Descriptor(file);
      if (file_ || code == EEXIST) ++next_number_;
      if (file_) break;
      if (code != EEXIST && !(is_disk_full(code) && free_some_disk())) {
        throw os_error("cannot create " + path_of(current_), code);
      }
    }
    file_.mark_as_being_written();
    opened_ = current_.last_written = now();
    folder_changed_ = true;
  }

  // False, with the segment as it was, if the disk is full and nothing else is left to free.
  bool append(Bytes frame) {
    const auto start = static_cast<off_t>(current_.bytes);
    for (std::size_t done = 0; done < frame.size();) {
      const ssize_t count =
          settings_.write_at(file_.get(), frame.subspan(done), start + static_cast<off_t>(done));
      const int code = errno;
      if (count >= 0) {
        done += static_cast<std::size_t>(count);
      } else if (code != EINTR && !(is_disk_full(code) && free_some_disk())) {
        if (::ftruncate(file_.get(), start) == 0 && is_disk_full(code)) return false;
        throw os_error("cannot write " + path_of(current_), code);
      }
    }
    current_.bytes += frame.size();
    current_.last_written = now();
    written_ += frame.size();
    return true;
  }

  [[nodiscard]] std::optional<Uptime> holds_at(Uptime time) const {
    constexpr double kLongest = 9e18;
    const std::uint64_t bytes = written_ - older_rate_mark_.written;
    if (bytes == 0) return std::nullopt;
    // Just after a deletion, it holds a segment less than its cap.
    const double periods =
        static_cast<double>(settings_.max_size - segment_bytes_) / static_cast<double>(bytes);
    const double period = static_cast<double>((time - older_rate_mark_.time).count());
    return Uptime(static_cast<std::int64_t>(std::min(periods * period, kLongest)));
  }

  void measure_rate() {
    const Uptime time = now();
    if (time - newer_rate_mark_.time >= kRatePeriod) {
      older_rate_mark_ = std::exchange(newer_rate_mark_, {time, written_});
    }
    const bool settled = time - *started_ >= kSettlingTime || written_ >= segment_bytes_ / 4;
    if (!settings_.max_age || !rate_warning_.empty() || !settled) return;
    if (const auto holds = holds_at(time); holds && *holds < *settings_.max_age) {
      rate_warning_ = fmt::format(
          "at this rate the ring in {} holds about {}, less than --max-age {}; to keep more, raise "
          "--max-size, sample with a longer period, filter (--comm, --dso, --cpu), or store every Nth "
          "instruction (--itrace=i100000i)",
          settings_.folder, format_duration(*holds), format_duration(*settings_.max_age));
    }
  }

  RingSettings settings_;
  std::uint64_t segment_bytes_;
  FolderLock folder_;
  bool folder_changed_ = false;
  std::uint64_t next_number_ = 1;

  std::deque<Segment> closed_;
  std::uint64_t closed_bytes_ = 0;
  std::uint64_t closed_on_disk_ = 0;
  Descriptor file_;
  Segment current_;
  Uptime opened_{};

  std::optional<Uptime> started_;
  std::uint64_t written_ = 0;
  RateMark older_rate_mark_;
  RateMark newer_rate_mark_;
  bool wrapped_ = false;
  bool disk_was_full_ = false;
  std::string rate_warning_;
  std::vector<std::string> warnings_;

  mutable std::mutex mutex_;
  std::jthread ager_;  // Last, so that it stops first.
};

}  // namespace

std::unique_ptr<FrameOutput> make_ring_output(RingSettings settings) {
  return std::make_unique<RingOutput>(std::move(settings));
}

}  // namespace tracepipe::tpz
