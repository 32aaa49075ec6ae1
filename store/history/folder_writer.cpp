#include "store/history/folder_writer.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/error.hpp"
#include "store/ring/ring_folder.hpp"

namespace tracepipe::history {
namespace {

using tpz::Descriptor;
using tpz::in_blocks;

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20U;
// Damage costs at most a segment, but each repeats the names.
constexpr Time kLongestSegment = std::chrono::hours(6);
constexpr std::string_view kUnfinished = "/merging.tmp";

// False if the disk is full.
bool succeeded(bool done, const std::string& path) {
  if (!done && !tpz::is_disk_full(errno)) throw os_error("cannot write " + path, errno);
  return done;
}

bool write_at(const Descriptor& file, std::string_view bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
  return true;
}

Descriptor create(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

// The capture's output waits for a merge.
bool is_quick_to_spell(const SegmentReader& segment) {
  std::size_t bytes = 0;
  for (const SegmentReader::Step& step : segment.steps()) bytes += step.counts.size();
  return bytes <= kMiB / 4;
}

}  // namespace

Room::Room(std::uint64_t cap)
    : segment(std::min(cap / 8, std::clamp(cap / 64, kMiB, 4 * kMiB))),
      merged(2 * segment),
      usable(cap - in_blocks(merged) - tpz::kBlockBytes),
      kept{cap / 4, cap / 8} {}

FolderWriter::FolderWriter(std::string folder, std::uint64_t cap, Merge merge)
    : folder_(std::move(folder)), cap_(cap), room_(cap), merge_(std::move(merge)) {
  // The ring's folder may have been deleted with it.
  ::mkdir(folder_.substr(0, folder_.rfind('/')).c_str(), 0700);
  if (::mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST)
    throw os_error("cannot create " + folder_, errno);
  lock_ = Descriptor(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock_ || ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) throw os_error("cannot lock " + folder_, errno);

  // What a writer left that was killed while it merged.
  remove(folder_ + std::string(kUnfinished));
  const Listing listing = list_segments(folder_);
  for (const SegmentName& name : listing.replaced) remove(name.path_in(folder_));
  for (const SegmentName& name : listing.current) {
    next_number_ = name.last + 1;
    if (const std::optional file = open_segment(folder_, name)) closed_.push_back({name, file->file.size()});
  }
  make_room(0);
}

void FolderWriter::remove(const std::string& path) const {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw os_error("cannot delete " + path, errno);
}

void FolderWriter::begin(Opening opening) {
  close();
  opening_ = std::move(opening);
  opening_.cap = cap_;
}

bool FolderWriter::append(const StepTimes& times, const Spell& spell) {
  if (writer_ && (open_.bytes >= room_.segment || writer_->is_crowded() ||
                  times.from >= plus(opened_at_, kLongestSegment)))
    close();
  const std::string bytes = spelled(spell);
  if (!file_) opened_at_ = times.from;
  make_room(bytes.size());
  if (write(bytes)) return true;
  close();
  return false;
}

// A step that is too large has left its names in the writer, so each further try is in a new segment.
std::string FolderWriter::spelled(const Spell& spell) {
  for (std::size_t most_rows = kUsualRows; most_rows != 0; most_rows /= 2) {
    if (!writer_) writer_.emplace(opening_);
    if (std::optional bytes = spell(*writer_, most_rows); bytes && bytes->size() <= room_.segment)
      return std::move(*bytes);
    close();
  }
  throw Error(ExitStatus::system_failed, "even the totals of one step are too large for --history; raise it");
}

bool FolderWriter::write(const std::string& bytes) {
  if (!file_) open_ = {.name = {next_number_, next_number_}};
  const std::string path = open_.name.path_in(folder_);
  if (!file_) {
    file_ = create(path);
    if (!succeeded(bool{file_}, path)) return false;
    ++next_number_;
    ::fsync(lock_.get());
  }
  if (!succeeded(write_at(file_, bytes, open_.bytes), path)) {
    std::ignore = ::ftruncate(file_.get(), static_cast<off_t>(open_.bytes));
    return false;
  }
  open_.bytes += bytes.size();
  unsynced_ = true;
  return true;
}

void FolderWriter::sync() {
  if (std::exchange(unsynced_, false)) succeeded(::fdatasync(file_.get()) == 0, open_.name.path_in(folder_));
}

bool FolderWriter::was_deleted() const {
  const auto is_gone = [](const Descriptor& file) {
    struct stat about{};
    return ::fstat(file.get(), &about) == 0 && about.st_nlink == 0;
  };
  return is_gone(lock_) || is_gone(file_);
}

void FolderWriter::close() {
  sync();
  if (file_) open_.bytes == 0 ? remove(open_.name.path_in(folder_)) : closed_.push_back(open_);
  file_ = Descriptor();
  open_ = {};
  writer_.reset();
}

std::uint64_t FolderWriter::on_disk(std::optional<unsigned> level) const {
  std::uint64_t total = 0;
  for (const Segment& segment : closed_) {
    if (!level || segment.name.level == *level) total += in_blocks(segment.bytes);
  }
  return total;
}

// The levels share the cap, so that the last days stay fine however long the capture has run.
void FolderWriter::make_room(std::uint64_t bytes) {
  while (!closed_.empty() && on_disk() + in_blocks(open_.bytes + bytes) > room_.usable) {
    std::size_t index = 0;
    for (unsigned level = SegmentName::kTopLevel; level-- > 0;) {
      if (on_disk(level) <= room_.kept[level]) continue;
      const auto oldest =
          std::ranges::find(closed_, level, [](const Segment& each) { return each.name.level; });
      index = static_cast<std::size_t>(oldest - closed_.begin());
    }
    if (closed_[index].name.level < SegmentName::kTopLevel && merge(index)) continue;
    remove(closed_.front().name.path_in(folder_));
    closed_.pop_front();
  }
}

// It joins the segment before if that is of the next level and has room, as the two then share their names.
bool FolderWriter::merge(std::size_t index) {
  const auto read = [&](std::size_t at) {
    const std::optional file = open_segment(folder_, closed_[at].name);
    return file ? file->read() : nullptr;
  };
  const std::unique_ptr segment = read(index);
  if (!segment || segment->steps().empty()) {
    remove(closed_[index].name.path_in(folder_));
    closed_.erase(closed_.begin() + static_cast<std::ptrdiff_t>(index));
    return true;
  }
  const unsigned level = closed_[index].name.level;
  const Time length = std::max(Room::kMergedSteps[level], segment->opening().step);
  const auto fits = [&](const std::optional<std::string>& bytes) {
    return bytes && bytes->size() <= room_.merged;
  };

  if (index > 0 && closed_[index - 1].name.level == level + 1 &&
      closed_[index - 1].bytes < room_.merged * 3 / 4) {
    const std::unique_ptr before = read(index - 1);
    Opening merged = segment->opening();
    merged.step = length;
    if (before && before->opening() == merged && is_quick_to_spell(*before)) {
      const std::optional bytes = merge_(std::array{before.get(), segment.get()}, length, kUsualRows);
      if (fits(bytes)) return replace(index - 1, index, *bytes);
    }
  }
  for (std::size_t most_rows = kUsualRows; most_rows != 0; most_rows /= 2) {
    if (const std::optional bytes = merge_(std::array{segment.get()}, length, most_rows); fits(bytes))
      return replace(index, index, *bytes);
  }
  return false;
}

// The rename is the one moment at which readers go from the old segments to the new.
bool FolderWriter::replace(std::size_t first, std::size_t last, const std::string& bytes) {
  const SegmentName name{closed_[first].name.first, closed_[last].name.last, closed_[last].name.level + 1};
  const std::string unfinished = folder_ + std::string(kUnfinished);
  const Descriptor file = create(unfinished);
  if (!succeeded(file && write_at(file, bytes, 0) && ::fdatasync(file.get()) == 0 &&
                     ::rename(unfinished.c_str(), name.path_in(folder_).c_str()) == 0,
                 unfinished)) {
    remove(unfinished);
    return false;
  }
  ::fsync(lock_.get());
  for (std::size_t index = first; index <= last; ++index) remove(closed_[index].name.path_in(folder_));
  closed_[first] = {name, bytes.size()};
  if (last != first) closed_.erase(closed_.begin() + static_cast<std::ptrdiff_t>(last));
  return true;
}

}  // namespace tracepipe::history
