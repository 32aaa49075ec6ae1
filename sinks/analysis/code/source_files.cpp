#include "sinks/analysis/code/source_files.hpp"

#include <algorithm>
#include <filesystem>

#include "base/byte_cursor.hpp"
#include "decode/binaries/regular_file.hpp"

namespace tracepipe {
namespace {

constexpr std::uint64_t kMostFileBytes = std::uint64_t{64} << 20U;
constexpr std::size_t kMostFiles = 256;

std::optional<RegularFile> open_source(const std::string& path) {
  int error = 0;
  return RegularFile::open(path, PathFrom::recording, error);
}

std::vector<std::string> lines_in(const RegularFile& file) {
  std::vector<std::uint8_t> bytes(std::min(file.stamp().size, kMostFileBytes));
  bytes.resize(file.read(0, bytes));
  std::vector<std::string> lines;
  for (std::string_view rest = as_text(bytes); !rest.empty();) {
    std::string line(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    std::ranges::replace(line, '\t', ' ');
    line.erase(line.find_last_not_of(" \r") + 1);
    lines.push_back(line.erase(0, line.find_first_not_of(' ')));
  }
  return lines;
}

std::optional<std::string> made_absolute(const std::optional<std::string>& path) {
  return path ? std::optional(std::filesystem::absolute(*path).lexically_normal().string()) : std::nullopt;
}

// In names of files and folders.
std::ptrdiff_t common_end(const std::string& one, const std::string& other) {
  return std::count(one.rbegin(), std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first,
                    '/');
}

}  // namespace

std::optional<std::string> SourceFiles::find(const std::string& file) const {
  const std::string rooted = file.starts_with('/') ? file : '/' + file;
  std::vector<std::string> candidates;
  for (std::size_t slash = 0; slash != std::string::npos; slash = rooted.find('/', slash + 1)) {
    for (const std::string& folder : places_.folders) candidates.push_back(folder + rooted.substr(slash));
  }
  for (const std::string& root : places_.roots) candidates.push_back(root + rooted);
  candidates.push_back(file);
  const auto found =
      std::ranges::find_if(candidates, [](const std::string& path) { return open_source(path).has_value(); });
  return found == candidates.end() ? std::nullopt : std::optional(*found);
}

std::map<std::string, std::optional<std::string>> SourceFiles::find_each(
    const std::vector<std::string>& files) const {
  std::map<std::string, std::optional<std::string>> places;
  std::map<std::string, std::ptrdiff_t> best;
  for (const std::string& file : files) {
    if (const auto& place = places[file] = made_absolute(find(file)))
      best[*place] = std::max(best[*place], common_end(file, *place));
  }
  const SourceFiles exact({.roots = places_.roots});
  for (auto& [file, place] : places) {
    if (place && common_end(file, *place) < best[*place]) place = made_absolute(exact.find(file));
  }
  return places;
}

std::optional<std::string> SourceFiles::text_of(const SourceLine& line) {
  if (lines_.size() > kMostFiles) lines_.clear();
  const auto [entry, added] = lines_.try_emplace(line.file);
  if (added) {
    if (const auto file = open_source(find(line.file).value_or(""))) entry->second = lines_in(*file);
  }
  if (line.line == 0 || line.line > entry->second.size()) return std::nullopt;
  return entry->second[line.line - 1];
}

}  // namespace tracepipe
