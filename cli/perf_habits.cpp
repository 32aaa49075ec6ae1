#include "cli/perf_habits.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "base/printable.hpp"
#include "cli/console.hpp"

namespace tracepipe {
namespace {

class HeaderPrinter final : public Sink {
 public:
  [[nodiscard]] bool needs_time_order() const override { return false; }
  void consume(const Batch& /*batch*/, const Span& /*span*/) override {}
  // It is no reason to read on.
  [[nodiscard]] bool closed() const override { return true; }

  // That of a later recording could land in the middle of a row.
  void begin(const Recording& recording) override {
    if (std::exchange(printed_, true)) return;
    std::string text;
    for (const auto& [label, value] : facts_of(recording)) {
      if (!value.empty()) text += fmt::format("# {:<14}{}\n", std::string(label) + ":", printable(value));
    }
    write_whole("-", text + "#\n");
  }

 private:
  bool printed_ = false;
};

}  // namespace

void PerfHabits::declare(OptionList& list) {
  list.flag("--header", "First print the recording's host, kernel and command line", turn_on(header));
  list.flag("--ns", "Print times to the nanosecond", turn_on(nanoseconds));
}

void PerfHabits::add_header(SessionPlan& plan, bool prints_text) const {
  if (!header) return;
  if (!prints_text)
    return say_warning("--header does nothing: it goes before text on stdout; see `tracepipe info`");
  plan.make_sinks = [others = std::move(plan.make_sinks)] {
    auto sinks = others ? others() : std::vector<std::unique_ptr<Sink>>();
    sinks.push_back(std::make_unique<HeaderPrinter>());
    return sinks;
  };
}

std::vector<std::pair<std::string_view, std::string>> facts_of(const Recording& recording) {
  static constexpr auto kTraces =
      std::to_array<std::string_view>({"none", "CoreSight ETM", "SPE", "of a kind that is not decoded"});
  return {{"host", recording.host},
          {"kernel", recording.kernel_release},
          {"architecture", recording.architecture},
          {"cpus", recording.cpus != 0 ? std::to_string(recording.cpus) : ""},
          {"cpu id", recording.cpu_id},
          {"boot id", recording.boot_id},
          {"perf", recording.perf_version},
          {"command", recording.command_line},
          {"trace", std::string(kTraces.at(std::min<std::size_t>(raw(recording.trace), kTraces.size() - 1)))},
          {"itrace", recording.itrace},
          {"filter", recording.filter}};
}

}  // namespace tracepipe
