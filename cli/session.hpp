#pragma once

#include <functional>
#include <memory>

#include "base/error.hpp"
#include "cli/options.hpp"
#include "decode/model/sink.hpp"

namespace tracepipe {

class DiffGatherer;
class OutputSet;
struct StoredReadResult;

// What a command adds to the outputs that the options ask for.
struct SessionPlan {
  enum class Stdout : std::uint8_t {
    unused,
    at_end,  // A table, once the input is read.
    rows,    // Text while reading, perhaps into a pager.
    screen,  // The whole terminal.
  };

  Stdout use_of_stdout = Stdout::unused;
  // Called once the other outputs are known to be good. These sinks get what the filters keep, and finish
  // last.
  std::function<std::vector<std::unique_ptr<Sink>>()> make_sinks;
  // The same for a sink that gets all that is within --time, and is never in the way of summaries.
  std::function<std::vector<std::unique_ptr<Sink>>()> make_observers;
  bool decodes_kept = true;  // Whether to decode the trace that a .tpz holds undecoded.
  bool follows_rings = false;
  bool shares_terminal = false;  // With a command, which a status line would garble.
  bool needs_stacks = false;     // To warn if the input has none.
  bool follows_calls = false;    // To warn if code was cut out of the input.
  bool applies_symbols = false;  // Its sinks get all functions, and see to --symbols themselves.

  bool checks_filter = true;  // Whether to warn of a filter that matches nothing.

  // If set, it is called once the outputs are known to be good, and returns a descriptor, such as a pipe
  // from a child. That replaces stdin and is the only input.
  std::function<int()> open_input;
  // Called once the outputs are finished, with what went wrong so far, which it may change.
  std::function<void(std::vector<Error>& faults)> after_input;
  // In place of the summary. There is a result for each input that was a .tpz or a ring.
  std::function<void(OutputSet& outputs, const Status& status, const std::vector<StoredReadResult>& stored)>
      conclude;
};

// The plan of a command that prints what one sink has found.
[[nodiscard]] SessionPlan plan_for(std::unique_ptr<Sink> sink);
// The same for the sinks of a gatherer, which must outlive the session.
[[nodiscard]] SessionPlan plan_for(const DiffGatherer& gatherer);

// Opens the outputs, reads each input into them, and says how it went.
// Throws an Error only for what is wrong before any input is read.
[[nodiscard]] ExitStatus run_session(Options options, SessionPlan plan = {});

// The same with plan_for(sink).
[[nodiscard]] ExitStatus run_session(const Options& options, std::unique_ptr<Sink> sink);

}  // namespace tracepipe
