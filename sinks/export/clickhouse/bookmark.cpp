#include "sinks/export/clickhouse/bookmark.hpp"

#include <unistd.h>

#include <fstream>

#include "base/output_file.hpp"

namespace tracepipe::clickhouse {
namespace {

constexpr std::string_view kBookmarkMagic = "TPSENT1";
constexpr std::string_view kBookmarkName = "/clickhouse.sent";

}  // namespace

Bookmark Bookmark::read(const std::string& folder) {
  const std::string path = folder + std::string(kBookmarkName);
  std::ifstream file(path, std::ios::binary);
  if (!file && errno == ENOENT) return {};
  if (!file) throw os_error("cannot read " + path, errno);
  std::string bytes(std::size_t{1} << 20U, '\0');
  bytes.resize(static_cast<std::size_t>(file.read(bytes.data(), std::ssize(bytes)).gcount()));

  RowReader in(bytes);
  if (in.text() != kBookmarkMagic) in.fail();
  Bookmark bookmark{.place = {in.u64(), in.u32(), in.u64(), in.time(), in.u64(), {in.time(), in.time()}}};
  while (!in.empty()) {
    Labels& labels = bookmark.labels[in.u32()];
    for (std::uint32_t left = in.u32(); left != 0 && in.ok(); --left)
      labels.push_back({in.text(), in.text()});
  }
  if (!in.ok()) throw Error(ExitStatus::damaged_input, path + " is damaged");
  return bookmark;
}

void Bookmark::write(const std::string& folder) const {
  RowWriter out;
  out.add(kBookmarkMagic, place.segment, place.level, place.step, place.from, place.source,
          place.stretch.start, place.stretch.end);
  for (const auto& [stream, each] : labels) {
    out.add(stream, static_cast<std::uint32_t>(each.size()));
    for (const auto& [key, value] : each) out.add(key, value);
  }
  const std::string path = folder + std::string(kBookmarkName);
  const std::string unfinished = path + ".tmp";
  ::unlink(unfinished.c_str());
  OutputFile file(unfinished);
  file.write(out.bytes());
  file.sync();
  file.close();
  if (::rename(unfinished.c_str(), path.c_str()) != 0) throw os_error("cannot write " + path, errno);
}

void Bookmark::begin_labels(std::uint32_t stream, const Labels& current) {
  constexpr std::size_t kMostChanges = 1000;
  labels.erase(labels.lower_bound(stream), labels.end());
  if (labels.empty() || labels.rbegin()->second != current) labels[stream] = current;
  if (labels.size() > kMostChanges) labels.erase(labels.begin());
}

Labels Bookmark::labels_of(std::uint32_t stream) const {
  if (labels.empty()) return {};
  const auto after = labels.upper_bound(stream);
  return (after == labels.begin() ? after : std::prev(after))->second;
}

}  // namespace tracepipe::clickhouse
