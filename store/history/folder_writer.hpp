#pragma once

#include <deque>
#include <functional>

#include "base/descriptor.hpp"
#include "store/history/folder.hpp"
#include "store/history/segment_writer.hpp"

namespace tracepipe::history {

inline constexpr std::uint64_t kLeastCap = std::uint64_t{64} << 10U;

// How a cap is shared out.
struct Room {
  static constexpr auto kMergedSteps = std::to_array<Time>({std::chrono::minutes(10), std::chrono::hours(1)});

  explicit Room(std::uint64_t cap);

  std::uint64_t segment;  // One of this size is closed. No step is larger.
  std::uint64_t merged;   // No merged segment is larger, and this much is kept free to write one.
  std::uint64_t usable;
  std::array<std::uint64_t, SegmentName::kTopLevel>
      kept;  // By level: what stays unmerged if there is anything older.
};

// Appends steps to a folder that never exceeds its cap. Failures throw an Error.
class FolderWriter {
 public:
  // Spells the steps of some segments as one, in which they are `length` long and have at most `most_rows`.
  using Merge = std::function<std::optional<std::string>(std::span<SegmentReader* const> segments,
                                                         Time length, std::size_t most_rows)>;
  // Spells a step in a segment, with at most `most_rows`.
  using Spell = std::function<std::optional<std::string>(SegmentWriter& segment, std::size_t most_rows)>;

  static constexpr std::size_t kUsualRows = 16384;

  // Creates the folder, or goes on with what it holds.
  FolderWriter(std::string folder, std::uint64_t cap, Merge merge);

  // The steps from here on are of another run of perf.
  void begin(Opening opening);
  // False if the disk is full, and the step is lost.
  [[nodiscard]] bool append(const StepTimes& times, const Spell& spell);
  void sync();
  // Somebody has deleted the folder or the open segment, so it takes a new writer to go on.
  [[nodiscard]] bool was_deleted() const;

 private:
  struct Segment {
    SegmentName name;
    std::uint64_t bytes = 0;
  };

  [[nodiscard]] std::string spelled(const Spell& spell);
  [[nodiscard]] bool write(const std::string& bytes);
  void close();
  void make_room(std::uint64_t bytes);
  [[nodiscard]] bool merge(std::size_t index);
  [[nodiscard]] bool replace(std::size_t first, std::size_t last, const std::string& bytes);
  void remove(const std::string& path) const;
  [[nodiscard]] std::uint64_t on_disk(std::optional<unsigned> level = {}) const;

  std::string folder_;
  std::uint64_t cap_;
  Room room_;
  Merge merge_;
  tpz::Descriptor lock_;
  std::deque<Segment> closed_;
  std::uint64_t next_number_ = 1;

  Opening opening_;
  std::optional<SegmentWriter> writer_;
  tpz::Descriptor file_;
  Segment open_;
  Time opened_at_{};
  bool unsynced_ = false;
};

}  // namespace tracepipe::history
