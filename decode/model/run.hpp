#pragma once

#include <boost/core/noinit_adaptor.hpp>
#include <vector>

#include "decode/model/flow_table.hpp"
#include "decode/model/origin.hpp"

namespace tracepipe {

// One execution of a path. The target of its last branch is where the next step starts.
struct Step {
  PathId path;
  MappingIndex mapping;  // Never kNoMapping.
};

// Growing it leaves the new steps unwritten.
using Steps = std::vector<Step, boost::noinit_adaptor<std::allocator<Step>>>;

// Files store these numbers.
enum class ExceptionKind : std::uint8_t { none, system_call, interrupt, fault };
enum class ReturnKind : std::uint8_t { none, from_exception, from_system_call };

// A place inside a run at which the time moves on, or a cycle count ends. Never at a run's first step.
struct Mark {
  Time time = kNoTime;       // Of the steps from here to the next mark.
  std::uint64_t cycles = 0;  // Of the steps since the mark before.
  std::uint32_t step = 0;    // Among all of the batch's.
};

// Steps that share a CPU, a thread and an exception level. Only a sink that takes_marks() sees any marks.
// For the others a run is cut at each, so that it has one time.
//
// Unless `ends` is set, the CPU's next run goes on from `next`, or from `handler` after an exception.
// A run has no steps only if it has an exception.
struct Run {
  Time time = kNoTime;  // Up to its first mark.
  OriginIndex origin{};
  std::uint32_t first_step = 0;
  std::uint32_t steps = 0;
  std::uint32_t first_mark = 0;
  std::uint32_t marks = 0;
  std::uint32_t branches = 0;  // Taken ones.
  std::uint64_t instructions = 0;
  std::uint64_t cycles = 0;  // The sum of the cycle counts, if they were traced. That includes the marks'.

  // Where flow went after the last step: for an exception, the preferred return address.
  // 0 if the trace ends before anything ran there.
  Location next;
  Location handler;  // Where the exception's handler starts; 0 if it was not traced.

  ExceptionKind exception = ExceptionKind::none;  // Taken after the last step.
  std::uint8_t exception_number = 0;
  // Set if the last branch is an exception return. One in the middle of a run is from_exception.
  ReturnKind returns = ReturnKind::none;
  std::uint8_t exception_level = 0;
  // Tracing starts or stops here. That alone is no loss (a user-only trace stops at every exception);
  // where something was lost, a Gap lies between the two.
  bool begins = false;
  bool ends = false;
};

}  // namespace tracepipe
