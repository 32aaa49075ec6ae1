#include "sinks/stages/trigger/trigger_rules.hpp"

#include <utility>

namespace tracepipe {

FunctionRules::FunctionRules(const TriggerOptions& options)
    : functions_([this](const BinaryPtr& binary, std::string_view name) {
        bool wanted = false;
        for (auto& [rule, search] : searches_) wanted = search.offer(binary, name) || wanted;
        return wanted;
      }) {
  for (const TriggerRule& rule : options.rules) {
    if (!rule.function.empty()) searches_.emplace_back(rule, FunctionSearch(rule.function));
  }
}

const FunctionRules::Watch& FunctionRules::of(CalleeId function) {
  if (raw(function) >= watches_.size()) watches_.resize(std::size_t{raw(function)} + 1);
  Watch& watch = watches_[raw(function)];
  if (std::exchange(watch.known, true)) return watch;
  for (const auto& [rule, search] : searches_) {
    if (!search.matches(functions_[function].name)) continue;
    if (rule.cause == Trigger::Cause::call) watch.every_call = true;
    if (rule.cause == Trigger::Cause::slow_call)
      watch.longer_than = std::min(watch.longer_than, rule.longer_than);
  }
  return watch;
}

std::vector<std::string> FunctionRules::unknown_names() const {
  std::vector<std::string> sentences;
  for (const auto& [rule, search] : searches_) {
    if (!search.caveat().empty()) sentences.push_back(search.caveat());
    if (search.has_matched() || !search.has_binaries()) continue;
    if (FunctionSearch::Absence absence = search.explain_absence(); !absence.exists)
      sentences.push_back(std::move(absence.text));
  }
  return sentences;
}

bool TriggerLimits::allow(Trigger::Cause cause, Time time) const {
  if (is_used_up()) return false;
  if (cause == Trigger::Cause::fault) return true;
  const auto next = fired_.lower_bound(time);
  return (next == fired_.end() || *next - time >= holdoff_) &&
         (next == fired_.begin() || time - *std::prev(next) >= holdoff_);
}

void TriggerLimits::note(Trigger::Cause cause, Time time) {
  constexpr std::size_t kRemembered = 1024;
  if (left_) --*left_;
  if (cause == Trigger::Cause::fault) return;
  if (fired_.size() == kRemembered) fired_.erase(fired_.begin());
  fired_.insert(time);
}

}  // namespace tracepipe
