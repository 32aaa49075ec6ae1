#include "decode/spe/spe_threads.hpp"

#include "decode/process/switch_log.hpp"

namespace tracepipe {
namespace {

// How far a switch record can lie from the moment at which the context register changes.
constexpr Time kSwitchSlack = std::chrono::microseconds(20);

Tid tid_in(const SpeSample& sample) { return Tid{static_cast<std::int32_t>(sample.context)}; }

}  // namespace

SpeThreads::SpeThreads(const SpePiece& piece, const ProcessHistory& history,
                       std::span<const SpeSample> samples)
    : piece_(&piece), history_(&history), switches_(*piece.switches), common_(common_thread(switches_)) {
  if (switches_.empty()) return;
  // Records come in long stretches of one context, so the maps are consulted only between those.
  Votes* votes = nullptr;
  std::size_t* thread_votes = nullptr;
  std::uint32_t context = 0;
  std::size_t index = 0;
  for (const SpeSample& sample : samples) {
    if (!sample.has(SpeField::context)) continue;
    const bool timed = has_time(sample);
    const std::size_t now = timed && switches_.size() > 1 ? switch_index_at(switches_, sample.time) : 0;
    const Tid recorded = timed ? switches_[now].tid : common_.tid;
    if (recorded == kNoTid) continue;
    if (votes == nullptr || sample.context != context || now != index) {
      context = sample.context;
      index = now;
      votes = &votes_[context];
      thread_votes = &votes->by_thread[recorded];
    }
    ++votes->records;
    ++*thread_votes;
    votes->agreeing +=
        recorded == tid_in(sample) || near(now, sample.time, tid_in(sample)) != nullptr ? 1U : 0U;
  }
}

bool SpeThreads::has_time(const SpeSample& sample) const {
  return piece_->bounds.timed && sample.has(SpeField::timestamp);
}

const Switch* SpeThreads::near(std::size_t index, Time time, Tid tid) const {
  if (index > 0 && switches_[index - 1].tid == tid && time - switches_[index].time <= kSwitchSlack)
    return &switches_[index - 1];
  const bool has_next = index + 1 < switches_.size();
  if (has_next && switches_[index + 1].tid == tid && switches_[index + 1].time - time <= kSwitchSlack)
    return &switches_[index + 1];
  return nullptr;
}

SpeThreads::Answer SpeThreads::thread_of(const SpeSample& sample) const {
  const bool has_context = sample.has(SpeField::context);
  const auto votes = has_context ? votes_.find(sample.context) : votes_.end();
  if (has_context) {
    const bool known = sample.context == 0 || !history_->lives_of(tid_in(sample)).empty();
    const bool contradicted = votes != votes_.end() && 2 * votes->second.agreeing < votes->second.records;
    if (known && !contradicted) return {.tid = tid_in(sample)};
    if (votes == votes_.end()) return {.pid = common_.pid, .tid = tid_in(sample), .foreign = true};
  }
  if (switches_.empty() || !has_time(sample))
    return {.pid = common_.pid, .tid = common_.tid, .foreign = has_context};

  const std::size_t index = switch_index_at(switches_, sample.time);
  Answer answer{switches_[index].pid, switches_[index].tid, has_context,
                index > 0 ? switches_[index].time : Time{0},
                index + 1 < switches_.size() ? switches_[index + 1].time : kEndOfTime};
  if (has_context) {
    const auto& by_thread = votes->second.by_thread;
    const Tid usual =
        std::ranges::max_element(by_thread, {}, [](const auto& entry) { return entry.second; })->first;
    if (usual == answer.tid) return answer;
    if (const Switch* beside = near(index, sample.time, usual)) {
      answer.pid = beside->pid;
      answer.tid = beside->tid;
    }
    answer.from = sample.time;
    answer.until = sample.time + Time{1};
  }
  return answer;
}

}  // namespace tracepipe
