#include "store/history/folder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cinttypes>
#include <filesystem>
#include <ranges>

#include "base/error.hpp"

namespace tracepipe::history {
namespace {

std::string file_name(const SegmentName& name) {
  return fmt::format("steps-{:010}-{:010}-{}.tph", name.first, name.last, name.level);
}

std::optional<SegmentName> parse_name(const std::string& text) {
  SegmentName name;
  const bool parsed = std::sscanf(text.c_str(), "steps-%18" SCNu64 "-%18" SCNu64 "-%1u", &name.first,
                                  &name.last, &name.level) == 3;
  return parsed && text == file_name(name) && name.first <= name.last ? std::optional(name) : std::nullopt;
}

}  // namespace

std::string SegmentName::path_in(const std::string& folder) const {
  return std::filesystem::path(folder) / file_name(*this);
}

std::string folder_in_ring(const std::string& folder) { return std::filesystem::path(folder) / "history"; }

Listing list_segments(const std::string& folder) {
  std::vector<SegmentName> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const std::optional name = parse_name(entry->path().filename())) names.push_back(*name);
  }
  if (error && error.value() != ENOENT && error.value() != ENOTDIR)
    throw os_error("cannot list " + folder, error.value());
  // A merged segment comes before those that it stands for.
  std::ranges::sort(names, {},
                    [](const SegmentName& name) { return std::tuple(name.first, ~name.last, ~name.level); });
  Listing listing;
  for (const SegmentName& name : names) {
    const bool replaced = !listing.current.empty() && name.first <= listing.current.back().last;
    (replaced ? listing.replaced : listing.current).push_back(name);
  }
  return listing;
}

FileSnapshot::FileSnapshot(std::string path, std::uint64_t size, OpenDescriptor descriptor)
    : path_(std::move(path)), size_(size), descriptor_(std::move(descriptor)) {
  constexpr std::uint64_t kMostCopied = std::uint64_t{64} << 10U;
  if (size > kMostCopied) return;
  copy_ = bytes();
  descriptor_.reset();
}

std::vector<std::uint8_t> FileSnapshot::bytes() const {
  if (!descriptor_) return copy_;
  std::vector<std::uint8_t> bytes(std::min<std::uint64_t>(size_, kMostSegmentBytes));
  std::size_t done = 0;
  // Not RegularFile::read(), which refuses a file that has grown.
  for (ssize_t count = 1; done < bytes.size() && count != 0; done += static_cast<std::size_t>(count)) {
    count = ::pread(descriptor_->get(), &bytes[done], bytes.size() - done, static_cast<off_t>(done));
    if (count < 0) throw os_error("cannot read " + path_, errno);
  }
  bytes.resize(done);
  return bytes;
}

bool FileSnapshot::unchanged() const {
  int error = 0;
  const std::optional stamp = RegularFile::stamp_of(path_, error);
  return stamp && stamp->size == size_;
}

std::unique_ptr<SegmentReader> SegmentFile::read() const {
  return std::make_unique<SegmentReader>(file.bytes(), path);
}

std::optional<SegmentFile> open_segment(const std::string& folder, SegmentName name) {
  const std::string path = name.path_in(folder);
  int error = 0;
  while (const std::optional file = RegularFile::open(path, PathFrom::recording, error)) {
    if (OpenDescriptor descriptor = file->descriptor())
      return SegmentFile{name, path, {path, file->stamp().size, std::move(descriptor)}};
  }
  if (error != ENOENT && error != EINVAL) throw os_error("cannot open " + path, error);
  return std::nullopt;
}

std::vector<SegmentFile> open_segments(const std::string& folder) {
  for (Listing listing = list_segments(folder);;) {
    std::vector<SegmentFile> files;
    for (const SegmentName& name : listing.current) {
      if (std::optional file = open_segment(folder, name)) files.push_back(std::move(*file));
    }
    // Segments that were begun since do no harm, but any other change means that one may have been missed.
    Listing now = list_segments(folder);
    if (now.current.size() >= listing.current.size() &&
        std::ranges::equal(listing.current, std::span(now.current).first(listing.current.size())))
      return files;
    listing = std::move(now);
  }
}

std::uint32_t last_stream(const std::string& folder) {
  const Listing listing = list_segments(folder);
  for (const SegmentName name : std::views::reverse(listing.current)) {
    const std::optional file = open_segment(folder, name);
    if (const auto reader = file ? file->read() : nullptr; reader && !reader->steps().empty())
      return reader->steps().back().times.stream;
  }
  return 0;
}

}  // namespace tracepipe::history
