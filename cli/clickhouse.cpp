#include "cli/clickhouse.hpp"

#include <fmt/core.h>

#include "base/names.hpp"
#include "base/units.hpp"
#include "cli/console.hpp"
#include "cli/history.hpp"
#include "cli/option_values.hpp"
#include "cli/paths.hpp"
#include "sinks/analysis/history/history_input.hpp"
#include "sinks/analysis/history/summariser.hpp"
#include "sinks/analysis/report_options.hpp"
#include "sinks/export/clickhouse/progress.hpp"
#include "sinks/export/clickhouse/sender.hpp"
#include "sinks/stages/forwarding_sink.hpp"

namespace tracepipe {
namespace {

using clickhouse::Bookmark;
using clickhouse::Sender;
using clickhouse::Url;

bool is_to_clickhouse(const OutputSpec& output) { return output.format == kClickHouse; }

Url url_of(const std::string& input, const Options& options) {
  return Url::parse(input.substr(kClickHouse.size() + 1), options.credentials_file);
}

std::pair<std::string, std::string> label_value(const std::string& text) {
  constexpr std::size_t kMostBytes = 256;
  const std::size_t sign = text.find('=');
  if (sign == 0 || sign == std::string::npos || text.size() > kMostBytes)
    throw bad_value("--label", text, "KEY=VALUE in at most 256 bytes, such as release=1.4");
  return {text.substr(0, sign), text.substr(sign + 1)};
}

// An empty value is no label, as that is how the server answers for a source that lacks one.
clickhouse::Labels labels_to_send(const Options& options) {
  constexpr std::size_t kMostLabels = 32;
  std::map<std::string, std::string> labels;
  for (const auto& [key, value] : options.labels) {
    if (labels.try_emplace(key, value).first->second != value)
      throw Error(ExitStatus::bad_usage,
                  "--label " + key + " is given twice, and a host has one value of it");
  }
  if (labels.size() > kMostLabels) throw Error(ExitStatus::bad_usage, "a host can have at most 32 labels");
  std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
  return {labels.begin(), labels.end()};
}

Sender::Plan plan_for_history(Url url, const std::string& folder) {
  Sender::Plan plan{
      .url = std::move(url),
      .what_remains = fmt::format(
          "They stay in {0}; the next capture sends them, and so does `tracepipe -i {0} -o clickhouse:URL`",
          folder),
      .how_to_lose_less = "a larger --history holds them for longer"};
  try {
    plan.bookmark = Bookmark::read(folder);
  } catch (const Error& error) {
    say_warning(
        fmt::format("{}, so the steps of earlier captures get the labels of this command", error.what()));
  }
  return plan;
}

class NoSamples final : public Sink {
 public:
  [[nodiscard]] bool takes_items() const override { return false; }
  [[nodiscard]] bool needs_time_order() const override { return false; }
  [[nodiscard]] bool is_live() const override { return true; }  // So that a warning shows when all is quiet.
  void consume(const Batch& /*batch*/, const Span& /*span*/) override {}
};

// Sends what `writer`, or some earlier sink, adds to a backlog.
class SendingSink final : public ForwardingSink {
 public:
  using MakeSender = std::function<std::unique_ptr<Sender>(const Recording&)>;

  SendingSink(std::unique_ptr<Sink> writer, MakeSender make_sender)
      : ForwardingSink(std::move(writer)), make_sender_(std::move(make_sender)) {}

  [[nodiscard]] bool takes_marks() const override { return next().takes_marks(); }
  [[nodiscard]] ShardMaker shard_maker() override { return next().shard_maker(); }

  void begin(const Recording& recording) override {
    next().begin(recording);
    if (!sender_) sender_ = make_sender_(recording);
  }
  void finish(const Status& status) override {
    next().finish(status);
    sender_->finish();
  }
  void describe(Status& status) const override {
    next().describe(status);
    if (sender_) std::ranges::copy(sender_->warnings(), std::back_inserter(status.warnings));
  }

 private:
  MakeSender make_sender_;
  std::unique_ptr<Sender> sender_;
};

void send_history(const std::string& path, const Options& options) {
  const std::string in_ring = history::folder_in_ring(path);
  const std::string folder = is_folder(in_ring) ? in_ring : path;
  if (folder != path && !options.quiet)
    say(fmt::format("sending the steps in {}, and not the ring's samples", folder));
  std::set<std::pair<std::uint32_t, Time>> chosen;
  for (const HistoryInput history(folder, options.time); const HistoryInput::Step& step : history.steps()) {
    if (step.chosen) chosen.emplace(step.times.stream, step.times.from);
  }
  Sender::Plan plan =
      plan_for_history(Url::parse(options.outputs.front().path, options.credentials_file), folder);
  plan.bookmark.place = {};
  if (!options.labels.empty()) plan.bookmark.begin_labels(0, labels_to_send(options));
  plan.filter = options.filter;
  plan.wanted = [&](const StepTimes& step) {
    return options.time.empty() || chosen.contains({step.stream, step.from});
  };
  clickhouse::FolderBacklog backlog(folder);
  Sender sender(std::move(plan), backlog);
  sender.finish();
  for (const std::string& warning : sender.warnings()) say_warning(warning);
  if (sender.met_damage())
    throw Error(ExitStatus::damaged_input, folder + " is damaged, and only its intact steps were sent");
}

}  // namespace

void declare_clickhouse(OptionList& list, Options& options) {
  const auto needs_clickhouse = [&options] {
    return reads_fleet(options) || std::ranges::any_of(options.outputs, is_to_clickhouse)
               ? ""
               : "it is for -o clickhouse:URL or -i clickhouse:URL";
  };
  list.begin(Group::input);
  list.value("--credentials", "FILE",
             "ClickHouse's USER:PASSWORD; else CLICKHOUSE_USER and CLICKHOUSE_PASSWORD",
             store_in(options.credentials_file))
      .idle = needs_clickhouse;
  list.begin(Group::filters);
  list.repeated("--label", "KEY=VALUE",
                "Send ClickHouse this label, or read only the hosts that have it; host=NAME too; repeatable",
                [&](const std::string& text) { options.labels.push_back(label_value(text)); })
      .idle = needs_clickhouse;
}

Error url_needs_format(std::string_view option) {
  return {ExitStatus::bad_usage,
          fmt::format("{0} takes a URL only for ClickHouse, as in {0} clickhouse:http://HOST:8123/DATABASE",
                      option)};
}

void check_clickhouse(const Options& options) {
  for (const std::string& input : options.inputs) {
    if (is_fleet(input)) std::ignore = url_of(input, options);
    if (input.starts_with("http://") || input.starts_with("https://")) throw url_needs_format("-i");
  }
  if (reads_fleet(options) && options.follow)
    throw Error(ExitStatus::bad_usage,
                "--follow is for a .tpz or a ring; ask ClickHouse again with --time last:5m");
  const auto output = std::ranges::find_if(options.outputs, is_to_clickhouse);
  if (output == options.outputs.end()) return;
  if (std::ranges::count_if(options.outputs, is_to_clickhouse) > 1)
    throw Error(ExitStatus::bad_usage,
                "give -o clickhouse:URL only once; ClickHouse itself can keep replicas");
  std::ignore = Url::parse(output->path, options.credentials_file);
  std::ignore = labels_to_send(options);
  if (options.history_step > clickhouse::kLongestStep)
    throw Error(ExitStatus::bad_usage, "ClickHouse takes steps of at most a day; shorten --history-step");
  if (!options.pipeline.triggers.rules.empty() && options.outputs.size() == 1)
    say_warning("--trigger does nothing: ClickHouse gets summaries of all the trace");
}

bool is_fleet(std::string_view input) { return input.starts_with("clickhouse:"); }

bool reads_fleet(const Options& options) { return std::ranges::any_of(options.inputs, is_fleet); }

std::unique_ptr<clickhouse::FleetInput> open_fleet(const std::string& input, const Options& options,
                                                   clickhouse::HttpClient::Waiting waiting) {
  return std::make_unique<clickhouse::FleetInput>(
      url_of(input, options),
      clickhouse::FleetInput::Question{options.time, options.labels,
                                       ReportOptions::parse(options.sort, true).labels, std::move(waiting)});
}

std::unique_ptr<Sink> make_clickhouse_output(const OutputSpec& output, const Options& options) {
  const Url url = Url::parse(output.path, options.credentials_file);
  const clickhouse::Labels labels = labels_to_send(options);
  const auto delay_for = [step = options.history_step](const Recording& recording) {
    constexpr std::chrono::nanoseconds kLongest = std::chrono::minutes(1);
    return recording.boot_id.empty() ? std::chrono::nanoseconds() : std::min(step / 4, kLongest);
  };
  const auto ring = std::ranges::find(options.outputs, "ring", &OutputSpec::format);
  if (options.history && ring != options.outputs.end()) {
    const std::string folder = history::folder_in_ring(ring->path);
    const auto backlog = std::make_shared<clickhouse::FolderBacklog>(folder);
    return std::make_unique<SendingSink>(std::make_unique<NoSamples>(), [=](const Recording& recording) {
      Sender::Plan plan = plan_for_history(url, folder);
      plan.folder = folder;
      plan.most_delay = delay_for(recording);
      plan.bookmark.begin_labels(history::last_stream(folder) + 1, labels);
      return std::make_unique<Sender>(std::move(plan), *backlog);
    });
  }

  auto backlog = std::make_unique<clickhouse::MemoryBacklog>(options.pipeline.memory / 4);
  const auto make_sender = [=, &steps = *backlog](const Recording& recording) {
    return std::make_unique<Sender>(
        Sender::Plan{
            .url = url,
            .bookmark = {.labels = {{0, labels}}},
            .most_delay = delay_for(recording),
            .what_remains = "They are lost; with -o ring:DIR and --history SIZE they would wait on disk",
            .how_to_lose_less =
                "they may take a quarter of --memory, or wait on disk with -o ring:DIR and --history SIZE"},
        steps);
  };
  return std::make_unique<SendingSink>(make_summariser(options.history_step, options.stack_depth(),
                                                       options.pipeline.memory, std::move(backlog)),
                                       make_sender);
}

bool sends_histories(const Options& options) {
  return options.outputs.size() == 1 && is_to_clickhouse(options.outputs.front()) && !options.follow &&
         options.listen.empty() && options.stats.empty() && SummaryReaders().needs_samples(options).empty() &&
         std::ranges::all_of(options.inputs, HistoryInput::is_at);
}

void send_histories(const Options& options) {
  for (const std::string& path : options.inputs) send_history(path, options);
  if (!options.quiet) say_what_was_sent();
}

void say_what_was_sent() {
  const clickhouse::Progress& progress = clickhouse::progress();
  if (!progress.in_use) return;
  const std::uint64_t known = progress.known_steps;
  say(fmt::format("sent {} to ClickHouse in {}{}", counted(progress.sent_steps, "step"),
                  format_size(progress.sent_bytes),
                  known == 0 ? "" : fmt::format("; it had {} already", format_count(known))));
}

}  // namespace tracepipe
