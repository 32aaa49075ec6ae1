#pragma once

#include "decode/model/run.hpp"

namespace tracepipe {

struct StepTotals {
  std::uint64_t instructions = 0;
  std::uint32_t branches = 0;
};

// The steps of the batch being made, and what those of the current run add up to.
class StepBuffer {
 public:
  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::span<const Step> steps() const { return {steps_.data(), size_}; }

  void push_back(Step step, const FlowTable& table);

  // The hot loop writes through a bare pointer, and then says what it wrote.
  [[nodiscard]] Step* room_for(std::size_t count);
  void commit(std::uint32_t count, StepTotals totals);

  // Only for steps of the current run.
  void take_back_to(std::uint32_t size, const FlowTable& table);
  // Ends the current run.
  [[nodiscard]] StepTotals take_totals();
  // With all the room that they had, which whoever keeps them should give back.
  [[nodiscard]] Steps take_steps();

 private:
  Steps steps_;
  std::size_t usual_room_ = 0;
  std::uint32_t size_ = 0;
  StepTotals totals_;
};

}  // namespace tracepipe
