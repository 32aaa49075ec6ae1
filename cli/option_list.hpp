// How options are declared. Only command_line.cpp knows the library that parses them.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tracepipe {

// The options that several commands have; see shared_options.cpp.
enum class Group : std::uint8_t {
  own,
  input,
  output,
  rows,
  code,
  filters,
  bounds,
  capture,
  tables,
  sorting,
  live
};

struct Option {
  using Take = std::function<void(const std::string& value)>;
  enum class Form : std::uint8_t { flag, once, repeated, list };

  std::vector<std::string> names;  // Such as -i and --input.
  std::string value_name;
  std::string help;
  Form form = Form::flag;
  Take take;  // Called for each value, or each item of a list. It throws an Error for a bad one.
  Group group = Group::own;
  bool shown = true;
  // If set, it is asked once all options are taken: why the option does nothing, or "" if it acts.
  std::function<std::string()> idle;

  [[nodiscard]] bool is_named(std::string_view name) const;
};

// Names are given as "-i,--input". A name that is declared again leaves the option that had it, which is
// how a command gives a shared letter its own meaning. Values are taken in the order of declaration.
class OptionList {
 public:
  Option& flag(std::string_view names, std::string_view help, const std::function<void()>& take);
  Option& value(std::string_view names, std::string_view value_name, std::string_view help,
                Option::Take take);
  Option& repeated(std::string_view names, std::string_view value_name, std::string_view help,
                   Option::Take take);
  // Repeatable, and with commas between items.
  Option& list(std::string_view names, std::string_view value_name, std::string_view help, Option::Take take);

  // The group of the options that are declared from now on.
  void begin(Group group) { group_ = group; }

  // Every command accepts every shared option, and its help has those that it shows.
  void show(std::initializer_list<Group> groups);
  void show(std::string_view name);

  [[nodiscard]] const Option* find(std::string_view name) const;
  [[nodiscard]] const std::vector<Option>& all() const { return options_; }

 private:
  Option& add(Option::Form form, std::string_view names, std::string_view value_name, std::string_view help,
              Option::Take take);

  std::vector<Option> options_;
  std::set<std::string> names_;
  Group group_ = Group::own;
};

// The usual ways to take a value.
[[nodiscard]] std::function<void()> turn_on(bool& flag);
[[nodiscard]] Option::Take store_in(std::string& text);
[[nodiscard]] Option::Take append_to(std::vector<std::string>& texts);

}  // namespace tracepipe
