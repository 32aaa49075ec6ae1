#include "tests/demo/options.hpp"

#include <cstdlib>
#include <stdexcept>

namespace demo {

const char* const kUsage = R"(Writes a made-up perf recording of a made-up AArch64 program.

  tracepipe-demo --kind etm --symfs demo | tracepipe script --symfs demo

  --story DIR          Instead, put the shop of the guides in DIR, with its source and recordings of it
  --kind etm|spe|brbe  CoreSight trace, SPE records, or samples with branch stacks (etm)
  --symfs DIR          Write the program to DIR/usr/bin/kvserver; it is the same for all options
  -o FILE              Where the recording goes (stdout)
  --size MB            Stop after so many million bytes (4; with --live or --seconds, no limit)
  --seconds S          Stop after so much recorded time
  --live               Keep pace with the clock, until interrupted
  --rate MB            Million bytes of trace per recorded second (100 per CPU; with --live, 1 in all)
  --seed N             Another run of the program (1)
  --cpus N             1 to 256 (4)
  --processes N        1 to 10000, each at its own address (4); threads make up for fewer than CPUs
  --churn PERCENT      The share of time slices after which a process exits and another starts (2)
  --fragment BYTES     Trace per time slice and AUX record (65536; with --live, 8192)
  --dense              An ETM timestamp after every atom packet, as Linux asks for (the default)
  --sparse             One every few hundred bytes
  --cycle-counts       ETM with cycle counts
  --return-stack       ETM with a return stack, which leaves out the addresses of most returns
  --jit                The program is JIT code, with a jitdump for each process in DIR/tmp; needs --symfs
  --loads N            With --jit: so many more loads in each process, of code that never runs (0)
  --reuse PERCENT      The share of those that replace an earlier one (0)
  --raw                ETE from TRBE, with no frames
  --framed             ETMv4 in formatter frames (the default)
  --file               A perf.data file, which perf can decode; needs -o
  --pipe               A pipe stream (the default)
)";

namespace {

double number_in(const std::string& name, const std::string& text, double least, double most) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(value >= least && value <= most)) {
    throw std::invalid_argument("'" + text + "' is no value for " + name);
  }
  return value;
}

Kind kind_named(const std::string& name) {
  if (name == "etm") return Kind::etm;
  if (name == "spe") return Kind::spe;
  if (name == "brbe") return Kind::brbe;
  throw std::invalid_argument("--kind is etm, spe or brbe, not '" + name + "'");
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options{.fragment = 0};
  for (int index = 1; index < argc; ++index) {
    const std::string name = argv[index];
    const auto text = [&]() -> std::string {
      if (++index == argc) throw std::invalid_argument(name + " needs a value");
      return argv[index];
    };
    const auto number = [&](double least, double most) { return number_in(name, text(), least, most); };

    if (name == "--kind") {
      options.kind = kind_named(text());
    } else if (name == "--symfs") {
      options.symfs = text();
    } else if (name == "--story") {
      options.story = text();
    } else if (name == "-o") {
      options.output = text();
    } else if (name == "--size") {
      options.megabytes = number(0.001, 1e9);
    } else if (name == "--seconds") {
      options.seconds = number(1e-6, 1e9);
    } else if (name == "--rate") {
      options.rate = number(0.001, 1e6);
    } else if (name == "--seed") {
      options.seed = static_cast<std::uint64_t>(number(0, 1e15));
    } else if (name == "--cpus") {
      options.cpus = static_cast<int>(number(1, 256));
    } else if (name == "--processes") {
      options.processes = static_cast<int>(number(1, 10'000));
    } else if (name == "--churn") {
      options.churn = static_cast<std::uint32_t>(number(0, 100));
    } else if (name == "--fragment") {
      options.fragment = static_cast<std::size_t>(number(64, 1U << 30U));
    } else if (name == "--dense" || name == "--sparse") {
      options.timestamps = name == "--dense" ? Timestamps::dense : Timestamps::sparse;
    } else if (name == "--cycle-counts") {
      options.cycle_counts = true;
    } else if (name == "--return-stack") {
      options.return_stack = true;
    } else if (name == "--raw" || name == "--framed") {
      options.raw = name == "--raw";
    } else if (name == "--file" || name == "--pipe") {
      options.file = name == "--file";
    } else if (name == "--jit") {
      options.jit = true;
    } else if (name == "--loads") {
      options.loads = static_cast<std::uint32_t>(number(0, 1e7));
    } else if (name == "--reuse") {
      options.reuse = static_cast<std::uint32_t>(number(0, 100));
    } else if (name == "--live") {
      options.live = true;
    } else if (name == "--help" || name == "-h") {
      options.help = true;
    } else {
      throw std::invalid_argument("unknown option " + name);
    }
  }
  if (options.file && options.output == "-") throw std::invalid_argument("--file needs -o FILE");
  if (options.jit && options.symfs.empty()) throw std::invalid_argument("--jit needs --symfs DIR");
  if (options.fragment == 0) options.fragment = options.live ? 8192 : 65536;
  if (options.rate == 0) options.rate = options.live ? 1 : 100 * options.cpus;
  if (options.megabytes == 0 && options.seconds == 0 && !options.live) options.megabytes = 4;
  return options;
}

}  // namespace demo
