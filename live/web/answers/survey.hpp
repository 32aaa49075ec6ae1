#pragma once

#include <tuple>

#include "decode/model/sink.hpp"
#include "live/web/answers/timeline.hpp"

namespace tracepipe {

// What there is to choose from: when the samples were taken, and in which hosts, containers, threads and
// CPUs.
class Survey {
 public:
  // No bar of the timeline is narrower than `least_width`.
  explicit Survey(Time least_width = {}) : timeline_(least_width) {}

  // Fills it, and is a SummarySink too. It may not outlive the survey.
  [[nodiscard]] std::unique_ptr<Sink> sink(bool by_host = false);

  // The `Survey` of page/types.js.
  [[nodiscard]] std::string json();

 private:
  class Counter;
  using Thread = std::tuple<Pid, Tid, std::string>;

  Timeline timeline_;
  // Samples by each.
  std::map<std::string, std::uint64_t> hosts_;
  std::map<std::string, std::uint64_t> containers_;
  std::map<std::string, std::uint64_t> names_;
  std::map<Thread, std::uint64_t> threads_;
  std::map<Cpu, std::uint64_t> cpus_;
};

}  // namespace tracepipe
