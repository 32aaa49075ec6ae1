#include "live/web/answers/survey.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/hash.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostCounted = 50'000;  // Of each kind. Those that come later cannot be chosen.
constexpr std::size_t kMostOffered = 500;

// The busiest first. `spell` gives what stands before the count.
template <class Key, class Spell>
std::string busiest_json(const std::map<Key, std::uint64_t>& counts, Spell spell) {
  std::vector<std::pair<Key, std::uint64_t>> order(counts.begin(), counts.end());
  std::ranges::stable_sort(order, std::greater{}, &std::pair<Key, std::uint64_t>::second);
  order.resize(std::min(order.size(), kMostOffered));
  return json_array(order,
                    [&](const auto& each) { return fmt::format("[{},{}]", spell(each.first), each.second); });
}

}  // namespace

class Survey::Counter final : public Sink, public SummarySink {
 public:
  Counter(Survey& survey, bool by_host) : survey_(survey), timeline_(survey.timeline_), by_host_(by_host) {}

  [[nodiscard]] bool needs_time_order() const override { return false; }
  [[nodiscard]] bool takes_marks() const override { return true; }
  void begin(const Recording& /*recording*/) override { timeline_.begin(); }
  void anchor(const ClockAnchor& anchor) override { timeline_.anchor(anchor); }

  void consume(const Batch& batch, const Span& span) override {
    if (span.kind == ItemKind::run) {
      for (const Run& run : span.of(batch.runs)) {
        timeline_.add_samples(run.time, batch.end_time_of(run), run.branches);
        count(batch, run.origin, run.branches);
      }
    } else if (span.kind == ItemKind::spe) {
      for (const SpeSample& record : span.of(batch.spe)) count_one(batch, record);
    } else if (span.kind == ItemKind::sample) {
      for (const Sample& sample : span.of(batch.samples)) count_one(batch, sample);
    } else if (span.kind == ItemKind::gap) {
      for (const Gap& gap : span.of(batch.gaps)) timeline_.add_gap(gap.time);
    } else if (span.kind == ItemKind::task) {
      for (const TaskEvent& event : span.of(batch.tasks)) {
        if (event.trigger) timeline_.add_trigger(*event.trigger);
      }
    }
  }

  [[nodiscard]] Grouping summary_grouping(const std::string& /*itrace*/) const override {
    return {
        .code = CodeKey::none, .comm = true, .host = by_host_, .container = true, .time_quantum = kEachStep};
  }

  void take(Summary summary) override {
    timeline_.add(summary);
    for (const Row& row : summary.profile.rows) {
      const Context& context = summary.profile[row.key.context];
      const bool contained = !context.container.empty() && context.container != kNoContainer;
      *counter(survey_.containers_, context.container, contained) += row.measures[Measure::samples];
      *counter(survey_.hosts_, context.host, !context.host.empty()) += row.measures[Measure::samples];
      *counter(survey_.names_, context.comm, !context.comm.empty()) += row.measures[Measure::samples];
    }
  }

 private:
  // Spares a look at names for nearly every sample.
  struct Known {
    std::uint64_t batch = 0;
    OriginIndex origin{};
    std::array<std::uint64_t*, 4> counters{};
  };

  template <class Key>
  std::uint64_t* counter(std::map<Key, std::uint64_t>& counts, const Key& key, bool known) {
    return known && (counts.size() < kMostCounted || counts.contains(key)) ? &counts[key] : &uncounted_;
  }

  template <class Item>
  void count_one(const Batch& batch, const Item& item) {
    timeline_.add_samples(item.time, 1);
    count(batch, item.origin, 1);
  }

  void count(const Batch& batch, OriginIndex index, std::uint64_t samples) {
    Known& known = known_[(mix(batch.serial) + raw(index)) % known_.size()];
    if (known.batch != batch.serial || known.origin != index || known.counters[0] == nullptr) {
      const Origin& origin = batch[index];
      const std::string container(origin.cgroup.container());
      known = {batch.serial,
               index,
               {counter(survey_.containers_, container, !container.empty()),
                counter(survey_.names_, origin.comm, !origin.comm.empty()),
                counter(survey_.threads_, {origin.pid, origin.tid, origin.comm}, origin.tid != kNoTid),
                counter(survey_.cpus_, origin.cpu, origin.cpu != kNoCpu)}};
    }
    for (std::uint64_t* each : known.counters) *each += samples;
  }

  Survey& survey_;
  Timeline& timeline_;
  bool by_host_;
  std::array<Known, 1024> known_;
  std::uint64_t uncounted_ = 0;
};

std::unique_ptr<Sink> Survey::sink(bool by_host) { return std::make_unique<Counter>(*this, by_host); }

std::string Survey::json() {
  JsonList answer = JsonList::object();
  timeline_.add_to(answer);
  answer.add("hosts", busiest_json(hosts_, json_string));
  answer.add("containers", busiest_json(containers_, json_string));
  answer.add("names", busiest_json(names_, json_string));
  answer.add("threads", busiest_json(threads_, [](const Thread& thread) {
               const auto& [pid, tid, name] = thread;
               return fmt::format("{},{},{}", raw(pid), raw(tid), json_string(name));
             }));
  answer.add("cpus", busiest_json(cpus_, [](Cpu cpu) { return raw(cpu); }));
  return answer.text();
}

}  // namespace tracepipe
