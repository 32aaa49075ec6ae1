#pragma once

#include "sinks/analysis/history/summary.hpp"
#include "sinks/stages/filter.hpp"
#include "store/history/folder.hpp"
#include "store/ring/ring_extent.hpp"
#include "store/time_selection.hpp"

namespace tracepipe {

// A history, as it was when this was made, and the steps of it that a range of time needs.
// Beside a ring, those are the steps for which the ring lacks samples.
class HistoryInput {
 public:
  struct Step {
    StepTimes times;
    Time usual_length{};
    std::size_t bytes = 0;
    bool chosen = false;
    bool triggered = false;  // See Opening::triggered.
  };

  // Whether `path` is a history, or a ring that has one.
  [[nodiscard]] static bool is_at(const std::string& path);

  // `time` is as for --time. Throws an Error if it is bad, or the history cannot be read.
  HistoryInput(const std::string& path, const std::string& time);

  // The ring was named, and holds samples. They are to be read too, but for those that the steps count.
  [[nodiscard]] bool has_ring() const { return has_ring_; }
  [[nodiscard]] const tpz::Summarised& summarised() const { return summarised_; }
  // When the ring's samples start, as text; nothing if there are none.
  [[nodiscard]] std::string samples_start() const;

  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }  // Chosen or not, oldest first.
  [[nodiscard]] std::size_t chosen_steps() const;
  [[nodiscard]] const history::Opening& opening() const { return opening_; }  // The newest segment's.
  [[nodiscard]] const std::vector<history::SegmentFile>& segments() const { return segments_; }

  // Of the chosen steps. With a time quantum, each step's rows have the time of its start, for a timeline.
  // Of the filter, only names apply.
  [[nodiscard]] Summary sum(const Grouping& grouping, const Filter& filter);

  // What was corrupt, and what was only cut off, as far as it has been read.
  [[nodiscard]] const std::vector<std::string>& damage() const { return damage_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void find_steps();
  void choose_steps();
  [[nodiscard]] tpz::TimeRange wanted_of(const StepTimes& step) const;
  [[nodiscard]] bool is_in_ring(const StepTimes& step) const;
  [[nodiscard]] std::vector<StepTimes> sampled_steps() const;
  void note_damage(const history::SegmentFile& file, const history::SegmentReader& reader);
  void add_notes(Summary& summary, unsigned latency_bits) const;

  tpz::TimeSelection selection_;
  tpz::RingExtent ring_;
  bool has_ring_ = false;
  tpz::Summarised summarised_;
  std::vector<history::SegmentFile> segments_;
  std::vector<std::size_t> steps_in_segment_;
  std::vector<Step> steps_;
  history::Opening opening_;
  std::vector<std::string> damage_;
  std::vector<std::string> warnings_;
};

[[nodiscard]] std::vector<std::pair<WallTime, WallTime>> pauses_between(
    std::span<const HistoryInput::Step> steps);

}  // namespace tracepipe
