#include "record/doctor.hpp"

#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/recording.hpp"

namespace tracepipe {
namespace {

class DoctorCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {.name = "doctor",
            .summary = "Say what the machine can trace, and how to get the rest",
            .usage = "[OPTIONS]",
            .description =
                "Lists ETM, SPE, BRBE, perf and your permissions, and tries each kind of trace. For what is "
                "missing, it gives the likely cause and the cure.",
            .examples = "tracepipe doctor\ntracepipe doctor --host root@board",
            .operands = Operands::none,
            .decodes = false};
  }

  void declare(OptionList& list, Options& /*options*/) override { host_.declare(list); }

  ExitStatus run(Options& /*options*/) override {
    write_whole("-", doctor_text(Host(host_.destination, host_.ssh), host_.perf));
    return ExitStatus::ok;
  }

 private:
  HostOptions host_;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace tracepipe
