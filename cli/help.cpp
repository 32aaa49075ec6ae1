#include "cli/help.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/shared_options.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kWidth = 100;
constexpr std::size_t kHelpColumn = 30;

// `text` in lines that start at column `indent`, the first of them after `head`.
std::string wrapped(std::string head, std::size_t indent, std::string_view text) {
  std::string lines;
  if (!head.empty() && head.size() >= indent) lines = std::exchange(head, "") + "\n";
  while (!text.empty()) {
    const std::size_t room = kWidth - indent;
    const std::size_t end =
        std::min(text.size() <= room ? text.size() : text.rfind(' ', room), text.find('\n'));
    head.resize(indent, ' ');
    lines.append(std::exchange(head, "")).append(text.substr(0, end)).append("\n");
    text.remove_prefix(end < text.size() ? end + 1 : text.size());
  }
  return lines;
}

std::string option_lines(const Option& option) {
  std::string head;
  for (const std::string& name : option.names) head.append(head.empty() ? "  " : ", ").append(name);
  if (!option.value_name.empty()) head += " " + option.value_name;
  return wrapped(head, kHelpColumn, option.help);
}

// Each title comes once, even if its options were declared in several places.
std::string shared_option_lines(const OptionList& list) {
  struct Section {
    std::string_view title;
    std::string lines;
  };
  std::vector<Section> sections;
  for (const Option& option : list.all()) {
    if (!option.shown || option.group == Group::own) continue;
    const std::string_view title = title_of(option.group);
    auto section = std::ranges::find(sections, title, &Section::title);
    if (section == sections.end()) section = sections.insert(section, {title, ""});
    section->lines += option_lines(option);
  }
  std::string text;
  for (const Section& section : sections) text += fmt::format("\n{}:\n{}", section.title, section.lines);
  return text;
}

std::string command_lines() {
  std::string text = "\nCommands, each with a --help of its own:\n";
  for (const auto& command : all_commands()) {
    const CommandInfo info = command->info();
    text += fmt::format("  {:<10}{}\n", info.name.empty() ? "(none)" : info.name, info.summary);
  }
  return text;
}

}  // namespace

std::string invocation_of(std::string_view command) {
  return command.empty() ? "tracepipe" : "tracepipe " + std::string(command);
}

std::string help_text(const CommandInfo& command, const OptionList& list) {
  std::string text = fmt::format("Usage: {} {}\n\n", invocation_of(command.name), command.usage);
  text += wrapped("", 0, command.description);
  if (command.name.empty()) text += command_lines();

  text += fmt::format("\n{}:\n", title_of(Group::own));
  for (const Option& option : list.all()) {
    if (option.shown && option.group == Group::own) text += option_lines(option);
  }
  text += wrapped("  -h, --help", kHelpColumn, "Print this help");
  if (command.name.empty()) text += wrapped("  --version", kHelpColumn, "Print the version");
  text += shared_option_lines(list);

  text += "\nExamples:\n  ";
  for (const char letter : command.examples) text.append(1, letter).append(letter == '\n' ? "  " : "");
  text += "\n";
  if (!command.name.empty()) return text;
  return text + "\n" +
         wrapped("", 0,
                 "Exit status: 0 the input was read to its end, 1 an output or the system failed, 2 bad "
                 "usage or no "
                 "recording, 3 the input is cut off or corrupt, or none of its trace could be decoded.");
}

}  // namespace tracepipe
