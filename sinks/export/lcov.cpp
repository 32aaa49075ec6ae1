#include "sinks/export/lcov.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/printable.hpp"
#include "sinks/analysis/code/coverage.hpp"
#include "sinks/analysis/code/listing_sink.hpp"
#include "sinks/analysis/phrases.hpp"
#include "sinks/export/compiler/binary_choice.hpp"
#include "sinks/export/empty_export.hpp"

namespace tracepipe {
namespace {

void add_record(const std::string& path, const FileCoverage& file, std::string& out) {
  out += fmt::format("TN:\nSF:{}\n", printable(path));
  std::size_t hit = 0;
  for (const auto& [name, function] : file.functions)
    out += fmt::format("FN:{},{}\n", function.line, printable(name));
  for (const auto& [name, function] : file.functions) {
    out += fmt::format("FNDA:{},{}\n", function.entries, printable(name));
    hit += function.entries != 0 ? 1U : 0U;
  }
  out += fmt::format("FNF:{}\nFNH:{}\n", file.functions.size(), std::exchange(hit, 0));

  std::size_t outcomes = 0;
  for (const auto& [line, branches] : file.branches) {
    for (std::size_t block = 0; block < branches.size(); ++block) {
      const std::array counts{branches[block].taken, branches[block].not_taken};
      for (std::size_t outcome = 0; outcome < counts.size(); ++outcome, ++outcomes) {
        const bool reached = counts[0] + counts[1] != 0;
        out += fmt::format("BRDA:{},{},{},{}\n", line, block, outcome,
                           reached ? std::to_string(counts[outcome]) : "-");
        hit += counts[outcome] != 0 ? 1U : 0U;
      }
    }
  }
  out += fmt::format("BRF:{}\nBRH:{}\n", outcomes, std::exchange(hit, 0));

  for (const auto& [line, count] : file.lines) {
    out += fmt::format("DA:{},{}\n", line, count);
    hit += count != 0 ? 1U : 0U;
  }
  out += fmt::format("LF:{}\nLH:{}\nend_of_record\n", file.lines.size(), hit);
}

std::string some_paths(std::vector<std::string> paths) {
  constexpr std::size_t kMostNamed = 3;
  std::ranges::sort(paths);
  return printable(some_of(std::move(paths), kMostNamed));
}

class LcovSink final : public ListingSink {
 public:
  LcovSink(std::string path, std::string binary, SourcePlaces sources)
      : ListingSink(std::move(path)), sources_(std::move(sources)) {
    if (!binary.empty()) choice_.emplace(std::move(binary));
  }

 private:
  std::string contents(const Profile& profile, const TableHeader& header) override {
    std::vector<std::uint64_t> instructions(profile.modules.size());
    for (const Row& row : profile.rows) {
      const ModuleId module = profile[row.key.site].module;
      if (module != kNoModule) instructions[raw(module)] += row.measures[Measure::instructions];
    }
    Coverage coverage;
    std::vector<std::string> left_out;
    std::uint64_t chosen = 0;
    for (std::uint32_t index = 0; index < instructions.size(); ++index) {
      const Module& module = profile.modules[index];
      if (instructions[index] == 0 ||
          (choice_ && choice_->match(module.binary->identity()) == BinaryChoice::Match::none)) {
        continue;
      }
      chosen += instructions[index];
      if (!add_coverage(profile, ModuleId{index}, coverage)) left_out.push_back(module.path);
    }
    if (coverage.empty()) refuse(header, std::reduce(instructions.begin(), instructions.end()), chosen);

    if (!left_out.empty())
      tell("no line table was found for " + some_paths(left_out) + ", whose code is left out");
    warn_of_losses(header);
    return text_of(coverage);
  }

  [[noreturn]] void refuse(const TableHeader& header, std::uint64_t all, std::uint64_t chosen) const {
    std::vector<ExportStage> stages{
        {"traced instructions", all,
         "Coverage needs every instruction, which only ETM gives: record -e cs_etm//, and do not thin it out "
         "with --itrace=iN."}};
    if (choice_) {
      stages.push_back({"in " + printable(choice_->text()), chosen,
                        "--binary takes a path, a file name or a build id of code that ran."});
    }
    stages.push_back(
        {"with a source line", 0,
         "Build with -g, and give --symfs a folder that holds the binaries or their debug files."});
    throw empty_export_error("lcov", path(), header.counters, header.samples, stages);
  }

  void warn_of_losses(const TableHeader& header) {
    if (header.only_windows) tell("only the trace around triggers was kept, so \"never ran\" is not certain");
    const auto& gaps = header.counters.gaps;
    if (const std::uint64_t count = std::reduce(gaps.begin(), gaps.end()); count != 0) {
      tell(
          fmt::format("the trace has {} ({}), so \"never ran\" is not certain: code with a count of 0 may "
                      "have run there",
                      counted(count, "gap"), format_gaps(gaps)));
    }
  }

  std::string text_of(const Coverage& coverage) {
    std::string text;
    std::vector<std::string> missing;
    std::vector<std::string> paths;
    for (const auto& [path, file] : coverage) {
      if (!file.lines.empty()) paths.push_back(path);
    }
    for (const auto& [path, found] : sources_.find_each(paths)) {
      if (!found) missing.push_back(path);
      add_record(found.value_or(path), coverage.at(path), text);
    }
    if (!missing.empty()) {
      tell("genhtml will not find " + some_paths(missing) +
           " on this machine; give --source-dir, or choose one program with --binary");
    }
    return text;
  }

  void tell(const std::string& text) { warn(path() == "-" ? text : printable(path()) + ": " + text); }

  std::optional<BinaryChoice> choice_;
  SourceFiles sources_;
};

}  // namespace

std::unique_ptr<Sink> make_lcov_sink(std::string path, std::string binary, SourcePlaces sources) {
  return std::make_unique<LcovSink>(std::move(path), std::move(binary), std::move(sources));
}

}  // namespace tracepipe
