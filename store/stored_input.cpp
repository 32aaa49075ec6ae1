#include "store/stored_input.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/error.hpp"
#include "store/playback.hpp"
#include "store/ring/ring_cursor.hpp"
#include "store/ring/ring_folder.hpp"

namespace tracepipe {
namespace {

using tpz::ByteSource;
using tpz::FrameScanner;
using tpz::Playback;
using tpz::TimeSelection;

// Shows the selection where the file ends, from the frames' headers alone.
void survey(ByteSource& source, TimeSelection& selection) {
  source.catch_up();
  FrameScanner scanner(source);
  for (tpz::Frame frame;;) {
    const FrameScanner::Found found = scanner.next(frame);
    if (found == FrameScanner::Found::garbage) continue;
    if (found != FrameScanner::Found::frame) return;
    if (frame.header.kind == tpz::FrameKind::items) selection.survey(frame.header);
  }
}

StoredReadResult read_file(ByteSource& source, const std::string& name, const StoredReadOptions& options,
                           Sink& sink) {
  TimeSelection selection(options.time);
  const bool being_written = source.catch_up();
  const Bytes start = source.view(0, tpz::kSignature.size());
  if (start.empty() ? !being_written && !options.follow : !tpz::could_start_header(start)) {
    throw Error(ExitStatus::bad_usage, fmt::format("{} is {}", name, start.empty() ? "empty" : "not a .tpz"));
  }
  if (selection.form() == TimeSelection::Form::last) {
    if (!source.seekable()) {
      throw Error(ExitStatus::bad_usage,
                  fmt::format("--time {} needs to look at the recording's end first, which a pipe does not "
                              "allow; give the file with -i",
                              options.time));
    }
    survey(source, selection);
  }
  Playback playback(options, selection, sink);
  playback.play(source, name, [] { return false; });
  return playback.finish();
}

StoredReadResult read_ring(const std::string& folder, const StoredReadOptions& options, Sink& sink) {
  TimeSelection selection(options.time, options.summarised);
  const std::vector<std::uint64_t> numbers = tpz::list_segments(folder);
  if (numbers.empty() && !options.follow) {
    throw Error(ExitStatus::bad_usage, fmt::format("{} is a folder, but holds no ring; a ring is written "
                                                   "with -o ring:FOLDER, and --max-age empties an idle one",
                                                   folder));
  }
  for (auto number = numbers.rbegin();
       number != numbers.rend() && selection.form() == TimeSelection::Form::last && !selection.knows_end();
       ++number) {
    if (const auto source = tpz::open_segment_source(tpz::segment_path(folder, *number)))
      survey(*source, selection);
  }

  Playback playback(options, selection, sink);
  for (tpz::RingCursor segments(folder, options.follow); !playback.stopped();) {
    if (!segments.has_next()) {
      if (playback.wait()) continue;
      break;
    }
    const std::string path = segments.next();
    if (const auto source = tpz::open_segment_source(path)) {
      playback.play(*source, path, [&] { return segments.has_next(); });
    } else {
      playback.note_overwritten();
    }
  }
  return playback.finish();
}

}  // namespace

bool is_tpz(Bytes first_bytes) {
  return first_bytes.size() >= sizeof(std::uint32_t) && tpz::could_start_header(first_bytes);
}

StoredReadResult read_stored_path(const std::string& file_or_ring, const StoredReadOptions& options,
                                  Sink& sink) {
  struct stat about{};
  if (::stat(file_or_ring.c_str(), &about) == 0 && S_ISDIR(about.st_mode)) {
    return read_ring(file_or_ring, options, sink);
  }
  const auto source = tpz::open_source(file_or_ring);
  if (!source) throw os_error("cannot open " + file_or_ring, ENOENT, ExitStatus::bad_usage);
  return read_file(*source, file_or_ring, options, sink);
}

StoredReadResult read_stored_stream(const ReadSome& read, const StoredReadOptions& options, Sink& sink) {
  return read_file(*tpz::stream_source(read), "the input", options, sink);
}

std::pair<Time, Time> parse_perf_time_range(std::string_view text) {
  const TimeSelection selection(text);
  if (selection.form() > TimeSelection::Form::perf_clock) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("--time {} works on a .tpz or a ring; with perf's own data, give perf's "
                            "seconds, as in --time 812.5,813",
                            text));
  }
  const tpz::TimeRange range = selection.wanted_of({});
  return {range.from, range.to};
}

}  // namespace tracepipe
