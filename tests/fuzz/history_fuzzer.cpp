// A segment of history: whatever it holds, every id that the reader gives out is defined.
#include "base/error.hpp"
#include "store/history/segment_reader.hpp"
#include "tests/fuzz/checks.hpp"

namespace {

using namespace tracepipe;
using namespace tracepipe::history;

// Otherwise nearly every mutation would end at a checksum.
void mend_checksums(std::vector<std::uint8_t>& file) {
  for (std::size_t at = kSignature.size() + 2; at + kRecordHeaderBytes <= file.size();) {
    const auto size = load<std::uint32_t>(&file[at]);
    if (size > file.size() - at - kRecordHeaderBytes) return;
    const std::array header{size, ~size, tpz::checksum(Bytes(file).subspan(at + kRecordHeaderBytes, size))};
    std::memcpy(&file[at], header.data(), kRecordHeaderBytes);
    at += kRecordHeaderBytes + size;
  }
}

void check(const Names& names, const Counts& counts) {
  for (const Id id : counts.keys) {
    const Names::Key& key = names.keys.at(id);
    std::ignore = names.texts.at(names.owners.at(key.owner).cgroup);
    for (Id frame = key.frame; frame != 0; frame = names.frames[frame].caller) {
      fuzz::require(names.frames.at(frame).caller < frame, "a caller comes before its callee");
      std::ignore = names.files.at(names.functions.at(names.frames[frame].function).file);
    }
  }
  for (const auto& values : counts.measures)
    fuzz::require(values.empty() || values.size() == counts.keys.size(),
                  "a measure has a number for each row");
  for (const Counts::Share& share : counts.latencies) std::ignore = counts.keys.at(share.row);
  for (const Counts::Share& share : counts.sources) std::ignore = names.texts.at(share.what);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::vector<std::uint8_t> file(data, data + size);
  mend_checksums(file);
  try {
    SegmentReader reader(std::move(file), "the input");
    for (std::size_t step = 0; step < reader.steps().size(); ++step) {
      const StepTimes& times = reader.steps()[step].times;
      fuzz::require(times.from <= times.captured_from && times.captured_from <= times.captured_to &&
                        times.captured_to <= times.to,
                    "the capture lies within the step");
      if (const Counts* counts = reader.counts_of(step)) check(reader.names(), *counts);
    }
  } catch (const Error& error) {
    fuzz::require(error.status() == ExitStatus::bad_usage, "only a later version is refused");
  }
  return 0;
}
