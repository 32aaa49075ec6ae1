#include "sinks/stages/calls/thread_clock.hpp"

#include <algorithm>

namespace tracepipe {
namespace {

constexpr std::uint64_t kRecentInstructions = 1U << 16U;
constexpr double kSlowestPace = 16;  // Nanoseconds an instruction.

std::uint64_t instructions_in(const Batch& batch, std::uint32_t first_step, std::uint32_t end_step) {
  std::uint64_t sum = 0;
  for (std::uint32_t step = first_step; step < end_step; ++step)
    sum += (*batch.flow)[batch.steps[step].path].instructions;
  return sum;
}

}  // namespace

Time CpuClock::start_of(const Batch& batch, const Run& run, bool joins) {
  const Time end = batch.end_time_of(run);
  const std::uint64_t first_piece =
      run.marks == 0 ? run.instructions
                     : instructions_in(batch, run.first_step, batch.marks[run.first_mark].step);
  Time start = std::min(std::exchange(time_, end), run.time);
  if (run.begins || start == kNoTime) {
    for (; recent_instructions_ > kRecentInstructions; recent_instructions_ /= 2) recent_time_ /= 2;
    const double pace = static_cast<double>(recent_time_.count()) / static_cast<double>(recent_instructions_);
    const Time length{
        static_cast<std::uint64_t>(static_cast<double>(first_piece) * std::min(pace, kSlowestPace))};
    start = std::max(start, minus(run.time, length));
  } else if (joins) {
    note_pace(run.time - start, first_piece);
  }
  if (run.time != kNoTime) note_pace(minus(end, run.time), run.instructions - first_piece);
  return start;
}

void CpuClock::note_pace(Time time, std::uint64_t instructions) {
  ticks_ = ticks_ || time != Time{};
  recent_time_ += time;
  recent_instructions_ += instructions;
}

void ThreadClock::start_run(const Batch& batch, const Run& run, Time start, bool displaced) {
  const Time last = end_.time;
  start_ = end_;
  start_.time = std::max({start, last, std::min(switched_in_, run.time)});
  if (run.begins || displaced) {
    if (switched_out_ != kNoTime) {
      start_.off_cpu += minus(start_.time, std::max(std::exchange(switched_out_, kNoTime), last));
    } else if (displaced && away_ == Time{} && last != kNoTime) {
      start_.off_cpu += start_.time - last;
    }
  }
  start_.off_cpu += std::min(std::exchange(away_, {}), start_.time - last);
  end_ = {std::max(start_.time, batch.end_time_of(run)), start_.off_cpu,
          start_.instructions + run.instructions, start_.cycles + run.cycles};

  batch_ = &batch;
  run_ = &run;
  piece_start_ = start_;
  piece_end_ = end_;
  if (run.marks == 0) return;
  piece_end_ = start_;
  piece_end_.time = std::clamp(run.time, start_.time, end_.time);
  next_piece_ = 0;
  next_step_ = run.first_step;
}

Moment ThreadClock::after(std::uint64_t instructions) {
  if (instructions == 0) return start_;
  const std::uint64_t wanted = std::min(start_.instructions + instructions, end_.instructions);
  if (wanted > piece_end_.instructions) find_piece(wanted);
  if (wanted >= piece_end_.instructions) return piece_end_;
  const double share = static_cast<double>(wanted - piece_start_.instructions) /
                       static_cast<double>(piece_end_.instructions - piece_start_.instructions);
  const auto part = [share](std::uint64_t whole) {
    return static_cast<std::uint64_t>(static_cast<double>(whole) * share);
  };
  return {piece_start_.time + Time{part((piece_end_.time - piece_start_.time).count())}, start_.off_cpu,
          wanted, piece_start_.cycles + part(piece_end_.cycles - piece_start_.cycles)};
}

void ThreadClock::find_piece(std::uint64_t instructions) {
  const Batch& batch = *batch_;
  const std::span<const Mark> marks = batch.marks_of(*run_);
  const std::uint32_t end_step = run_->first_step + run_->steps;

  std::uint32_t step = next_step_;
  std::uint64_t done = piece_end_.instructions;
  while (done < instructions && step != end_step)
    done += (*batch.flow)[batch.steps[step++].path].instructions;

  std::uint32_t piece = next_piece_;
  std::uint64_t cycles = piece_end_.cycles;
  while (piece < marks.size() && marks[piece].step < step) cycles += marks[piece++].cycles;

  const auto time_of = [&](std::uint32_t index) { return index == 0 ? run_->time : marks[index - 1].time; };
  const bool is_last = piece >= marks.size();
  next_piece_ = piece + 1;
  next_step_ = is_last ? end_step : marks[piece].step;
  piece_start_ = {
      piece == 0 ? start_.time : std::clamp(time_of(piece - 1), piece_end_.time, end_.time), start_.off_cpu,
      done - instructions_in(batch, piece == 0 ? run_->first_step : marks[piece - 1].step, step), cycles};
  piece_end_ = is_last
                   ? end_
                   : Moment{std::clamp(time_of(piece), piece_start_.time, end_.time), start_.off_cpu,
                            done + instructions_in(batch, step, next_step_), cycles + marks[piece].cycles};
}

}  // namespace tracepipe
