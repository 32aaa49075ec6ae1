#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/printable.hpp"
#include "cli/command.hpp"
#include "cli/session.hpp"
#include "sinks/analysis/code/annotation_table.hpp"
#include "sinks/analysis/code/listing_sink.hpp"

namespace tracepipe {
namespace {

bool wants_colour() {
  const auto value_of = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  return isatty(STDOUT_FILENO) != 0 && value_of("NO_COLOR").empty() && value_of("TERM") != "dumb";
}

std::uint64_t weight_of(const Annotation& annotation) {
  return annotation.total[main_measure(annotation.event, annotation.total)];
}

class AnnotateSink final : public ListingSink {
 public:
  explicit AnnotateSink(const Options& options) : ListingSink(options.table_path), options_(options) {}

 private:
  std::string contents(const Profile& profile, const TableHeader& header) override {
    const std::vector<FunctionPlace> functions = find_functions(profile, options_.symbol);
    if (functions.empty()) throw not_found(profile);

    Annotator annotator(options_.sources(), architecture());
    std::vector<Annotation> annotations;
    for (const EventId event : events_in_order(profile)) {
      std::vector<Annotation> more = annotator.annotate(profile, event, functions);
      std::ranges::sort(more, [](const Annotation& left, const Annotation& right) {
        return std::tuple(weight_of(right), left.binary, left.start) <
               std::tuple(weight_of(left), right.binary, right.start);
      });
      std::ranges::move(more, std::back_inserter(annotations));
    }
    // Code with no counts at all is listed once, and not for each event.
    const auto is_empty = [](const Annotation& annotation) {
      return weight_of(annotation) + annotation.total[Measure::branches] == 0;
    };
    if (std::ranges::all_of(annotations, is_empty)) {
      annotations.resize(std::min(annotations.size(), functions.size()));
    } else {
      std::erase_if(annotations, is_empty);
    }
    if (const std::uint32_t limit = options_.limit.value_or(0); limit != 0 && annotations.size() > limit) {
      warn(fmt::format("--limit leaves out {}", counted(annotations.size() - limit, "more function")));
      annotations.resize(limit);
    }
    for (const Annotation& annotation : annotations) warn_of_what_lacks(annotation);
    return format_annotations(header, annotations, options_.format, wants_colour());
  }

  [[nodiscard]] Error not_found(const Profile& profile) const {
    const std::string name = printable(options_.symbol);
    if (profile.rows.empty())
      return Error(ExitStatus::bad_usage, "there are no samples to annotate " + name + " with")
          .for_lack_of_samples();
    if (options_.code.inlined && std::ranges::count(profile.functions, options_.symbol, &Function::name) != 0)
      return {ExitStatus::bad_usage,
              name + " was inlined; name its caller, which `tracepipe report --inline --callers` shows"};
    std::string advice = suggest_functions(profile, options_.symbol);
    if (advice.empty()) {
      advice = profile.functions.empty()
                   ? "; no symbols were found, so give --symfs a folder with the binaries"
                   : "; if it was inlined, name its caller. `tracepipe report` lists those that ran";
    }
    return {ExitStatus::bad_usage, "the binaries that ran have no function " + name + advice};
  }

  void warn_of_what_lacks(const Annotation& annotation) {
    const std::string binary = printable(annotation.binary);
    const auto& instructions = annotation.instructions;
    const auto has_line = [](const AnnotatedInstruction& instruction) {
      return instruction.line.has_value();
    };
    if (!annotation.has_code) {
      warn("the code of " + binary + " is not at hand, so there are only counts; give it with --symfs, " +
           "or the kernel's with --kcore or --vmlinux");
    } else if (std::ranges::none_of(instructions, has_line)) {
      warn("no source lines were found in " + binary + " for " + printable(annotation.function) +
           ": build it with -g, or give --symfs its debug file");
    }
    const auto unread = std::ranges::find_if(instructions, [](const AnnotatedInstruction& instruction) {
      return instruction.line && !instruction.source;
    });
    if (unread != instructions.end())
      warn(printable(unread->line->file) +
           " was not found, or is too short; give its folder with --source-dir");
  }

  Options options_;
};

class AnnotateCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {
        .name = "annotate",
        .summary = "One function's source and instructions, with their counts",
        .usage = "SYMBOL [OPTIONS] [PATH...]",
        .description =
            "Lists a function's instructions and source lines, beside exact counts and taken shares (ETM), "
            "misses and latency (SPE), or samples. SYMBOL may hold `*`.",
        .examples = R"(tracepipe annotate handle_request
tracepipe annotate 'Parser::*' app.tpz --source-dir ~/src/app
tracepipe annotate memcpy trace/ --time last:5m --format csv)",
        .operands = Operands::symbol_and_inputs};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    list.show({input, tables, code, filters, bounds});
  }

  ExitStatus run(Options& options) override {
    return run_session(options, std::make_unique<AnnotateSink>(options));
  }
};

}  // namespace

std::unique_ptr<Command> annotate_command() { return std::make_unique<AnnotateCommand>(); }

}  // namespace tracepipe
