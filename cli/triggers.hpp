// --trigger and its options.
#pragma once

#include "cli/option_list.hpp"
#include "cli/options.hpp"
#include "decode/model/sink.hpp"

namespace tracepipe {

void declare_triggers(OptionList& list, Options& options);

// Gives the look-back its part of --memory, once. Throws an Error for options that do not go with a trigger.
void settle_triggers(Options& options);

// Puts one of the outputs behind the triggers, if there are any. `filter` stands before them, but for its
// binaries and symbols: cutting those out of the flow would break the calls.
[[nodiscard]] std::unique_ptr<Sink> filtered_and_triggered(const Options& options, Filter filter, bool first,
                                                           std::unique_ptr<Sink> sink);

}  // namespace tracepipe
