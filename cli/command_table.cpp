#include "cli/command.hpp"

namespace tracepipe {

// Declares the function that cli/commands/NAME.cpp defines, and calls it.
#define TRACEPIPE_COMMAND(name)                     \
  extern std::unique_ptr<Command> name##_command(); \
  commands.push_back(name##_command())

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  TRACEPIPE_COMMAND(store);
  TRACEPIPE_COMMAND(record);
  TRACEPIPE_COMMAND(doctor);
  TRACEPIPE_COMMAND(script);
  TRACEPIPE_COMMAND(report);
  TRACEPIPE_COMMAND(calls);
  TRACEPIPE_COMMAND(top);
  TRACEPIPE_COMMAND(view);
  TRACEPIPE_COMMAND(annotate);
  TRACEPIPE_COMMAND(c2c);
  TRACEPIPE_COMMAND(diff);
  TRACEPIPE_COMMAND(dump);
  TRACEPIPE_COMMAND(info);
  return commands;
}

}  // namespace tracepipe
