#include "sinks/export/profile_sinks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/output_file.hpp"
#include "base/printable.hpp"
#include "sinks/analysis/history/summary.hpp"
#include "sinks/analysis/profile_shards.hpp"
#include "sinks/analysis/report.hpp"
#include "sinks/analysis/table_sink.hpp"
#include "sinks/export/empty_export.hpp"
#include "sinks/export/folded.hpp"
#include "sinks/export/pprof.hpp"
#include "sinks/export/svg/flame_svg.hpp"

namespace tracepipe {
namespace {

class ProfileSink : public TableSink, public SummarySink {
 public:
  ProfileSink(std::string path, const std::optional<Itrace>& view, const AggregatorLimits& limits = {})
      : path_(std::move(path)), limits_(limits) {
    if (view) stack_depth_ = view->profile_stack;
  }

  // Only a .tpz brings a view of its own, and that is read in the order in which it was stored.
  [[nodiscard]] bool needs_time_order() const override {
    const Grouping wanted = grouping(stack_depth_.value_or(0));
    return wanted.stack_depth != 0 && wanted.etm_stacks;
  }

  void begin(const Recording& recording) override {
    if (!aggregator_) {
      file_.emplace(path_);
      aggregator_.emplace(summary_grouping(recording.itrace), limits_);
    }
    aggregator_->begin(recording.host);
    TableSink::begin(recording);
    host_ = recording.host;
    if (!shards_) shards_.emplace(aggregator_->grouping(), limits_);
  }

  // The shards of a stored input get no anchors.
  [[nodiscard]] ShardMaker shard_maker() override {
    return rows_on_wall_clock() ? ShardMaker{} : shards_->maker(host_, tracker);
  }

  void anchor(const ClockAnchor& anchor) override {
    TableSink::anchor(anchor);
    if (rows_on_wall_clock()) aggregator_->use_wall_clock(anchor);
  }

  void consume(const Batch& batch, const Span& span) override {
    TableSink::consume(batch, span);
    aggregator_->consume(batch, span);
  }

  [[nodiscard]] Grouping summary_grouping(const std::string& itrace) const override {
    return grouping(stack_depth_ ? *stack_depth_ : Itrace::parse(itrace).profile_stack);
  }
  void take(Summary summary) override { summaries_.push_back(std::move(summary)); }

  void finish(const Status& status) override {
    Profile profile = shards_->take(aggregator_->take());
    aggregator_.reset();
    TableHeader header = tracker.header(status.counters);
    for (const Summary& summary : summaries_) {
      summary.add_to(profile);
      summary.add_to(header);
    }
    header.time.rows_on_wall_clock = rows_on_wall_clock();
    file_->write(contents(profile, header));
    file_->close();

    const auto is_marker = [](const Function& function) { return function.name == kTruncatedStack; };
    if (std::any_of(profile.functions.begin(), profile.functions.end(), is_marker)) {
      warn_of_output(
          fmt::format("there are too many different call stacks, so those that came last start at {}; "
                      "a smaller depth, such as --itrace=g16, or a filter gives fewer",
                      kTruncatedStack));
    }
  }

 protected:
  [[nodiscard]] virtual Grouping grouping(std::uint32_t stack_depth) const = 0;
  [[nodiscard]] virtual std::string contents(const Profile& profile, const TableHeader& source) = 0;

  void warn_of_output(std::string_view text) {
    warn(path_ == "-" ? std::string(text) : fmt::format("{}: {}", printable(path_), text));
  }

  void require_rows(std::string_view format, const Profile& profile, const TableHeader& source) const {
    if (profile.rows.empty()) throw empty_export_error(format, path_, source.counters, source.samples);
  }

 private:
  // Samples are then cut into rows at the same times as the summaries before them.
  [[nodiscard]] bool rows_on_wall_clock() const {
    return grouping(0).time_quantum != Time{} && std::ranges::any_of(summaries_, &Summary::on_wall_clock);
  }

  std::string path_;
  AggregatorLimits limits_;
  std::optional<std::uint32_t> stack_depth_;
  std::optional<OutputFile> file_;
  std::optional<Aggregator> aggregator_;
  std::optional<ProfileShards> shards_;
  std::string host_;
  std::vector<Summary> summaries_;
};

class ReportSink final : public ProfileSink {
 public:
  ReportSink(std::string path, const std::optional<Itrace>& view, ReportOptions options)
      : ProfileSink(std::move(path), view), options_(std::move(options)) {}

  [[nodiscard]] std::string needs_samples() const override { return too_fine_for_summaries(grouping(0)); }

 private:
  [[nodiscard]] Grouping grouping(std::uint32_t stack_depth) const override {
    return options_.grouping(stack_depth);
  }

  std::string contents(const Profile& profile, const TableHeader& source) override {
    for (const std::string& warning : report_warnings(profile, options_)) warn_of_output(warning);
    return report_text(profile, options_, source);
  }

  ReportOptions options_;
};

class PprofSink final : public ProfileSink {
 public:
  PprofSink(std::string path, const std::optional<Itrace>& view)
      : ProfileSink(std::move(path), view, {.rows_with_ids = std::size_t{1} << 17U}) {}

 private:
  [[nodiscard]] Grouping grouping(std::uint32_t stack_depth) const override {
    return pprof_grouping(stack_depth);
  }

  std::string contents(const Profile& profile, const TableHeader& source) override {
    require_rows("pprof", profile, source);
    PprofOptions options;
    if (source.hosts.size() > 1) {
      options.duration = Time{};  // The recordings' clocks have nothing to do with each other.
    } else if (source.time.wall) {
      options.start = source.time.wall->first;
    }
    return encode_pprof(profile, options);
  }
};

// Folded stacks, or the flame graph that is drawn of them.
class FlameSink final : public ProfileSink {
 public:
  FlameSink(std::string path, const std::optional<Itrace>& view, bool drawn)
      : ProfileSink(std::move(path), view), drawn_(drawn) {}

 private:
  [[nodiscard]] Grouping grouping(std::uint32_t stack_depth) const override {
    return flame_grouping(stack_depth);
  }

  std::string contents(const Profile& by_core, const TableHeader& source) override {
    require_rows(drawn_ ? "svg" : "folded", by_core, source);
    const Profile profile = with_cores_joined(by_core);
    const std::vector<EventId> events = events_in_order(profile);
    if (events.size() > 1) {
      warn_of_output(fmt::format(
          "{} stacks have one count each, so they hold only the event {}; pprof holds all {}",
          drawn_ ? "a flame graph's" : "folded", printable(profile[events.front()].name), events.size()));
    }
    return drawn_ ? flame_svg(profile, events.front(), source) : folded_text(profile, events.front());
  }

  bool drawn_;
};

}  // namespace

std::unique_ptr<Sink> make_report_sink(std::string path, const std::optional<Itrace>& view,
                                       ReportOptions options) {
  return std::make_unique<ReportSink>(std::move(path), view, std::move(options));
}

std::unique_ptr<Sink> make_pprof_sink(std::string path, const std::optional<Itrace>& view) {
  return std::make_unique<PprofSink>(std::move(path), view);
}

std::unique_ptr<Sink> make_folded_sink(std::string path, const std::optional<Itrace>& view) {
  return std::make_unique<FlameSink>(std::move(path), view, false);
}

std::unique_ptr<Sink> make_svg_sink(std::string path, const std::optional<Itrace>& view) {
  return std::make_unique<FlameSink>(std::move(path), view, true);
}

}  // namespace tracepipe
