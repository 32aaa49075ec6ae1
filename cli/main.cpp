#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/stop_requests.hpp"
#include "cli/command_line.hpp"
#include "cli/console.hpp"
#include "cli/heap.hpp"

namespace tracepipe {
namespace {

// Or the next files to be opened would get their numbers.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void prepare_process(std::uint64_t memory) {
  // Writes then fail with EPIPE and EFBIG, and each output deals with that.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  catch_stop_signals();
  prepare_heap(memory);
}

ExitStatus run(std::span<const char* const> arguments) {
  fill_closed_streams();
  Options options;
  const std::unique_ptr<Command> command = parse_command_line(arguments, options);
  if (!command) return ExitStatus::ok;
  prepare_process(options.pipeline.memory);
  return command->run(options);
}

}  // namespace
}  // namespace tracepipe

int main(int argc, char** argv) {
  using namespace tracepipe;
  try {
    return raw(run({argv, static_cast<std::size_t>(argc)}));
  } catch (const Error& error) {
    say(error.what());
    return raw(error.status());
  } catch (const std::bad_alloc&) {
    say("out of memory; lower --memory or -j");
  } catch (const std::exception& error) {
    say(error.what());
  }
  return raw(ExitStatus::system_failed);
}
