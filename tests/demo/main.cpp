#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "tests/demo/machine.hpp"
#include "tests/demo/story/story.hpp"

namespace demo {
namespace {

volatile std::sig_atomic_t interrupted = 0;

void write(std::ostream& out, synth::View bytes) {
  if (!(out << synth::text_of(bytes) << std::flush)) throw std::runtime_error("cannot write the output");
}

// By renaming, since a tracepipe that reads an earlier demo may have the file open.
void install_program(const synth::Program& program, const std::string& symfs) {
  const std::filesystem::path path = symfs + kProgramPath;
  const std::string draft = path.string() + "." + std::to_string(getpid());
  std::filesystem::create_directories(path.parent_path());
  std::ofstream out(draft, std::ios::binary);
  write(out, program.image.bytes("/src/kvserver.c"));
  std::filesystem::rename(draft, path);
}

void record(const Options& options, const synth::Program& program, std::ostream& out) {
  using Clock = std::chrono::steady_clock;
  using std::chrono::nanoseconds;
  const auto start = static_cast<std::uint64_t>(
      nanoseconds(options.live ? Clock::now().time_since_epoch() : std::chrono::seconds(1000)).count());
  Machine machine(options, program, start);
  synth::PerfStream& stream = machine.stream();
  if (options.file) write(out, stream.file_head(false));

  double written = 0;
  const auto done = [&] {
    return interrupted != 0 || (options.megabytes != 0 && written >= options.megabytes * 1e6) ||
           (options.seconds != 0 && static_cast<double>(machine.time() - start) >= options.seconds * 1e9);
  };
  do {
    machine.run_slice();
    if (options.live) std::this_thread::sleep_until(Clock::time_point(nanoseconds(machine.time())));
    const synth::Buffer bytes = options.file ? stream.take_records() : stream.take();
    write(out, bytes);
    written += static_cast<double>(bytes.size());
  } while (!done());

  if (options.file) {
    write(out, stream.file_tail());
    write(out.seekp(0), stream.file_head());
  }
}

int run(int argc, char** argv) {
  const Options options = parse_options(argc, argv);
  if (!options.story.empty() && !options.help) {
    write_story(options.story);
    return 0;
  }
  if (options.help || (options.output == "-" && isatty(STDOUT_FILENO) != 0)) {
    std::cout << kUsage;
    return options.help ? 0 : 2;
  }
  // Like perf, it ends the stream at a whole record when interrupted.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { interrupted = 1; });

  const synth::Program program(1, 0);
  if (!options.symfs.empty()) install_program(program, options.symfs);
  std::ofstream file;
  if (options.output != "-") file.open(options.output, std::ios::binary);
  record(options, program, options.output == "-" ? std::cout : file);
  return 0;
}

}  // namespace
}  // namespace demo

int main(int argc, char** argv) {
  try {
    return demo::run(argc, argv);
  } catch (const std::invalid_argument& error) {
    std::cerr << "tracepipe-demo: " << error.what() << "; see --help\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "tracepipe-demo: " << error.what() << "\n";
    return 1;
  }
}
