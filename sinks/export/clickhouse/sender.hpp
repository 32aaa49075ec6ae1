#pragma once

#include <condition_variable>

#include "sinks/export/clickhouse/backlog.hpp"
#include "sinks/export/clickhouse/bookmark.hpp"
#include "sinks/export/clickhouse/uploader.hpp"

namespace tracepipe::clickhouse {

// Follows a backlog on a thread of its own, which is all that ever waits for the server.
class Sender {
 public:
  struct Plan {
    Url url;
    Bookmark bookmark;
    std::string folder;                     // Of the history in which to keep the bookmark, if any.
    std::chrono::nanoseconds most_delay{};  // Of a new step.
    Filter filter;
    std::function<bool(const StepTimes&)> wanted;  // Empty for all steps.
    std::string what_remains;                      // What becomes of unsent steps, to end a message.
    std::string how_to_lose_less;
  };

  Sender(Plan plan, Backlog& backlog);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender();

  // Waits for the rest for as long as the server takes steps. Throws an Error if some were not sent.
  void finish();
  [[nodiscard]] std::vector<std::string> warnings() const;
  [[nodiscard]] bool met_damage() const { return met_damage_; }  // Once it has finished.

 private:
  using Clock = std::chrono::steady_clock;
  enum class Phase : std::uint8_t { running, finishing, abandoned };

  void run();
  void enter(Phase phase);
  void connect();
  void start_afresh();
  void send_backlog();
  [[nodiscard]] bool send_segment(history::SegmentName name);
  void send_steps(history::SegmentReader& segment, history::SegmentName name, std::size_t first);
  [[nodiscard]] std::size_t first_unsent(const history::SegmentReader& segment,
                                         history::SegmentName name) const;
  [[nodiscard]] bool is_wanted(const history::SegmentReader::Step& step) const;
  void move_to(const Bookmark::Place& place);
  void count_backlog();
  void check_patience(std::chrono::nanoseconds silent_for);
  void warn(const std::string& warning);

  // The thread's own.
  Plan plan_;
  Backlog& backlog_;
  Database database_;
  std::optional<Uploader> uploader_;
  Backlog::Listing sent_;
  Backlog::Listing counted_;
  std::map<std::pair<std::uint64_t, unsigned>, std::uint64_t> unsent_;  // By segment and level.
  unsigned last_tries_ = 0;
  std::optional<Clock::time_point> hurried_at_;
  std::string cause_;  // Of the latest failure, unless all was sent since.
  std::string loss_;
  bool met_damage_ = false;

  mutable std::mutex mutex_;
  std::condition_variable phase_changed_;
  std::atomic<Phase> phase_ = Phase::running;
  std::vector<std::string> warnings_;
  std::thread thread_;
};

}  // namespace tracepipe::clickhouse
