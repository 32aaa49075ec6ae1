#include "sinks/analysis/code/annotation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/names.hpp"
#include "decode/binaries/demangle.hpp"

namespace tracepipe {
namespace {

using Instructions = std::vector<AnnotatedInstruction>;

// Calls visit(ModuleId, const ElfContents::Named&) for each function of the binaries that are at hand.
template <class Visit>
void for_each_function(const Profile& profile, Visit visit) {
  for (std::uint32_t index = 0; index < profile.modules.size(); ++index) {
    const BinaryPtr& binary = profile.modules[index].binary;
    if (!binary || binary->contents() == nullptr) continue;
    for (const ElfContents::Named& function : binary->contents()->functions())
      visit(ModuleId{index}, function);
  }
}

std::string name_of_place(const Binary& binary, FileOffset offset) {
  const Symbol* symbol = binary.symbol_at(offset);
  if (symbol == nullptr) return {};
  return offset == symbol->start ? symbol->name
                                 : fmt::format("{}+{:#x}", symbol->name, offset - symbol->start);
}

// Makes a place for one that the listing lacks.
Instructions::iterator instruction_at(Instructions& instructions, FileOffset offset) {
  const auto at = std::ranges::lower_bound(instructions, offset, {}, &AnnotatedInstruction::offset);
  return at != instructions.end() && at->offset == offset ? at : instructions.insert(at, {.offset = offset});
}

void add_row(const Site& site, const Measures& measures, Annotation& into) {
  into.total += measures;
  // An old part of a long capture can have lost its addresses.
  if (site.offset < into.start) return;
  if (into.event.kind != Event::Kind::etm) {
    instruction_at(into.instructions, site.offset)->measures += measures;
    return;
  }
  auto at = instruction_at(into.instructions, site.offset);
  at->measures[Measure::calls] += measures[Measure::calls];
  for (std::uint32_t index = 0; index < site.instructions; ++index) {
    // Without the code, all that is known is AArch64's size.
    if (index != 0)
      at = into.has_code && at + 1 != into.instructions.end()
               ? at + 1
               : instruction_at(into.instructions, at->offset + 4);
    at->measures[Measure::instructions] += measures[Measure::instructions] / site.instructions;
  }
  at->measures[Measure::branches] += measures[Measure::branches];
}

}  // namespace

std::vector<FunctionPlace> find_functions(const Profile& profile, std::string_view pattern) {
  const auto fits = [pattern](std::string_view name) {
    return matches_pattern(pattern, name) ||
           matches_pattern(pattern, without_copy_suffix(without_part_suffix(name)));
  };
  std::vector<FunctionPlace> found;
  std::set<std::pair<ModuleId, FileOffset>> seen;
  const auto add = [&](ModuleId module, FileOffset start) {
    const Symbol* symbol = profile[module].binary->symbol_at(start);
    if (symbol != nullptr && seen.emplace(module, symbol->start).second) found.push_back({module, *symbol});
  };
  for (const Function& function : profile.functions) {
    if (function.module != kNoModule && fits(function.name)) add(function.module, function.start);
  }
  if (!found.empty()) return found;
  for_each_function(profile, [&](ModuleId module, const ElfContents::Named& function) {
    if (fits(function.name) || fits(demangle(function.name))) add(module, function.start);
  });
  return found;
}

std::string suggest_functions(const Profile& profile, std::string_view name) {
  NearestNames nearest(name);
  for (const Function& function : profile.functions) nearest.consider(function.name);
  if (nearest.names().empty()) {
    for_each_function(profile, [&](ModuleId /*module*/, const ElfContents::Named& function) {
      nearest.consider(demangle(function.name));
    });
  }
  return nearest.suggestion();
}

Annotation Annotator::listing_of(const Module& module, const Symbol& symbol) {
  const Binary& binary = *module.binary;
  Annotation listing{.function = symbol.name,
                     .binary = module.path,
                     .start = symbol.start,
                     .loaded_at = module.loaded_at + symbol.start};
  listing.linked_at = linked_address(module.segments, symbol.start).value_or(listing.loaded_at);
  disassembler_.read(binary, symbol.start, symbol.size, listing.linked_at, Disassembler::Text::spelled,
                     [&](const Instruction& instruction) {
                       listing.instructions.push_back(
                           {.offset = instruction.offset,
                            .text = instruction.text,
                            .target = instruction.target ? name_of_place(binary, *instruction.target) : "",
                            .conditional = instruction.conditional});
                     });
  listing.has_code = !listing.instructions.empty();
  return listing;
}

std::vector<Annotation> Annotator::annotate(const Profile& profile, EventId event,
                                            std::span<const FunctionPlace> functions) {
  std::vector<Annotation> annotations;
  std::map<std::pair<ModuleId, FileOffset>, std::size_t> positions;
  for (const auto& [module, symbol] : functions) {
    positions[{module, symbol.start}] = annotations.size();
    Annotation& annotation = annotations.emplace_back(listing_of(profile[module], symbol));
    annotation.event = profile[event];
    annotation.data_sources = profile.data_sources;
  }
  for (const Row& row : profile.rows) {
    const Site& site = profile[row.key.site];
    if (row.key.event != event || site.function == kNoFunction) continue;
    const auto position = positions.find({site.module, profile[site.function].start});
    if (position != positions.end()) add_row(site, row.measures, annotations[position->second]);
  }
  for (std::size_t index = 0; index < functions.size(); ++index) {
    for (AnnotatedInstruction& instruction : annotations[index].instructions) {
      instruction.line = profile[functions[index].module].binary->line_at(instruction.offset);
      if (instruction.line) instruction.source = sources_.text_of(*instruction.line);
    }
  }
  return annotations;
}

}  // namespace tracepipe
