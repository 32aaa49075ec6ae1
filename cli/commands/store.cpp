// The bare command.
#include "cli/clickhouse.hpp"
#include "cli/command.hpp"
#include "cli/session.hpp"

namespace tracepipe {
namespace {

class StoreCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "",
            .summary = "Store the samples; in tracepipe.tpz unless -o is given",
            .usage = "[COMMAND] [OPTIONS] [PATH...]",
            .description = "Decodes Arm CoreSight (ETM, ETE) and SPE trace from perf while it is recorded.",
            .examples = R"(perf record -e cs_etm//u --buildid-mmap -o - -- ./app | tracepipe
perf record -e arm_spe// --buildid-mmap -a -o - | tracepipe top
perf record -e arm_spe// --buildid-mmap -a -o - | tracepipe -o ring:trace --max-size 512M
tracepipe report --sort dso,symbol
tracepipe perf.data --symfs rootfs -o csv:- -F cpu,time,ip,sym)",
            .default_output = "tracepipe.tpz"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    list.show({input, output, rows, code, filters, bounds, capture, live});
  }

  ExitStatus run(Options& options) override {
    // It has no default input, since tracepipe.tpz is what it writes.
    if (options.inputs.empty()) options.inputs = {"-"};
    if (!sends_histories(options)) return run_session(options);
    send_histories(options);
    return ExitStatus::ok;
  }
};

}  // namespace

std::unique_ptr<Command> store_command() { return std::make_unique<StoreCommand>(); }

}  // namespace tracepipe
