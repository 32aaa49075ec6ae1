#include "cli/command_line.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/names.hpp"
#include "cli/checks/checks.hpp"
#include "cli/clickhouse.hpp"
#include "cli/console.hpp"
#include "cli/help.hpp"
#include "cli/outputs.hpp"
#include "cli/paths.hpp"
#include "cli/shared_options.hpp"

namespace tracepipe {
namespace {

using Words = std::vector<std::string>;

bool is_option(const std::string& word) { return word.size() > 1 && word.front() == '-'; }

OptionList options_of(Command& command, Options& options) {
  OptionList list;
  declare_shared_options(list, options, command.info());
  command.declare(list, options);
  return list;
}

// Every command with its options, to find which one is meant and to tell where an option belongs.
class Catalogue {
 public:
  // Takes the command's name out of `words`, where it may follow options, and returns its index.
  std::size_t take_command(Words& words) {
    auto word = words.begin();
    while (word != words.end() && is_option(*word)) {
      const bool has_value = takes_next_word(*word);
      if (++word != words.end() && has_value) ++word;
    }
    if (word == words.end()) return 0;
    const Words names = names_where([](std::size_t) { return true; });
    const auto found = std::ranges::find(names, *word);
    if (found != names.end()) {
      words.erase(word);
      return static_cast<std::size_t>(found - names.begin());
    }
    if (*word == "-" || exists(*word) || word->find_first_of("./") != std::string::npos) return 0;
    // It may be the value of an option that does not exist, which parsing will name.
    if (word != words.begin() && word[-1].starts_with("--") && word[-1] != "--help" &&
        find(word[-1].substr(0, word[-1].find('='))) == nullptr)
      return 0;
    const std::string hint = did_you_mean(*word, names);
    throw Error(ExitStatus::bad_usage,
                fmt::format("{} is neither a command nor a file{}", *word,
                            hint.empty() ? "; the commands are " + listed(std::span(names).subspan(1), "and")
                                         : hint));
  }

  [[nodiscard]] Error unknown_option(const std::string& word, const OptionList& list,
                                     const CommandInfo& command) {
    const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    Words owners = names_where([&](std::size_t other) { return list_of(other).find(name) != nullptr; });
    for (std::string& owner : owners) owner = "`" + invocation_of(owner) + "`";
    if (!owners.empty()) return {ExitStatus::bad_usage, name + " is an option of " + listed(owners, "and")};
    NearestNames nearest(name.substr(std::min(name.find_first_not_of('-'), name.size())));
    for (const Option& option : list.all()) {
      for (const std::string& known : option.names) {
        if (known.starts_with("--")) nearest.consider(known.substr(2));
      }
    }
    Words near = nearest.names();
    for (std::string& known : near) known.insert(0, "--");
    return {ExitStatus::bad_usage, fmt::format("there is no option {}; {}", name,
                                               near.empty() ? "see " + invocation_of(command.name) + " --help"
                                                            : "did you mean " + listed(near) + "?")};
  }

 private:
  template <class Wanted>
  [[nodiscard]] Words names_where(Wanted wanted) const {
    Words names;
    for (std::size_t i = 0; i < commands_.size(); ++i) {
      if (wanted(i)) names.emplace_back(commands_[i]->info().name);
    }
    return names;
  }

  // On demand, as declaring them all would be a good part of the time to start.
  const OptionList& list_of(std::size_t command) {
    while (lists_.size() <= command) lists_.push_back(options_of(*commands_[lists_.size()], unused_));
    return lists_[command];
  }

  // Valid until the next call.
  [[nodiscard]] const Option* find(const std::string& name) {
    for (std::size_t command = 0; command < commands_.size(); ++command) {
      if (const Option* option = list_of(command).find(name)) return option;
    }
    return nullptr;
  }

  [[nodiscard]] bool has_value(const std::string& name) {
    const Option* option = find(name);
    return option != nullptr && option->form != Option::Form::flag;
  }

  [[nodiscard]] bool takes_next_word(const std::string& word) {
    if (word.starts_with("--")) return has_value(word);
    const auto letter =
        std::find_if(word.begin() + 1, word.end(), [this](char each) { return has_value({'-', each}); });
    return word.end() - letter == 1;
  }

  Options unused_;
  std::vector<std::unique_ptr<Command>> commands_ = all_commands();
  std::vector<OptionList> lists_;
};

struct Given {
  const Option* option;
  Words values;
};

struct Parsed {
  std::vector<Given> given;
  Words operands;
  Words unknown;
  bool help = false;
  bool version = false;
};

Parsed parse(Words words, const OptionList& list, const CommandInfo& command) {
  Parsed parsed;
  CLI::App app;
  app.set_help_flag();
  app.add_flag("-h,--help", parsed.help);
  app.add_flag("--version", parsed.version);
  const bool takes_program = command.operands == Operands::program;
  app.allow_extras()->prefix_command(takes_program);
  std::vector<const CLI::Option*> declared;
  for (const Option& option : list.all()) {
    std::string names;
    for (const std::string& name : option.names) names.append(names.empty() ? "" : ",").append(name);
    CLI::Option* added = option.form == Option::Form::flag ? app.add_flag(names) : app.add_option(names);
    if (option.form == Option::Form::repeated || option.form == Option::Form::list) added->take_all();
    declared.push_back(added->type_name(option.value_name));
  }
  try {
    std::ranges::reverse(words);
    app.parse(words);
    for (std::size_t i = 0; i < declared.size(); ++i) {
      const Option& option = list.all()[i];
      const bool given =
          declared[i]->count() != 0 && (option.form != Option::Form::flag || declared[i]->as<bool>());
      if (given) parsed.given.push_back({&option, declared[i]->results()});
    }
  } catch (const CLI::ParseError& error) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("{}; see {} --help", error.what(), invocation_of(command.name)));
  }
  bool options_ended = false;
  for (const std::string& word : app.remaining()) {
    if (!options_ended && is_option(word)) {
      options_ended = word == "--";
      if (!options_ended) parsed.unknown.push_back(word);
    } else {
      parsed.operands.push_back(word);
      options_ended = options_ended || takes_program;
    }
  }
  return parsed;
}

void take_values(const Given& given) {
  for (const std::string& value : given.values) {
    for (const std::string& item :
         given.option->form == Option::Form::list ? split_list(value) : Words{value})
      given.option->take(item);
  }
}

void take_operands(Words operands, const CommandInfo& command, Options& options) {
  const auto misuse = [&](std::string_view fault) {
    return Error(ExitStatus::bad_usage,
                 fmt::format("{}. Usage: {} {}", fault, invocation_of(command.name), command.usage));
  };
  if (command.operands == Operands::program) {
    options.program = std::move(operands);
    return;
  }
  if (command.operands == Operands::none && !operands.empty())
    throw misuse(operands.front() + " was not expected");
  if (command.operands == Operands::symbol_and_inputs && operands.empty()) throw misuse("name a function");
  const bool only_input = operands.size() == 1 && options.inputs.empty() && names_recording(operands.front());
  if (command.operands == Operands::symbol_and_inputs ||
      (command.operands == Operands::maybe_symbol_and_inputs && !operands.empty() && !only_input)) {
    options.symbol = operands.front();
    operands.erase(operands.begin());
  }
  std::ranges::move(operands, std::back_inserter(options.inputs));
}

void warn_if_idle(const Option& option, const CommandInfo& command) {
  std::string why = option.idle ? option.idle() : "";
  if (!option.shown && !(command.decodes && acts_in_any_session(option.group)))
    why = fmt::format("`{}` has no use for it", invocation_of(command.name));
  if (why.empty()) return;
  const auto name =
      std::ranges::find_if(option.names, [](const std::string& each) { return each.size() > 2; });
  say_warning(
      fmt::format("{} does nothing: {}", name == option.names.end() ? option.names.front() : *name, why));
}

// In a command that prints a table, a Parquet file gets that table, and not the samples.
void send_table_to_parquet(Options& options) {
  const auto file = std::ranges::find_if(options.outputs, [](const OutputSpec& output) {
    return output.format == "parquet" && !output.path.ends_with('/');
  });
  if (file == options.outputs.end()) return;
  if (options.format != TableFormat::text)
    throw Error(ExitStatus::bad_usage,
                "the table goes to " + file->path + " as Parquet, so leave out --format");
  options.format = TableFormat::parquet;
  options.table_path = file->path;
}

}  // namespace

std::unique_ptr<Command> parse_command_line(std::span<const char* const> arguments, Options& options) {
  Words words(arguments.begin() + (arguments.empty() ? 0 : 1), arguments.end());
  if (!words.empty() && words.front() == "help" && !exists("help")) words.front() = "--help";
  Catalogue catalogue;
  std::unique_ptr<Command> command = std::move(all_commands().at(catalogue.take_command(words)));
  const CommandInfo info = command->info();
  const OptionList list = options_of(*command, options);

  const auto dashes = std::ranges::find(words, "--");
  if (info.operands == Operands::inputs_and_program && dashes != words.end()) {
    options.program.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  Parsed parsed = parse(std::move(words), list, info);
  if (parsed.help || parsed.version) {
    fmt::print("{}", parsed.help ? help_text(info, list) : "tracepipe " TRACEPIPE_VERSION "\n");
    return nullptr;
  }
  if (!parsed.unknown.empty()) throw catalogue.unknown_option(parsed.unknown.front(), list, info);
  for (const Given& given : parsed.given) take_values(given);
  take_operands(std::move(parsed.operands), info, options);
  if (options.outputs.empty() && !info.default_output.empty())
    options.outputs.push_back(output_value(std::string(info.default_output), info.default_format));
  check_clickhouse(options);
  if (const Option* format = list.find("--format"); format != nullptr && format->shown)
    send_table_to_parquet(options);
  for (const Given& given : parsed.given) {
    warn_if_idle(*given.option, info);
    for (std::size_t i = 0; given.option->is_named("--output") && i < given.values.size(); ++i)
      warn_of_output_name(given.values[i], options.outputs.at(i));
  }
  return command;
}

}  // namespace tracepipe
