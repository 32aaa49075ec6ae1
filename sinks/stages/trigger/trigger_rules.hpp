// Which calls and events the options let fire.
#pragma once

#include <set>

#include "sinks/stages/calls/function_search.hpp"
#include "sinks/stages/calls/function_table.hpp"
#include "sinks/stages/trigger/trigger_options.hpp"

namespace tracepipe {

// The rules that name a function.
class FunctionRules {
 public:
  // What they ask of one.
  struct Watch {
    bool known = false;
    bool every_call = false;
    Time longer_than = kEndOfTime;
  };

  explicit FunctionRules(const TriggerOptions& options);
  FunctionRules(const FunctionRules&) = delete;
  FunctionRules& operator=(const FunctionRules&) = delete;
  ~FunctionRules() = default;

  // It wants the functions that a rule names.
  [[nodiscard]] FunctionTable& functions() { return functions_; }
  [[nodiscard]] const Watch& of(CalleeId function);

  // A sentence for each name that no binary has had so far.
  [[nodiscard]] std::vector<std::string> unknown_names() const;

 private:
  std::vector<std::pair<TriggerRule, FunctionSearch>> searches_;
  FunctionTable functions_;
  std::vector<Watch> watches_;  // By CalleeId.
};

// --holdoff and --max-triggers.
class TriggerLimits {
 public:
  explicit TriggerLimits(const TriggerOptions& options) : holdoff_(options.holdoff), left_(options.most) {}

  [[nodiscard]] bool is_used_up() const { return left_ == 0U; }
  [[nodiscard]] bool allow(Trigger::Cause cause, Time time) const;
  void note(Trigger::Cause cause, Time time);
  // For a recording whose clock starts afresh.
  void forget_times() { fired_.clear(); }

 private:
  Time holdoff_;
  std::optional<std::uint64_t> left_;
  std::set<Time> fired_;  // The latest, as different CPUs' events come only roughly in order.
};

}  // namespace tracepipe
