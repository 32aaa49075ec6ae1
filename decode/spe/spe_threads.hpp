#pragma once

#include <map>

#include "decode/spe/spe_piece.hpp"

namespace tracepipe {

// Decides which thread each record of a piece belongs to.
//
// A context packet is exact, but it is numbered in the root PID namespace, and the recorder may be in
// another. Switch records are in the right one, but are not simultaneous with the switch. So each
// context value is believed if the switch records bear it out, and is otherwise translated by them.
class SpeThreads {
 public:
  SpeThreads(const SpePiece& piece, const ProcessHistory& history, std::span<const SpeSample> samples);

  struct Answer {
    Pid pid = kNoPid;
    Tid tid = kNoTid;
    bool foreign = false;  // The record's context was not taken at its word.
    // The answer is the same for records with the same context, from `from` up to before `until`.
    Time from{};
    Time until = kEndOfTime;
  };

  [[nodiscard]] Answer thread_of(const SpeSample& sample) const;

 private:
  struct Votes {
    std::size_t records = 0;
    std::size_t agreeing = 0;
    std::map<Tid, std::size_t> by_thread;
  };

  [[nodiscard]] bool has_time(const SpeSample& sample) const;
  // The switch to `tid` that is in force at `time`, or all but.
  [[nodiscard]] const Switch* near(std::size_t index, Time time, Tid tid) const;

  const SpePiece* piece_;
  const ProcessHistory* history_;
  std::span<const Switch> switches_;
  Switch common_;
  std::map<std::uint32_t, Votes> votes_;
};

}  // namespace tracepipe
