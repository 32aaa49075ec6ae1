#pragma once

#include <vector>

#include "decode/spe/spe_piece.hpp"

namespace tracepipe {

// Decides which thread each record of a piece belongs to.
//
// A context packet is exact, but it is numbered in the root PID namespace, and the recorder may be in
// another. Switch records are in the right one, but are not simultaneous with the switch. So each
// context value is believed if the switch records bear it out, and is otherwise translated by them.
class SpeThreads {
 public:
  struct Answer {
    Pid pid = kNoPid;
    Tid tid = kNoTid;
    bool foreign = false;  // The record's context was not taken at its word.
    // The answer is the same for records that ask the same, from `from` up to before `until`.
    Time from{};
    Time until = kEndOfTime;
  };

  // All of a record but its time that the answer depends on.
  [[nodiscard]] static std::uint64_t question_of(const SpeSample& sample) {
    constexpr unsigned kDeciding = raw(SpeField::context) | raw(SpeField::timestamp);
    return (std::uint64_t{sample.context} << 32U) | (sample.fields & kDeciding);
  }

  void start(const SpePiece& piece, const ProcessHistory& history);
  // Weighs the contexts of more of the piece's samples.
  void count_votes(std::span<const SpeSample> samples);
  // Whether the switch records clearly bear them all out. If not, the rest of the piece has a say too.
  [[nodiscard]] bool is_settled() const;
  [[nodiscard]] Answer thread_of(const SpeSample& sample) const;

 private:
  // The records of one context for which the switches name one thread, or in the end any.
  struct Votes {
    std::uint32_t context = 0;
    Tid recorded = kNoTid;  // In the end, the one that they name most often.
    std::size_t records = 0;
    std::size_t agreeing = 0;
    std::size_t near = 0;  // Those of them that agree only because they are near a switch.
  };

  [[nodiscard]] bool has_time(const SpeSample& sample) const;
  [[nodiscard]] Answer recorded_at(std::size_t index) const;
  // The switch to `tid` that is in force at `time`, or all but.
  [[nodiscard]] const Switch* near(std::size_t index, Time time, Tid tid) const;
  std::size_t vote(std::span<const SpeSample> samples);
  void add_up_votes();

  const SpePiece* piece_ = nullptr;
  const ProcessHistory* history_ = nullptr;
  std::span<const Switch> switches_;
  Switch common_;
  std::vector<Votes> votes_;
  bool abstained_ = false;  // A context came while the switches named no thread.
};

}  // namespace tracepipe
