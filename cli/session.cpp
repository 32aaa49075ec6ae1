#include "cli/session.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/stop_requests.hpp"
#include "cli/checks/checks.hpp"
#include "cli/clickhouse.hpp"
#include "cli/console.hpp"
#include "cli/history.hpp"
#include "cli/outputs.hpp"
#include "cli/page/web_view.hpp"
#include "cli/paths.hpp"
#include "cli/stats_file.hpp"
#include "cli/summary.hpp"
#include "cli/triggers.hpp"
#include "ingest/gap_advice.hpp"
#include "pipeline/pipeline.hpp"
#include "pipeline/replay.hpp"
#include "sinks/analysis/diff_side.hpp"
#include "sinks/stages/filter_text.hpp"
#include "sinks/stages/period_sampler.hpp"
#include "sinks/stages/trigger/trigger_log.hpp"

namespace tracepipe {
namespace {

using Stdout = SessionPlan::Stdout;

// Whether the writer of a pipe has gone, so that no pause can make it lose data.
bool has_ended(const std::string& input) {
  pollfd ended{.fd = STDIN_FILENO};
  return input == "-" && poll(&ended, 1, 0) == 1 && (ended.revents & POLLHUP) != 0;
}

CodeOptions code_options_of(const Options& options) {
  CodeOptions code = options.code;
  code.jit_memory = options.pipeline.memory / 4;
  if (options.follow || std::ranges::any_of(options.outputs, is_stored)) return code;
  const bool from_files = std::ranges::all_of(options.inputs, [](const std::string& input) {
    struct stat status{};
    const int result = input == "-" ? fstat(STDIN_FILENO, &status) : stat(input.c_str(), &status);
    return result == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
  });
  code.may_wait = [from_files, inputs = options.inputs](std::chrono::nanoseconds waited) {
    if (stop_requested() != Stop::no) return false;
    return from_files || (waited < std::chrono::seconds(2) && std::ranges::all_of(inputs, has_ended));
  };
  return code;
}

class Session {
 public:
  Session(const Options& options, SessionPlan plan)
      : options_(&options),
        plan_(std::move(plan)),
        binaries_(code_options_of(options)),
        control_(options.pipeline),
        filter_(filter_with_times()),
        outputs_(options.pipeline.flush, options.itrace ? options.itrace->text : "", to_text(filter_)) {
    open_outputs();
  }

  ExitStatus run() {
    if (plan_.open_input) replace_stdin(plan_.open_input());
    const auto start = std::chrono::steady_clock::now();
    for (const std::string& path : options_->inputs) {
      try {
        read(resolve_perf_folder(path));
      } catch (const Error& error) {
        note(path, error);
      }
      if (stop_requested() != Stop::no ||
          (!faults_.empty() && faults_.back().status() != ExitStatus::damaged_input))
        break;
    }
    const bool reader_left = outputs_.all_closed() && !outputs_.failure();
    const Status status = outputs_.finish();
    const bool broke_off = status.counters.samples == 0 &&
                           std::ranges::count(faults_, ExitStatus::damaged_input, &Error::status) != 0;
    if (const auto& failure = outputs_.failure(); failure && !(broke_off && failure->lacks_samples()))
      faults_.push_back(*failure);
    if (plan_.after_input) plan_.after_input(faults_);
    if (!outputs_.recordings().empty() && !reader_left)
      conclude(status, std::chrono::steady_clock::now() - start);
    try {
      if (!options_->stats.empty() && !outputs_.recordings().empty())
        write_stats(options_->stats, status, outputs_.tally());
    } catch (const Error& error) {
      faults_.push_back(error);
    }

    ExitStatus worst = ExitStatus::ok;
    for (const Error& fault : faults_) {
      say(fault.what());
      if (worst == ExitStatus::ok || fault.status() < worst) worst = fault.status();
    }
    web_view_.end(faults_);
    return worst;
  }

 private:
  static void replace_stdin(int descriptor) {
    if (descriptor == STDIN_FILENO) return;
    if (dup2(descriptor, STDIN_FILENO) < 0) throw os_error("cannot read the recording", errno);
    close(descriptor);
  }

  // A stored input reads --time itself, and knows more forms of it.
  Filter filter_with_times() {
    Filter filter = options_->filter;
    try {
      if (!options_->time.empty()) std::tie(filter.from, filter.to) = parse_perf_time_range(options_->time);
    } catch (const Error& error) {
      time_needs_stored_input_ = error;
    }
    return filter;
  }

  // They come before the console, which shows what they warn of as they finish.
  void add_checks() {
    warn_of_surprises(*options_, plan_);
    Filter checked = filter_;
    checked.left_out = {};  // Nobody typed that.
    if (plan_.applies_symbols) checked.symbols.clear();
    std::unique_ptr<Sink> names = check_names(plan_);
    if (names) names = filtered(filter_, std::move(names));
    std::array checks{plan_.checks_filter ? check_filter(checked, *options_, summaries_answer_) : nullptr,
                      check_view(*options_, plan_), std::move(names)};
    for (std::unique_ptr<Sink>& check : checks) {
      if (check) outputs_.add(std::move(check), OutputSet::Role::observer);
    }
  }

  void open_outputs() {
    const Options& options = *options_;
    std::optional<Itrace> for_profiles = options.itrace;
    if (for_profiles) for_profiles->call_stack = for_profiles->profile_stack;
    Filter filter = filter_;
    const auto add = [&](std::unique_ptr<Sink> sink, OutputSet::Role role, const std::optional<Itrace>& view,
                         const OutputSpec* output = nullptr) {
      if (view && view->thins_out()) sink = period_sampled(*view, std::move(sink));
      outputs_.add(
          output == nullptr
              ? filtered(filter, std::move(sink))
              : filtered_and_triggered(options, filter, output == options.outputs.data(), std::move(sink)),
          role);
    };
    add_checks();
    if (plan_.use_of_stdout != Stdout::screen) {
      const bool rows_on_terminal =
          isatty(STDOUT_FILENO) != 0 &&
          std::ranges::any_of(options.outputs, [](const OutputSpec& output) { return output.path == "-"; });
      // Beside a pager, a status line would garble the screen just as much.
      const bool status_line = isatty(STDERR_FILENO) != 0 && !options.quiet && !rows_on_terminal &&
                               !plan_.shares_terminal &&
                               (plan_.use_of_stdout != Stdout::rows || stdout_is_file());
      outputs_.add(std::make_unique<Console>(status_line, total_size(options)), OutputSet::Role::observer);
    }
    if (!options.stats.empty()) refuse_unsafe_output({"json", options.stats}, options);
    for (const OutputSpec& output : options.outputs) {
      refuse_unsafe_output(output, options);
      auto [sink, history] = output.format == "ring"
                                 ? make_ring_and_history(output, options)
                                 : std::pair(make_output(output, options), std::unique_ptr<Sink>());
      summary_readers_.add(*sink, "the " + output.format + " output");
      add(std::move(sink), is_stored(output) ? OutputSet::Role::durable : OutputSet::Role::plain,
          find_format(output.format)->kind == OutputFormat::Kind::profile ? for_profiles : options.itrace,
          output.format == kClickHouse ? nullptr : &output);
      if (history) add(std::move(history), OutputSet::Role::durable, for_profiles);
    }
    if (!options.listen.empty() && !plan_.open_input && options.inputs != std::vector<std::string>{"-"})
      outputs_.add(std::make_unique<TriggerLogSink>(), OutputSet::Role::observer);
    for (auto& sink : web_view_.start(options)) {
      summary_readers_.add(*sink, "--listen");
      add(std::move(sink), OutputSet::Role::plain, for_profiles);
    }
    if (plan_.make_observers) {
      for (auto& sink : plan_.make_observers())
        outputs_.add(filtered({.from = filter_.from, .to = filter_.to}, std::move(sink)),
                     OutputSet::Role::observer);
    }
    if (!plan_.make_sinks) return;
    if (plan_.applies_symbols) filter.symbols.clear();
    for (auto& sink : plan_.make_sinks()) {
      summary_readers_.add(*sink, "this command");
      add(std::move(sink), OutputSet::Role::plain, for_profiles);
    }
  }

  void read(const std::string& path) {
    const Options& options = *options_;
    ReplayRequest request{.path = path,
                          .time = options.time,
                          .follow = options.follow,
                          .decodes_kept = plan_.decodes_kept,
                          .code = options.code};
    if (is_folder(path) || is_fleet(path)) {
      request.follow =
          request.follow || (plan_.follows_rings && tpz::TimeSelection(options.time).reaches_future());
      return read_ring(request);
    }
    InputReader input(path);
    const auto opened = std::chrono::steady_clock::now();
    const std::function keep_views_alive = [&] {
      outputs_.status().silent_for =
          std::chrono::floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - opened);
      outputs_.flush_due();
    };
    if (is_tpz(input.peek(kBytesToTellForm,
                          outputs_.has_live_sink() ? keep_views_alive : std::function<void()>{}))) {
      if (path == "-" || !input.size()) request.stream = &input;
      return read_stored(request);
    }
    if (time_needs_stored_input_) throw Error(*time_needs_stored_input_);
    if (const auto fault = run_pipeline(input, options.pipeline, binaries_, control_, outputs_))
      note(path, *fault);
  }

  void read_ring(ReplayRequest request) {
    const SummaryReaders::Result history = summary_readers_.read(request.path, *options_);
    for (const std::string& warning : history.warnings) outputs_.warn(warning);
    for (const std::string& damage : history.damage)
      note(request.path, Error(ExitStatus::damaged_input, damage));
    if (!history.account.empty()) history_accounts_.push_back(history.account);
    summaries_answer_ = summaries_answer_ || history.samples.value_or(0) != 0;
    request.summarised = history.summarised;
    if (history.has_ring) {
      read_stored(request);
    } else {
      outputs_.begin(history.recording, false);
    }
    if (history.unfiltered && plan_.checks_filter && outputs_.status().counters.samples == 0) {
      for (const std::string& reason : why_no_summary_matches(*history.unfiltered, options_->filter))
        outputs_.warn(reason);
      summaries_answer_ = true;
    }
  }

  void read_stored(const ReplayRequest& request) {
    stored_.push_back(replay(request, options_->pipeline, binaries_, outputs_));
    for (const std::string& damage : stored_.back().damage)
      note(request.path, Error(ExitStatus::damaged_input, damage));
  }

  void note(const std::string& path, const Error& error) {
    const bool ambiguous =
        options_->inputs.size() > 1 && std::string_view(error.what()).find(path) == std::string_view::npos;
    faults_.push_back(ambiguous ? Error(error.status(), path + ": " + error.what()) : error);
  }

  void conclude(const Status& status, std::chrono::nanoseconds elapsed) {
    const Tally& tally = outputs_.tally();
    if (plan_.use_of_stdout == Stdout::screen) Console(false, std::nullopt).finish(status);
    if (plan_.conclude) return plan_.conclude(outputs_, status, stored_);
    for (const std::string& warning : binaries_.take_warnings()) say_warning(warning);
    for (const std::string& warning : decoding_warnings(status, tally)) say_warning(warning);
    if (!options_->quiet) {
      for (const std::string& line : history_accounts_) say(line);
      if (history_accounts_.empty() || status.counters.input_bytes != 0) {
        for (const std::string& line : summary_lines(status, *options_, elapsed)) say(line);
      }
      say_what_was_sent();
    }
    if (nothing_decoded(status.counters)) {
      faults_.emplace_back(ExitStatus::damaged_input, "none of the trace could be decoded; its gaps are " +
                                                          format_gaps(status.counters.gaps) + ". " +
                                                          advice_for(status.counters.gaps));
    }
  }

  [[nodiscard]] bool nothing_decoded(const Counters& counters) const {
    const auto any = [&counters](std::initializer_list<GapCause> causes) {
      return std::ranges::any_of(causes, [&](GapCause cause) { return counters.gaps[raw(cause)] != 0; });
    };
    using enum GapCause;
    // Stored samples of a period are all that is left of their flow.
    const std::uint64_t decoded =
        counters.instructions + counters.spe_records + (stored_.empty() ? 0 : counters.pmu_samples);
    const bool put_aside = (stored_.empty() && counters.deferred_bytes != 0) || counters.dropped_bytes != 0;
    return decoded == 0 && !put_aside &&
           any({missing_binary, no_code, wrong_code, unknown_source, bad_packet, no_sync, missing_bytes,
                partial_record});
  }

  const Options* options_;
  SessionPlan plan_;
  BinaryStore binaries_;
  PerfControl control_;
  std::optional<Error> time_needs_stored_input_;
  Filter filter_;
  bool summaries_answer_ = false;
  WebView web_view_;
  OutputSet outputs_;
  SummaryReaders summary_readers_;
  std::vector<std::string> history_accounts_;
  std::vector<StoredReadResult> stored_;
  std::vector<Error> faults_;
};

// The settings that follow from several options.
void settle_pipeline(Options& options) {
  PipelineSettings& pipeline = options.pipeline;
  pipeline.trust_timestamps =
      pipeline.trust_timestamps || (options.itrace && options.itrace->trust_timestamps);
  pipeline.ignore_timestamps = options.itrace && options.itrace->ignore_timestamps;
  const bool stores = std::ranges::any_of(options.outputs, is_stored);
  pipeline.keep_missing = pipeline.keep_missing && stores;
  if (!stores && (pipeline.defer || pipeline.overload == OverloadPolicy::defer))
    throw Error(ExitStatus::bad_usage, "deferred trace needs somewhere to go: add a .tpz or a ring with -o");
  if (pipeline.commit_every.count() != 0 && pipeline.control.empty())
    throw Error(ExitStatus::bad_usage, "--commit-every needs --control");
}

}  // namespace

ExitStatus run_session(Options options, SessionPlan plan) {
  refuse_shared_paths(options.outputs,
                      plan.use_of_stdout == Stdout::at_end || plan.use_of_stdout == Stdout::screen);
  // It sends what the history has written.
  std::ranges::stable_partition(options.outputs,
                                [](const OutputSpec& output) { return output.format != kClickHouse; });
  settle_triggers(options);
  settle_pipeline(options);
  if (plan.open_input) {
    options.inputs = {"-"};
  } else {
    settle_inputs(options);
  }
  return Session(options, std::move(plan)).run();
}

SessionPlan plan_for(std::unique_ptr<Sink> sink) {
  const auto sinks = std::make_shared<std::vector<std::unique_ptr<Sink>>>();
  sinks->push_back(std::move(sink));
  return {.use_of_stdout = Stdout::at_end, .make_sinks = [sinks] { return std::move(*sinks); }};
}

SessionPlan plan_for(const DiffGatherer& gatherer) {
  SessionPlan plan = plan_for(gatherer.counter());
  plan.make_observers = [&gatherer] {
    std::vector<std::unique_ptr<Sink>> sinks;
    sinks.push_back(gatherer.timer());
    return sinks;
  };
  return plan;
}

ExitStatus run_session(const Options& options, std::unique_ptr<Sink> sink) {
  return run_session(options, plan_for(std::move(sink)));
}

}  // namespace tracepipe
