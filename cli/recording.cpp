#include "cli/recording.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/names.hpp"
#include "base/units.hpp"
#include "cli/console.hpp"
#include "cli/option_values.hpp"
#include "cli/outputs.hpp"
#include "record/device_files.hpp"
#include "record/jvm_maps.hpp"
#include "record/recorder.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using Text = const std::string&;

bool stdin_has_data() {
  struct stat about{};
  return fstat(STDIN_FILENO, &about) == 0 && !S_ISCHR(about.st_mode);
}

bool writes_to_stdout(const Options& options) {
  return std::ranges::count(options.outputs, "-", &OutputSpec::path) != 0;
}

CommandStreams streams_for_command(const Options& options, bool screen_is_taken) {
  CommandStreams streams;
  if (screen_is_taken || writes_to_stdout(options)) streams.out = STDERR_FILENO;
  for (int* stream : {&streams.in, &streams.out, &streams.errors}) {
    if (screen_is_taken && isatty(*stream) != 0) *stream = Launch::kNothing;
  }
  return streams;
}

std::string target_of(const RecordRequest& request) {
  if (!request.pids.empty()) {
    Words pids;
    for (const Pid pid : request.pids) pids.push_back(std::to_string(raw(pid)));
    return (pids.size() == 1 ? "process " : "processes ") + listed(pids, "and");
  }
  if (!request.cpu_wide()) return request.command.front();
  if (!request.cgroup.empty()) return "the cgroup " + request.cgroup;
  return request.cpus.empty() ? "all CPUs"
                              : (request.cpus.size() == 1 ? "CPU " : "CPUs ") + format_cpus(request.cpus);
}

Words announcement(const RecordRequest& request, const Host& host, const Machine& machine, const Plan& plan) {
  Words lines{fmt::format("recording {}{} with {}", target_of(request),
                          host.is_remote() ? " on " + host.name() : "", plan.description)};
  if (request.trace == Trace::automatic && request.events.empty() && machine.spe.empty() &&
      !machine.etm.usable())
    lines.push_back(host.name() + " has neither ETM nor SPE; `tracepipe doctor` says why");
  lines.insert(lines.end(), plan.notes.begin(), plan.notes.end());
  return lines;
}

void settle_pipeline(PipelineSettings& pipeline, const RecordRequest& request, const Machine& machine,
                     const Recorder& recorder, bool live) {
  pipeline.control = recorder.control_path();
  if (pipeline.control.empty() && pipeline.commit_every != 0s)
    throw Error(ExitStatus::bad_usage,
                "--commit-every needs perf 5.12 or later, and this is " + machine.perf_text);
  // A CPU that is watched as a whole keeps its trace until half its ring is full, however long that takes.
  if (pipeline.commit_every == 0s && (request.cpu_wide() || live) && !request.snapshot &&
      !pipeline.control.empty())
    pipeline.commit_every = 1s;
  // This perf does end when it is asked to, and all that it holds is wanted.
  pipeline.drain_time = 24h;
  // Old releases of perf do not pass on what sysfs says.
  pipeline.trust_timestamps = machine.etm.counts_system_timer;
}

}  // namespace

void HostOptions::declare(OptionList& list) {
  list.value("--host", "USER@HOST", "Run perf on a device, over ssh", store_in(destination));
  list.value("--ssh", "COMMAND", "With --host: ssh and its options, such as 'ssh -p 2222'", store_in(ssh))
      .idle = [this] { return destination.empty() ? "it goes with --host" : ""; };
  list.value("--perf", "PROGRAM", "The perf to run (perf)", store_in(perf));
}

void RecordingOptions::declare(OptionList& list) {
  OptionList own;
  RecordRequest& request = request_;
  own.flag("-a,--all-cpus", "Record every CPU", turn_on(request.all_cpus));
  own.list("-p", "PIDS", "Record these running processes",
           [&](Text text) { request.pids.push_back(Pid{id_value("-p", text)}); });
  own.value("-G", "CGROUP", "Record only while this cgroup runs", store_in(request.cgroup));
  own.value("--trace", "KIND", "auto (default), etm, spe, branches or samples", [&](Text text) {
    request.trace = choice_value<Trace>("--trace", text, {"auto", "etm", "spe", "branches", "samples"});
  });
  own.repeated("-e,--event", "EVENT", "An event as perf names it, in place of --trace",
               append_to(request.events));
  own.flag("-g", "Record call chains", turn_on(request.call_chains));
  own.value("--call-graph", "METHOD", "The same, by fp, or by dwarf for code without frame pointers",
            [&](Text text) {
              request.call_chains = true;
              request.call_chain_method = text;
            });
  own.flag("-d", "Record data addresses, and the mappings that name them", turn_on(request.data_mappings));
  own.value("-c,--count", "N", "Take one sample in N operations or events",
            [&](Text text) { request.period = count_value("-c", text, 1); });
  own.value("--freq", "HZ", "Take so many samples a second",
            [&](Text text) { request.frequency = count_value("--freq", text, 1); });
  own.repeated("--filter", "FUNCTION[@FILE]",
               "ETM: trace only this function, without its callees; repeatable",
               append_to(request.address_filters));
  own.flag("-S,--snapshot", "Keep only the trace before the end, and before each SIGUSR2",
           turn_on(request.snapshot));
  own.value("-m,--mmap-pages", "DATA[,TRACE]", "The size of each CPU's rings, as perf takes it",
            store_in(request.rings));
  own.flag("--no-jvm-maps", "Do not ask JVMs for the names of their compiled code", turn_on(leave_jvms_));
  host_.declare(own);
  own.repeated("--perf-option", "WORD", "One more word for perf record; repeatable",
               append_to(request.perf_options));
  own.flag("--dry-run", "Print the perf command, and record nothing", turn_on(dry_run_));

  for (const Option& option : own.all()) {
    std::string names;
    for (const std::string& name : option.names) names.append(names.empty() ? "" : ",").append(name);
    Option& added = list.value(names, option.value_name, option.help, [this, take = option.take](Text text) {
      given_ = true;
      take(text);
    });
    added.form = option.form;
    added.idle = option.idle;
  }
}

bool RecordingOptions::is_wanted(const Options& options) const {
  if (!options.program.empty()) return true;
  const bool has_input = !options.inputs.empty() || stdin_has_data();
  if (given_ && options.inputs.empty() && has_input) {
    throw Error(
        ExitStatus::bad_usage,
        "stdin is a pipe or a file, so it is read as the recording. To record instead, add </dev/null");
  }
  return given_ || (!has_input && !options.filter.cpus.empty());
}

void RecordingOptions::settle_request(Options& options) {
  const auto refuse = [](bool holds, const char* message) {
    if (holds) throw Error(ExitStatus::bad_usage, message);
  };
  RecordRequest& request = request_;
  request.command = options.program;
  request.perf = host_.perf;
  request.on_device = !host_.destination.empty();
  request.cpus = options.filter.cpus;
  if (request.pids.empty() && request.command.empty() && !request.all_cpus && request.cgroup.empty())
    std::swap(request.pids, options.filter.pids);
  request.goes_on_for_days = std::ranges::count(options.outputs, "ring", &OutputSpec::format) != 0;
  for (const TriggerRule& rule : options.pipeline.triggers.rules) {
    if (rule.cause == Trigger::Cause::signal || options.outputs.empty()) continue;
    request.flow_trigger = rule.function.empty() ? "fault" : rule.function;
    request.times_calls = request.times_calls || rule.cause == Trigger::Cause::slow_call;
  }
  request.time_resolution = options.pipeline.resolution;
  request.trust_timestamps = options.itrace && options.itrace->trust_timestamps;
  request.ignore_timestamps = options.itrace && options.itrace->ignore_timestamps;

  refuse(!options.inputs.empty() || options.follow,
         "give a recording to read or something to record, not both");
  refuse(!options.pipeline.control.empty(), "--control is for a perf that you start yourself; leave it out");
  refuse(!request.pids.empty() && (request.all_cpus || !request.cgroup.empty()), "give -p, or else -a or -G");
  refuse(!request.events.empty() && request.trace != Trace::automatic, "give -e or --trace, not both");
  refuse(request.period && request.frequency, "give -c or --freq, not both");
  refuse(std::ranges::any_of(options.fields,
                             [](Text field) { return !field.empty() && std::isdigit(field.front()) != 0; }),
         "-F chooses fields; the rate of samples is --freq");
}

ExitStatus RecordingOptions::run(Options& options, SessionPlan plan) {
  settle_request(options);
  const Host host(host_.destination, host_.ssh);
  const Machine machine = survey(host, request_.perf);
  Recorder recorder(host, machine, request_);
  const auto announce = [&] {
    return options.quiet ? Words{} : announcement(request_, host, machine, recorder.plan());
  };
  if (dry_run_) {
    for (Text line : announce()) say(line);
    const std::string perf = shell_line(recorder.plan().perf) +
                             (request_.command.empty() ? "" : " -- " + shell_line(request_.command));
    fmt::print("{}\n",
               host.is_remote() ? host_.ssh + " " + shell_line({"-T", host.destination(), perf}) : perf);
    return ExitStatus::ok;
  }

  const bool has_screen = plan.use_of_stdout == SessionPlan::Stdout::screen;
  // SPE can take minutes to fill its ring, and a signal's window should not wait for that.
  const bool awaits_signal =
      options.pipeline.triggers.has(Trigger::Cause::signal) && recorder.plan().trace == Trace::spe;
  settle_pipeline(options.pipeline, request_, machine, recorder,
                  has_screen || !options.listen.empty() || awaits_signal);
  const auto own_processes = std::make_shared<std::vector<Pid>>();
  if (request_.cpu_wide() && !host.is_remote()) options.filter.left_out = own_processes;
  std::optional<DeviceFiles> files;
  if (host.is_remote()) {
    files.emplace(host);
    options.code.symfs.push_back(files->symfs());
    options.code.fetch = [&files](const MappingRequest& mapping) { return files->fetch(mapping); };
    if (options.code.kallsyms.empty() && options.code.kcore.empty() && machine.permissions.kernel())
      options.code.kallsyms = files->fetch_kallsyms();
  }
  if (request_.snapshot) recorder.pass_on_snapshot_signal();

  Words unsaid;  // Until the screen is free.
  const auto say_all = [&unsaid] {
    for (Text line : std::exchange(unsaid, {})) say(line);
  };
  std::optional<JvmMaps> jvms;
  int command_status = 0;
  plan.shares_terminal = !request_.command.empty() || request_.snapshot;
  plan.open_input = [&] {
    for (Text failure :
         recorder.start(streams_for_command(options, has_screen), growing_paths(options.outputs)))
      unsaid.push_back("warning: " + failure);
    *own_processes = {Pid{getpid()}, recorder.perf().pid()};
    if (!host.is_remote() && !leave_jvms_) jvms.emplace(request_, recorder.perf().pid());
    std::ranges::move(announce(), std::back_inserter(unsaid));
    if (!has_screen) say_all();
    return fcntl(recorder.perf().recording(), F_DUPFD_CLOEXEC, 0);
  };
  plan.after_input = [&](std::vector<Error>& faults) {
    jvms.reset();
    const Recorder::Ending ending = recorder.finish();
    for (Text warning : ending.warnings) unsaid.push_back("warning: " + warning);
    say_all();
    if (ending.fault) faults.push_back(*ending.fault);
    command_status = ending.command_status;
  };
  const ExitStatus own = run_session(options, std::move(plan));
  return command_status == 0 || own == ExitStatus::system_failed ? own
                                                                 : static_cast<ExitStatus>(command_status);
}

}  // namespace tracepipe
