#include "cli/shared_options.hpp"

#include <sched.h>

#include <algorithm>

#include "base/names.hpp"
#include "cli/clickhouse.hpp"
#include "cli/option_values.hpp"
#include "cli/outputs.hpp"
#include "cli/triggers.hpp"
#include "store/history/folder_writer.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using Text = const std::string&;

// The reader and the writer need cores too, and so does whatever is being traced.
unsigned default_workers() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return static_cast<unsigned>(std::clamp(cores / 2, 1, 8));
}

// For Option::idle: the option acts only on outputs of these formats.
std::function<std::string()> needs_output(const Options& options, std::string_view formats, std::string why) {
  return [&options, names = split_list(formats), why = std::move(why)] {
    const bool acts = std::ranges::any_of(options.outputs, [&](const OutputSpec& output) {
      return std::ranges::count(names, output.format) != 0;
    });
    return acts ? "" : why;
  };
}

void declare_input(OptionList& list, Options& options) {
  list.begin(Group::input);
  list.repeated("-i,--input", "PATH",
                "A perf stream, perf.data, .tpz, ring or clickhouse:URL; repeatable; - is stdin",
                append_to(options.inputs));
  list.value("--itrace", "LETTERS",
             "b c r: branches, calls, returns; iN: every Nth instruction; l g: branch and call stacks; "
             "f m t a M: SPE classes; o: every SPE record; e: gaps",
             [&](Text text) { options.itrace = Itrace::parse(text); });
  list.flag("--follow", "Keep reading a .tpz or a ring as it grows", turn_on(options.follow));
  list.value("--stats", "FILE", "Write all counters as JSON at exit", store_in(options.stats));
  list.flag("-q,--quiet", "No status line and no summary", turn_on(options.quiet));
}

void declare_output(OptionList& list, Options& options, std::string_view default_format) {
  list.begin(Group::output);
  list.repeated(
      "-o,--output", "[FORMAT:]PATH",
      "Repeatable; - is stdout. The format is " + listed(format_names()) + "; by default from the suffix",
      [&options, default_format](Text text) {
        options.outputs.push_back(output_value(text, default_format));
      });
  list.value("--binary", "PATH", "The program that autofdo, profgen, bolt or lcov describes",
             store_in(options.binary))
      .idle = needs_output(options, "autofdo,profgen,bolt,lcov",
                           "it is for an autofdo, profgen, bolt or lcov output");
  list.value("--rotate", "TIME", "How long each file of a parquet folder covers (1m)",
             [&](Text text) { options.rotate = duration_value("--rotate", text, 1ms); })
      .idle =
      needs_output(options, "parquet", "it is for a folder of Parquet files, as in -o parquet:FOLDER/");

  list.begin(Group::rows);
  list.list("-F,--fields", "A,B,C", "Columns of text, csv, jsonl and parquet", append_to(options.fields))
      .idle = needs_output(options, "text,csv,jsonl,parquet",
                           "it chooses the columns of a text, csv, jsonl or parquet output");
  list.value("--last", "N", "Only each thread's final N branches",
             [&](Text text) { options.last = count_value("--last", text); })
      .idle = needs_output(options, "text,csv,jsonl,parquet,perf",
                           "it is for rows, as `tracepipe script` prints them");
}

void declare_code(OptionList& list, CodeOptions& code) {
  list.begin(Group::code);
  list.repeated("--symfs", "DIR", "Look for binaries here, by path and by build id; repeatable",
                append_to(code.symfs));
  list.value("-k,--vmlinux", "FILE", "The kernel image", store_in(code.vmlinux));
  list.value("--kcore", "FILE", "The kernel's code as it ran", store_in(code.kcore));
  list.value("--kallsyms", "FILE", "The kernel's symbols", store_in(code.kallsyms));
  list.flag("--inline", "Show inlined functions as frames of their own", turn_on(code.inlined));
}

void declare_filters(OptionList& list, Options& options) {
  Filter& filter = options.filter;
  list.begin(Group::filters);
  list.list("--pid", "PIDS", "Only these processes",
            [&](Text text) { filter.pids.push_back(Pid{id_value("--pid", text)}); });
  list.list("--tid", "TIDS", "Only these threads",
            [&](Text text) { filter.tids.push_back(Tid{id_value("--tid", text)}); });
  list.list("-C,--cpu", "CPUS", "Only these CPUs, such as 0-3,8",
            [&](Text text) { std::ranges::copy(cpu_range_value(text), std::back_inserter(filter.cpus)); });
  list.list("-c,--comm,--comms", "NAMES", "Only threads with these names", append_to(filter.comms));
  list.list("-d,--dso,--dsos", "NAMES", "Only code in these binaries, by path or file name",
            append_to(filter.dsos));
  list.list("-S,--symbols", "NAMES", "Only code in these functions; * matches", append_to(filter.symbols));
  list.list("--cgroup,--cgroups", "PATHS", "Only these cgroups and those below them; * matches",
            append_to(filter.cgroups));
  list.list("--container,--containers", "NAMES", "Only these containers, pods or systemd units; * matches",
            append_to(filter.containers));
  list.value(
      "--time", "FROM,TO",
      "Or START+LENGTH. perf's seconds; for stored input also the wall clock, as in 03:12+5m, or last:5m",
      store_in(options.time));
}

void declare_bounds(OptionList& list, PipelineSettings& pipeline) {
  list.begin(Group::bounds);
  list.value("--window", "TIME", "How long samples wait for other CPUs' (2s); inf: as memory allows",
             [&](Text text) {
               pipeline.window =
                   lower_case(text) == "inf" ? kEndOfTime : Time(duration_value("--window", text, 0s));
             });
  list.value("--time-resolution", "TIME",
             "Keep an ETM timestamp once time has moved this far (100ns); 0: all",
             [&](Text text) { pipeline.resolution = Time(duration_value("--time-resolution", text, 0s)); });
  list.value("--memory", "SIZE", "The budget for everything in flight (256M)",
             [&](Text text) { pipeline.memory = size_value("--memory", text, std::uint64_t{1} << 20U); });
  pipeline.workers = default_workers();
  list.value("-j,--jobs", "N", "The most workers; they start as the load asks (half the cores, at most 8)",
             [&](Text text) { pipeline.workers = count_value("-j", text, 1, 256); });
  list.value("--decoder", "ENGINE", "The ETM engine: auto, native or opencsd", [&](Text text) {
    pipeline.engine = choice_value<EngineChoice>("--decoder", text, {"auto", "native", "opencsd"});
  });
}

void declare_capture(OptionList& list, Options& options) {
  PipelineSettings& pipeline = options.pipeline;
  const auto needs_ring = needs_output(
      options, "ring", "it limits only a ring, and there is none; write one with -o ring:FOLDER");
  list.begin(Group::capture);
  list.value("--max-size", "SIZE", "A ring's limit (512M)",
             [&](Text text) { options.max_size = size_value("--max-size", text, 1); })
      .idle = needs_ring;
  list.value("--max-age", "TIME", "Delete what is older from a ring",
             [&](Text text) { options.max_age = duration_value("--max-age", text, 1s); })
      .idle = needs_ring;
  list.value("--history", "SIZE",
             "Also keep a summary of each step of time in the ring's folder, under this limit",
             [&](Text text) { options.history = size_value("--history", text, history::kLeastCap); })
      .idle = needs_output(options, "ring",
                           "it is kept beside a ring, and there is none; write one with -o ring:FOLDER");
  list.value("--history-step", "TIME", "The length of a step (1m)",
             [&](Text text) { options.history_step = duration_value("--history-step", text, 1ms); })
      .idle = [&options,
               sends = needs_output(options, kClickHouse, "it needs --history or -o clickhouse:URL")] {
    return options.history ? "" : sends();
  };
  list.value("--flush", "TIME", "How often output is made readable, and stored output synced (1s)",
             [&](Text text) { pipeline.flush = duration_value("--flush", text, 1ms); });
  list.value("--control", "FIFO[,ACK]", "perf's control FIFO, to make it deliver every --flush",
             store_in(pipeline.control));
  list.value("--commit-every", "TIME", "With --control: disable and enable perf, so that quiet CPUs deliver",
             [&](Text text) { pipeline.commit_every = duration_value("--commit-every", text, 10ms); });
  list.value("--on-overload", "POLICY", "When decoding falls behind: block (default), defer or drop",
             [&](Text text) {
               pipeline.overload =
                   choice_value<OverloadPolicy>("--on-overload", text, {"block", "defer", "drop"});
             });
  list.flag("--defer", "Store all ETM trace undecoded, to decode it on reading", turn_on(pipeline.defer));
  list.flag("--no-keep", "Do not store the raw trace that met a missing binary",
            [&] { pipeline.keep_missing = false; });
  declare_triggers(list, options);
}

void declare_tables(OptionList& list, Options& options) {
  list.begin(Group::tables);
  list.value("--format", "FORMAT", "text (default), csv or json", [&](Text text) {
    options.format = choice_value<TableFormat>("--format", text, {"text", "csv", "json"});
  });
  list.flag("--stdio", "Taken for perf's sake: tables are plain text anyway", [] {});
  list.value("--limit", "N", "Rows per table; 0 for all",
             [&](Text text) { options.limit = count_value("--limit", text); });

  list.begin(Group::sorting);
  list.list("-s,--sort", "KEYS", "What the rows are, such as symbol, dso, comm, pid, cpu, time",
            append_to(options.sort));
  list.value("--time-quantum", "TIME", "The length of a row with --sort time (100ms)",
             [&](Text text) { options.time_quantum = duration_value("--time-quantum", text, 1ns); });
}

void declare_live(OptionList& list, Options& options) {
  list.begin(Group::live);
  list.value("--listen", "[HOST:]PORT", "Serve the live page, /metrics and pprof; a bare port is loopback",
             store_in(options.listen));
  list.value("--token-file", "FILE", "The bearer token, which any address but loopback needs",
             store_in(options.token_file));
  list.flag("--no-auth", "Serve on any address with no token", turn_on(options.no_auth));
}

}  // namespace

void declare_shared_options(OptionList& list, Options& options, const CommandInfo& command) {
  declare_input(list, options);
  declare_output(list, options, command.default_format);
  declare_tables(list, options);
  declare_code(list, options.code);
  list.repeated("--source-dir", "DIR", "Look for source files here, for annotate, top and lcov; repeatable",
                append_to(options.source_folders));
  declare_filters(list, options);
  declare_clickhouse(list, options);
  declare_bounds(list, options.pipeline);
  declare_capture(list, options);
  declare_live(list, options);
  list.begin(Group::own);
}

std::string_view title_of(Group group) {
  switch (group) {
    case Group::own:
      return "Options";
    case Group::input:
      return "Input";
    case Group::output:
    case Group::rows:
      return "Output";
    case Group::code:
      return "Code and symbols";
    case Group::filters:
      return "Filters";
    case Group::bounds:
      return "Bounds";
    case Group::capture:
      return "Continuous capture";
    case Group::tables:
    case Group::sorting:
      return "Tables";
    case Group::live:
      return "Live page and metrics";
  }
  return {};
}

bool acts_in_any_session(Group group) { return group != Group::tables && group != Group::sorting; }

}  // namespace tracepipe
