#include "decode/model/trigger.hpp"

#include "base/units.hpp"

namespace tracepipe {

std::string describe_trigger(const Trigger& trigger) {
  if (trigger.cause == Trigger::Cause::signal) return "signal";
  if (trigger.cause == Trigger::Cause::fault) return "fault in " + trigger.function;
  return (trigger.cause == Trigger::Cause::call ? "call of " : "slow call of ") + trigger.function +
         (trigger.complete ? ", " : ", at least ") + format_duration(trigger.duration);
}

std::string format_triggers(const TriggerCounts& counts) {
  std::string text;
  for (std::size_t cause = 0; cause < counts.fired.size(); ++cause) {
    if (counts.fired[cause] != 0)
      text.append(text.empty() ? "" : ", ")
          .append(format_count(counts.fired[cause]) + " ")
          .append(Trigger::kCauses[cause]);
  }
  return text;
}

}  // namespace tracepipe
