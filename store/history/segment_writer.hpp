#pragma once

#include "base/hash.hpp"
#include "store/history/format.hpp"
#include "store/tpz/column.hpp"

namespace tracepipe::history {

// Spells one segment. Names get their ids on first use, and are written with the next step.
class SegmentWriter {
 public:
  explicit SegmentWriter(Opening opening) : opening_(std::move(opening)) {}

  [[nodiscard]] Id text(std::string_view text);
  [[nodiscard]] Id file(const Names::File& file);
  [[nodiscard]] Id function(const Names::Function& function);
  [[nodiscard]] Id frame(const Names::Frame& frame);
  [[nodiscard]] Id owner(const Names::Owner& owner);
  [[nodiscard]] Id key(const Names::Key& key);

  // The bytes to append, which for the first step include the segment's start.
  // Nothing if they would break a limit of the format, and then the writer is of no further use.
  [[nodiscard]] std::optional<std::string> step(const StepTimes& times, const Counts& counts);

  // Half of what the format allows is used up.
  [[nodiscard]] bool is_crowded() const {
    // Each binary takes several times the memory of any other name.
    constexpr std::size_t kMostBinaries = 8192;
    return weight_ > kMostWeight / 2 || names_.keys.size() > kMostKeys / 2 || files_.size() > kMostBinaries;
  }

 private:
  tpz::ColumnWriter& column(NameColumn name) { return new_names_[raw(name)]; }
  template <class Write>
  Id intern(WordMap<3, Id>& ids, std::array<std::uint64_t, 3> words, Write write);

  Opening opening_;
  bool opened_ = false;
  std::array<tpz::ColumnWriter, kNameColumns> new_names_;
  std::size_t weight_ = 0;
  Names names_;  // Only its owners and keys are kept.
  RisingIds function_names_, frame_functions_, key_frames_;
  tsl::robin_map<std::string, Id> texts_;
  WordMap<3, Id> files_, functions_, frames_, owners_, keys_;
};

}  // namespace tracepipe::history
