#include "cli/command.hpp"
#include "cli/recording.hpp"

namespace tracepipe {
namespace {

class RecordCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "record",
            .summary = "Start perf with the best trace that the machine has, and store it",
            .usage = "[OPTIONS] [-- COMMAND...]",
            .description =
                "Records a command, running processes (-p), some CPUs (-C) or, with none of these, the whole "
                "machine. "
                "A command keeps its input and output, and its exit status is passed on.",
            .examples = R"(tracepipe record -- ./app
tracepipe record --trace spe -p 1234 -- sleep 10
tracepipe record -a -o ring:trace --max-size 512M --history 64M
tracepipe record --filter parse_request -- ./app
tracepipe record --trigger 'handle_request>2ms' -o ring:flight -- ./app
tracepipe record --snapshot -o crash.tpz -- ./app
tracepipe record --host root@board -- ./app)",
            .operands = Operands::program,
            .default_output = "tracepipe.tpz"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    recording_.declare(list);
    list.show({output, rows, code, filters, bounds, capture, live});
    for (const char* name : {"--itrace", "--stats", "--quiet"}) list.show(name);
  }

  ExitStatus run(Options& options) override { return recording_.run(options, {}); }

 private:
  RecordingOptions recording_;
};

}  // namespace

std::unique_ptr<Command> record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace tracepipe
