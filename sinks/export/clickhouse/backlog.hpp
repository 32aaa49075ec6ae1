// Where steps wait to be sent: in the segments of a history, on disk or in memory.
#pragma once

#include <deque>
#include <mutex>

#include "sinks/analysis/history/summary.hpp"
#include "store/history/folder.hpp"
#include "store/history/segment_writer.hpp"

namespace tracepipe::clickhouse {

// The sender's thread reads it while the capture writes. Failures throw an Error.
class Backlog {
 public:
  struct Listing {
    std::vector<history::SegmentName> segments;  // Oldest first.
    std::uint64_t newest_bytes = 0;              // Only the newest segment grows.

    bool operator==(const Listing&) const = default;
  };

  virtual ~Backlog() = default;

  [[nodiscard]] virtual Listing list() = 0;
  // Null if it has been merged or deleted since.
  [[nodiscard]] virtual std::unique_ptr<history::SegmentReader> read(history::SegmentName name) = 0;
  // The segments with lower numbers have been sent.
  virtual void release_before(std::uint64_t /*number*/) {}
};

class FolderBacklog final : public Backlog {
 public:
  explicit FolderBacklog(std::string folder) : folder_(std::move(folder)) {}

  [[nodiscard]] Listing list() override;
  [[nodiscard]] std::unique_ptr<history::SegmentReader> read(history::SegmentName name) override;

 private:
  std::string folder_;
};

// Drops its oldest steps rather than exceed `cap`.
class MemoryBacklog final : public Backlog, public StepOutput {
 public:
  explicit MemoryBacklog(std::uint64_t cap) : cap_(cap) {}

  [[nodiscard]] Listing list() override;
  [[nodiscard]] std::unique_ptr<history::SegmentReader> read(history::SegmentName name) override;
  void release_before(std::uint64_t number) override;

  [[nodiscard]] std::uint32_t begin(const history::Opening& opening) override;
  void write(const StepSummary& step) override;
  void flush() override {}
  void describe(std::vector<std::string>& /*warnings*/) const override {}

 private:
  void drop_oldest();

  std::uint64_t cap_;
  history::Opening opening_;
  std::uint32_t stream_ = 0;
  std::optional<history::SegmentWriter> writer_;

  std::mutex mutex_;  // For the rest.
  std::deque<std::string> segments_;
  std::uint64_t first_number_ = 1;
  std::uint64_t bytes_ = 0;
};

}  // namespace tracepipe::clickhouse
