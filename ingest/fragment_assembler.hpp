// Joins AUX records and AUXTRACE bytes into fragments.
//
// The two arrive apart and in either order, and either can be lost:
//
//   round n                         round n + 1
//   AUX a   AUXTRACE [ a | b ]      AUX b   AUX c   AUXTRACE [ filler | c | padding ]
//
// So both are held, and fragments leave in the order of their AUX records' times, which is the only
// order in which a sink that several CPUs share gives each CPU's trace back in sequence.
#pragma once

#include <array>
#include <bitset>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "ingest/counters.hpp"
#include "ingest/fragment.hpp"
#include "ingest/limits.hpp"
#include "ingest/ring_bytes.hpp"
#include "ingest/stream_info.hpp"

namespace tracepipe {

// Why held records are let go, from the most patient reason to the least.
enum class Release : std::uint8_t {
  round,   // All up to a horizon has arrived.
  paused,  // There is no time to wait, but more is surely coming, as in the middle of a record.
  quiet,   // Input is quiet, and may stay so for minutes.
  memory_short,
  ended,
};

class FragmentAssembler {
 public:
  using Output = std::function<void(Fragment&&)>;

  FragmentAssembler(const StreamInfo& info, Counters& counters, Output output);

  // AUX, ITRACE_START and LOST.
  void add_record(const KernelRecord& record);
  // Takes the body of an AUXTRACE record, and the size of its payload; `now` is the newest stamp.
  void start_payload(Bytes body, std::uint64_t size, Time now);
  void add_payload(SharedBytes part);
  // For a payload whose true size was not known at its start.
  void end_payload();

  // Passes on the fragments that were committed by `horizon`.
  void release(Time horizon, Release why);

  [[nodiscard]] std::uint64_t held_bytes() const { return held_bytes_ + (pending_.size() * sizeof(Notice)); }
  // The CPUs on which tracing is known to have started.
  [[nodiscard]] const std::set<Cpu>& started_cpus() const { return started_cpus_; }

 private:
  struct Ring;

  // An AUX record, or an ITRACE_START.
  struct Notice {
    bool is_start = false;
    bool timed = false;
    Time stamp{};
    std::uint64_t id = 0;
    Cpu cpu = kNoCpu;
    Pid pid = kNoPid;
    Tid tid = kNoTid;
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    std::uint64_t flags = 0;
    std::uint64_t round = 0;
    bool is_snapshot = false;  // Of SPE, which no record announces.
    Ring* ring = nullptr;      // Once it is known for sure.
  };

  struct Ring {
    RingId id;
    RingBytes bytes;
    std::uint64_t passed = 0;         // All below this offset has been passed on or given up.
    std::uint64_t guessed_until = 0;  // Bytes below this were passed on without their AUX record.
    std::uint64_t arrival_round = 0;  // Of the newest payload.
    std::deque<Notice> awaiting_snapshot;
    std::optional<bool> raw;
    bool follows_tasks = false;
    Notice last;                   // The latest notice passed on.
    Notice last_start;             // The latest ITRACE_START.
    std::uint64_t blocked_in = 0;  // The release in which its oldest AUX record was still waiting.
  };

  // A fragment whose first parts have been passed on while its payload is still arriving.
  struct Streaming {  // NOLINT(bugprone-exception-escape): as for Fragment.
    Fragment fragment;
    std::uint64_t until;
  };

  Ring& ring_at(RingId id);
  Ring& ring_of(Notice& notice);
  void add_snapshot_notice(Notice notice);
  [[nodiscard]] bool must_wait(const Notice& notice, const Ring& ring, Release why) const;
  [[nodiscard]] bool lacks_trace_ids(const Notice& notice) const;
  [[nodiscard]] Fragment fragment_for(const Ring& ring, const Notice& notice) const;
  void pass_on(Ring& ring, const Notice& notice);
  void pass_on_unannounced(Ring& ring, std::uint64_t until, Time end, bool record_lost);
  void release_unannounced(Release why);
  void emit(Ring& ring, Fragment&& fragment, std::uint64_t until);
  void take(Ring& ring, std::uint64_t until, SharedParts& parts);

  const StreamInfo* info_;
  Counters* counters_;
  Output output_;

  std::map<RingId, Ring> rings_;
  std::array<Ring*, 512> recent_rings_{};
  std::vector<Notice> pending_;
  // Only release() uses these, but they keep their capacity.
  std::vector<std::pair<Time, std::size_t>> order_;
  std::vector<Notice> kept_;
  std::set<Cpu> started_cpus_;
  std::bitset<limits::kCpus> has_started_;  // The same, but quick to ask.
  std::optional<bool> per_thread_;
  bool snapshots_ = false;
  bool forcing_ = false;
  std::uint64_t round_ = 0;
  std::uint64_t releases_ = 0;
  std::optional<std::uint64_t> lost_round_;  // When the kernel last reported a loss,
  Time lost_at_{};                           // and its stamp.
  std::uint64_t held_bytes_ = 0;
  std::size_t awaiting_snapshots_ = 0;

  Ring* receiving_ = nullptr;
  std::uint64_t payload_at_ = 0;
  std::uint64_t payload_end_ = 0;
  std::optional<Streaming> streaming_;
};

}  // namespace tracepipe
