#include "cli/option_list.hpp"

#include <algorithm>

#include "base/names.hpp"

namespace tracepipe {

bool Option::is_named(std::string_view name) const { return std::ranges::find(names, name) != names.end(); }

Option& OptionList::add(Option::Form form, std::string_view names, std::string_view value_name,
                        std::string_view help, Option::Take take) {
  Option option{.names = split_list(names),
                .value_name = std::string(value_name),
                .help = std::string(help),
                .form = form,
                .take = std::move(take),
                .group = group_,
                .shown = group_ == Group::own};
  for (const std::string& name : option.names) {
    if (names_.insert(name).second) continue;
    for (Option& earlier : options_) std::erase(earlier.names, name);
    std::erase_if(options_, [](const Option& earlier) { return earlier.names.empty(); });
  }
  return options_.emplace_back(std::move(option));
}

Option& OptionList::flag(std::string_view names, std::string_view help, const std::function<void()>& take) {
  return add(Option::Form::flag, names, "", help, [take](const std::string& /*value*/) { take(); });
}

Option& OptionList::value(std::string_view names, std::string_view value_name, std::string_view help,
                          Option::Take take) {
  return add(Option::Form::once, names, value_name, help, std::move(take));
}

Option& OptionList::repeated(std::string_view names, std::string_view value_name, std::string_view help,
                             Option::Take take) {
  return add(Option::Form::repeated, names, value_name, help, std::move(take));
}

Option& OptionList::list(std::string_view names, std::string_view value_name, std::string_view help,
                         Option::Take take) {
  return add(Option::Form::list, names, value_name, help, std::move(take));
}

void OptionList::show(std::initializer_list<Group> groups) {
  for (Option& option : options_)
    option.shown = option.shown || std::ranges::count(groups, option.group) != 0;
}

void OptionList::show(std::string_view name) {
  for (Option& option : options_) option.shown = option.shown || option.is_named(name);
}

const Option* OptionList::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(options_, [name](const Option& option) { return option.is_named(name); });
  return found == options_.end() ? nullptr : &*found;
}

std::function<void()> turn_on(bool& flag) {
  return [&flag] { flag = true; };
}

Option::Take store_in(std::string& text) {
  return [&text](const std::string& value) { text = value; };
}

Option::Take append_to(std::vector<std::string>& texts) {
  return [&texts](const std::string& value) { texts.push_back(value); };
}

}  // namespace tracepipe
