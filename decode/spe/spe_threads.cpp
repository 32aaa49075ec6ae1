#include "decode/spe/spe_threads.hpp"

#include <algorithm>

namespace tracepipe {
namespace {

// How far a switch record can lie from the moment at which the context register changes.
constexpr Time kSwitchSlack = std::chrono::microseconds(20);

Tid tid_in(const SpeSample& sample) { return Tid{static_cast<std::int32_t>(sample.context)}; }

}  // namespace

void SpeThreads::start(const SpePiece& piece, const ProcessHistory& history) {
  piece_ = &piece;
  history_ = &history;
  switches_ = piece.switches.all();
  common_ = common_thread(switches_);
  votes_.clear();
  abstained_ = false;
}

void SpeThreads::count_votes(std::span<const SpeSample> samples) {
  if (switches_.empty()) return;
  while (!samples.empty()) samples = samples.subspan(vote(samples));
  if (votes_.size() > 1) add_up_votes();
}

bool SpeThreads::is_settled() const {
  return !abstained_ && std::ranges::all_of(votes_, [](const Votes& votes) {
    return votes.agreeing == votes.records && 2 * votes.near < votes.records;
  });
}

// Records come in long stretches of one context between two switches. Returns the length of the first.
std::size_t SpeThreads::vote(std::span<const SpeSample> samples) {
  const SpeSample& first = samples.front();
  const std::size_t index = has_time(first) ? switch_index_at(switches_, first.time) : 0;
  const Answer recorded = has_time(first) ? recorded_at(index) : Answer{.tid = common_.tid};
  const auto end = std::find_if(samples.begin() + 1, samples.end(),
                                [&, question = question_of(first)](const SpeSample& sample) {
                                  return question_of(sample) != question ||
                                         sample.time - recorded.from >= recorded.until - recorded.from;
                                });
  const auto records = static_cast<std::size_t>(end - samples.begin());
  if (!first.has(SpeField::context)) return records;
  if (recorded.tid == kNoTid) {
    abstained_ = true;
    return records;
  }

  const auto is_near = [&](const SpeSample& sample) {
    return near(index, sample.time, tid_in(first)) != nullptr;
  };
  const bool is_exact = recorded.tid == tid_in(first);
  const std::size_t nearly =
      is_exact ? 0 : static_cast<std::size_t>(std::count_if(samples.begin(), end, is_near));
  votes_.push_back({first.context, recorded.tid, records, is_exact ? records : nearly, nearly});
  return records;
}

// Leaves one entry for each context, in their order.
void SpeThreads::add_up_votes() {
  std::ranges::sort(votes_, {}, [](const Votes& votes) { return std::pair(votes.context, votes.recorded); });
  auto total = votes_.begin();
  for (auto next = votes_.begin(); next != votes_.end(); ++total) {
    Votes sum{.context = next->context};
    for (std::size_t most = 0; next != votes_.end() && next->context == sum.context;) {
      const Tid recorded = next->recorded;
      const std::size_t before = sum.records;
      for (; next != votes_.end() && next->context == sum.context && next->recorded == recorded; ++next) {
        sum.records += next->records;
        sum.agreeing += next->agreeing;
        sum.near += next->near;
      }
      if (sum.records - before > most) sum.recorded = recorded;
      most = std::max(most, sum.records - before);
    }
    *total = sum;
  }
  votes_.erase(total, votes_.end());
}

SpeThreads::Answer SpeThreads::recorded_at(std::size_t index) const {
  return {.pid = switches_[index].pid,
          .tid = switches_[index].tid,
          .from = index > 0 ? switches_[index].time : Time{0},
          .until = index + 1 < switches_.size() ? switches_[index + 1].time : kEndOfTime};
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
  const auto votes = std::ranges::lower_bound(votes_, sample.context, {}, &Votes::context);
  if (has_context) {
    const bool has_votes = votes != votes_.end() && votes->context == sample.context;
    const bool known = sample.context == 0 || !history_->lives_of(tid_in(sample)).empty();
    // Without switch records there is only the thread that tracing started with, which may be long gone.
    // That shows in a piece with several contexts, or with one of another thread of the same process.
    const ThreadLife* life = history_->thread_at(tid_in(sample), sample.time);
    const bool unrecorded =
        switches_.size() == 1 && (votes_.size() > 1 || (life != nullptr && life->pid == common_.pid));
    const bool contradicted = has_votes && !unrecorded && 2 * votes->agreeing < votes->records;
    if (known && !contradicted) return {.tid = tid_in(sample)};
    if (!has_votes) return {.pid = common_.pid, .tid = tid_in(sample), .foreign = true};
  }
  if (switches_.empty() || !has_time(sample))
    return {.pid = common_.pid, .tid = common_.tid, .foreign = has_context};

  const std::size_t index = switch_index_at(switches_, sample.time);
  Answer answer = recorded_at(index);
  answer.foreign = has_context;
  if (has_context) {
    const Tid usual = votes->recorded;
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
