#include "sinks/analysis/aggregator.hpp"

#include <algorithm>
#include <list>
#include <utility>

#include "decode/model/data_name_cache.hpp"
#include "sinks/analysis/flow_counter.hpp"
#include "sinks/analysis/inlined_frames.hpp"
#include "sinks/analysis/spe_counter.hpp"

namespace tracepipe {
namespace {

std::optional<Address> data_address_of(const SpeSample& record, DataKey key) {
  if (key == DataKey::physical_cache_line) {
    return record.has(SpeField::physical) ? std::optional(record.physical_address()) : std::nullopt;
  }
  return record.has(SpeField::data) ? std::optional(record.data_address()) : std::nullopt;
}

bool in_kernel(Location location) { return location.address >> 63U != 0; }

bool builds_stacks(const Grouping& grouping) { return grouping.stack_depth != 0 && grouping.etm_stacks; }

// One profile in the making. It counts all that has no counter of its own.
class Draft {
 public:
  Draft(const Grouping& grouping, const AggregatorLimits& limits)
      : grouping_(grouping),
        limits_(limits),
        fold_data_at_(limits.data_rows),
        builder_(grouping),
        sites_(builder_),
        contexts_(builder_, limits.rows_with_ids),
        calls_(builder_, limits.rows_with_stacks) {}

  [[nodiscard]] const Grouping& grouping() const { return grouping_; }
  [[nodiscard]] ProfileParts parts(std::vector<TimedBlocks>* blocks = nullptr) {
    return {builder_, sites_, contexts_, calls_, blocks};
  }

  void consume(const Batch& batch, const Span& span, SpeCounter& spe) {
    if (span.kind == ItemKind::run) {
      for (const Run& run : span.of(batch.runs)) {
        builder_.note_time(run.time);
        builder_.note_time(batch.end_time_of(run));
      }
    } else if (span.kind == ItemKind::spe && grouping_.data != DataKey::none) {
      for (const SpeSample& record : span.of(batch.spe)) count_by_data(batch, record, spe);
    } else if (span.kind == ItemKind::sample) {
      for (const Sample& sample : span.of(batch.samples)) count(batch, sample);
    } else if (span.kind == ItemKind::gap) {
      for (const Gap& gap : span.of(batch.gaps)) builder_.note_gaps(gap.cause, 1);
    }
  }

  [[nodiscard]] std::size_t memory() const {
    // Each with its place in the indexes and caches, and its share of spare capacity.
    const Profile& profile = builder_.profile();
    return (512 * (builder_.rows() + profile.modules.size() + profile.contexts.size())) +
           (128 * (profile.functions.size() + profile.stacks.size() + sites_.cached()));
  }

  // Once the counters have settled.
  Profile take() {
    const bool dropped_ids = contexts_.dropped_ids();
    sites_.clear();
    contexts_.clear();
    calls_.clear();
    fold_data_at_ = limits_.data_rows;
    Profile profile = with_inlined_frames(builder_.take());
    if (!dropped_ids) return profile;
    Grouping without_ids = grouping_;
    without_ids.pid = without_ids.tid = false;
    return regrouped(profile, without_ids);
  }

 private:
  void count_by_data(const Batch& batch, const SpeSample& record, SpeCounter& spe) {
    builder_.note_time(record.time);
    if (const std::optional<Address> address = data_address_of(record, grouping_.data))
      spe.count(batch, record, key_of_data(batch, record.origin, *address, record.time));
  }

  Address key_of_data(const Batch& batch, OriginIndex origin, Address address, Time time) {
    if (builder_.rows() >= fold_data_at_) fold_rare_data();
    if (grouping_.data != DataKey::name) return data_key(grouping_.data, address);
    return builder_.data_name(
        data_names_.at(batch.data_names.get(), batch[origin].pid, address, time).data.name);
  }

  void fold_rare_data() {
    builder_.fold_rare_data();
    // The other keys alone can need more rows than the limit.
    fold_data_at_ = std::max(limits_.data_rows, builder_.rows() * 3 / 2);
  }

  void count(const Batch& batch, const Sample& sample) {
    builder_.note_time(sample.time);
    Address data = 0;
    if (grouping_.data != DataKey::none) {
      const Address address =
          grouping_.data == DataKey::physical_cache_line ? sample.physical_address : sample.address;
      if (address == 0) return;
      data = key_of_data(batch, sample.origin, address, sample.time);
    }
    const EventId event = builder_.event(Event::Kind::pmu, batch.events[sample.event]);
    const ContextId context =
        contexts_.of(batch, sample.origin, sample.time, is_private_data(grouping_.data, data));
    Measures& measures =
        builder_.row({event, context, sites_.site_at(batch, sample.ip), callers_of(batch, sample), data});
    ++measures[Measure::samples];
    measures[Measure::period] += sample.period;
    if (grouping_.data != DataKey::none) return;
    for (const BranchEntry& entry : batch.branches_of(sample)) {
      if (!entry.not_taken()) count(batch, entry, event, context);
    }
  }

  StackId callers_of(const Batch& batch, const Sample& sample) {
    const std::span<const Location> chain = batch.frames_of(sample);
    if (grouping_.stack_depth == 0 || chain.empty()) return kEmptyStack;
    // A chain starts with the sampled instruction, unless the kernel's part of it was left out.
    const std::size_t first = in_kernel(chain.front()) == in_kernel(sample.ip) ? 1 : 0;
    StackId stack = kEmptyStack;
    for (std::size_t index = std::min(chain.size(), first + calls_.most_callers()); index-- > first;) {
      Location caller = chain[index];
      // A return address can lie past the end of the function that made the call. The first frame
      // in user space is no return address: it is where the kernel was entered.
      if (caller.address != 0 && index > 0 && in_kernel(chain[index - 1]) == in_kernel(caller))
        --caller.address;
      stack = calls_.pushed(stack, sites_.site_at(batch, caller));
    }
    return stack;
  }

  void count(const Batch& batch, const BranchEntry& entry, EventId event, ContextId context) {
    const std::uint64_t mispredicted = entry.mispredicted() ? 1 : 0;
    const std::uint64_t predictions = entry.mispredicted() || entry.predicted() ? 1 : 0;
    Measures& measures = builder_.row({event, context, sites_.site_at(batch, entry.from)});
    ++measures[Measure::branches];
    measures[Measure::mispredicted] += mispredicted;
    measures[Measure::predictions] += predictions;
    measures[Measure::cycles] += entry.cycles();
    if (!grouping_.edges) return;
    builder_.add_edge({.event = event,
                       .context = context,
                       .from = sites_.instruction_at(batch, entry.from),
                       .to = sites_.instruction_at(batch, entry.to),
                       .system_call = entry.plain_type() == BranchType::system_call,
                       .count = 1,
                       .mispredicted = mispredicted,
                       .predictions = predictions,
                       .cycles = entry.cycles(),
                       .timed = entry.cycles() == 0 ? 0U : 1U});
  }

  Grouping grouping_;
  AggregatorLimits limits_;
  std::size_t fold_data_at_;
  ProfileBuilder builder_;
  SiteFinder sites_;
  ContextFinder contexts_;
  CallTree calls_;
  DataNameCache data_names_;
};

}  // namespace

class Aggregator::Impl {
 public:
  Impl(const Grouping& grouping, const AggregatorLimits& limits, const std::optional<Grouping>& details)
      : parts_(add_drafts(grouping, limits, details)),
        spe_(parts_),
        flow_(builds_stacks(grouping) ? make_stack_counter(parts_.front()) : make_path_counter(parts_)) {}

  [[nodiscard]] const Grouping& grouping() const { return drafts_.front().grouping(); }

  [[nodiscard]] bool takes_marks() const {
    return std::ranges::all_of(drafts_, [](const Draft& draft) {
      return !builds_stacks(draft.grouping()) && draft.grouping().time_quantum == Time{};
    });
  }

  void begin(std::string_view host) {
    for (const ProfileParts& parts : parts_) parts.contexts.set_host(host);
    set_clock_offset({});
    flow_->begin();
  }

  void set_clock_offset(Time offset) {
    for (const ProfileParts& parts : parts_) parts.contexts.set_clock_offset(offset);
  }

  void consume(const Batch& batch, const Span& span) {
    if (grouping().data == DataKey::none) {
      flow_->consume(batch, span);
      if (span.kind == ItemKind::spe) spe_.count(batch, span.of(batch.spe));
    }
    for (Draft& draft : drafts_) draft.consume(batch, span, spe_);
  }

  std::uint32_t consume_records(const Batch& batch, const Span& span, Time from, Time length) {
    return static_cast<std::uint32_t>(
        spe_.count(batch, span.of(batch.spe), SpeCounter::Period{from, length}));
  }

  [[nodiscard]] std::size_t memory() const {
    std::size_t bytes = 0;
    for (const Draft& draft : drafts_) bytes += draft.memory();
    for (const TimedBlocks& blocks : blocks_) bytes += blocks.counts->memory();
    return bytes;
  }

  [[nodiscard]] std::size_t size() const {
    std::size_t size = flow_->paths();
    for (const ProfileParts& parts : parts_) size += parts.builder.rows();
    return size;
  }

  DetailedProfile take_all() {
    flow_->settle();
    spe_.settle();
    return {.profile = drafts_.front().take(),
            .details = drafts_.size() > 1 ? std::optional(drafts_.back().take()) : std::nullopt,
            .blocks = std::exchange(blocks_, {})};
  }

 private:
  std::vector<ProfileParts> add_drafts(const Grouping& grouping, const AggregatorLimits& limits,
                                       const std::optional<Grouping>& details) {
    std::vector parts{drafts_.emplace_back(grouping, limits).parts()};
    if (details) parts.push_back(drafts_.emplace_back(*details, limits).parts(&blocks_));
    return parts;
  }

  std::list<Draft> drafts_;
  std::vector<TimedBlocks> blocks_;
  std::vector<ProfileParts> parts_;
  SpeCounter spe_;
  std::unique_ptr<FlowCounter> flow_;
};

Aggregator::Aggregator(const Grouping& grouping, const AggregatorLimits& limits,
                       const std::optional<Grouping>& details)
    : impl_(std::make_unique<Impl>(grouping, limits, details)) {}
Aggregator::Aggregator(Aggregator&&) noexcept = default;
Aggregator& Aggregator::operator=(Aggregator&&) noexcept = default;
Aggregator::~Aggregator() = default;

const Grouping& Aggregator::grouping() const { return impl_->grouping(); }
bool Aggregator::needs_time_order() const { return builds_stacks(grouping()); }
bool Aggregator::takes_marks() const { return impl_->takes_marks(); }
void Aggregator::begin(std::string_view host) { impl_->begin(host); }
void Aggregator::use_wall_clock(const ClockAnchor& anchor) { impl_->set_clock_offset(anchor.offset()); }
void Aggregator::consume(const Batch& batch, const Span& span) { impl_->consume(batch, span); }
std::uint32_t Aggregator::consume_records(const Batch& batch, const Span& span, Time from, Time length) {
  return impl_->consume_records(batch, span, from, length);
}
std::size_t Aggregator::memory() const { return impl_->memory(); }
std::size_t Aggregator::size() const { return impl_->size(); }
Profile Aggregator::take() { return take_all().profile; }
DetailedProfile Aggregator::take_all() { return impl_->take_all(); }

}  // namespace tracepipe
