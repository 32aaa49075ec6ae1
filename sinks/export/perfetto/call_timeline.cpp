#include "sinks/export/perfetto/call_timeline.hpp"

#include <optional>

#include "base/printable.hpp"
#include "sinks/export/perfetto/track_writer.hpp"

namespace tracepipe {
namespace {

class PerfettoTimeline final : public CallTimeline {
 public:
  explicit PerfettoTimeline(std::string path) : path_(std::move(path)) {}

  void begin() override {
    if (!tracks_) tracks_.emplace(path_);
    tracks_->start_recording();
  }

  void add(const Origin& thread, bool late, std::span<const CallSlice> slices,
           const FunctionTable& functions) override {
    const TrackId track = tracks_->thread_track(thread, late);
    std::vector<const CallSlice*> open;
    Time clock{};
    const auto close_from = [&](std::uint32_t level) {
      for (; !open.empty() && open.back()->level >= level; open.pop_back())
        tracks_->end_slice(track, clock = std::max(clock, open.back()->end));
    };
    for (const CallSlice& slice : slices) {
      close_from(slice.level);
      open.push_back(&slice);
      tracks_->begin_slice(track, clock = std::max(clock, slice.start),
                           printable(functions[slice.function].name));
    }
    close_from(0);
  }

  void finish() override { tracks_->file().close(); }

 private:
  std::string path_;
  std::optional<TrackWriter> tracks_;
};

}  // namespace

std::unique_ptr<CallTimeline> perfetto_timeline(std::string path) {
  return std::make_unique<PerfettoTimeline>(std::move(path));
}

}  // namespace tracepipe
