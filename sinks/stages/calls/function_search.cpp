#include "sinks/stages/calls/function_search.hpp"

#include <fmt/core.h>

#include "base/printable.hpp"
#include "decode/binaries/demangle.hpp"
#include "decode/binaries/elf_contents.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostBinaries = 256;
constexpr std::uint64_t kMostCodeBytes = std::uint64_t{256} << 20U;

// Symbols have no parameters.
std::string without_parameters(std::string name) {
  if (name.ends_with(") const")) name.resize(name.size() - 6);
  if (!name.ends_with(')') || name.ends_with("operator()")) return name;
  int open = 0;
  for (std::size_t at = name.size(); at-- > 1;) {
    open += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    if (open == 0) return name.substr(0, at);
  }
  return name;
}

// A binary has no list of its symbols, but names each place in its code.
template <class Visit>
void for_each_function(const Binary& binary, Visit visit) {
  for (const LoadSegment& segment : binary.identity().segments) {
    const std::uint64_t size = segment.executable ? std::min(segment.size, kMostCodeBytes) : 0;
    for (FileOffset at = segment.offset; at - segment.offset < size;) {
      const Symbol* symbol = binary.symbol_at(at);
      if (symbol != nullptr) visit(*symbol);
      at = std::max(at + 4, symbol == nullptr ? 0 : symbol->start + symbol->size);
    }
  }
}

}  // namespace

FunctionSearch::FunctionSearch(std::string typed)
    : typed_(std::move(typed)), pattern_(without_parameters(demangle(typed_))), nearest_(pattern_) {}

bool FunctionSearch::matches(std::string_view name) const {
  if (name == typed_ || aliases_.contains(name) || matches_pattern(pattern_, name)) return true;
  const std::string_view original = without_copy_suffix(name);
  return original != name && without_part_suffix(name) == name && matches_pattern(pattern_, original);
}

// Only one of a function's names is shown, and in a C library that may be __libc_write rather than write.
void FunctionSearch::look_up_in(const Binary& binary, std::string_view name) {
  if (binary.contents() == nullptr) return;
  for (const ElfContents::Named& function : binary.contents()->functions()) {
    if (!function.name.starts_with(typed_) || without_copy_suffix(function.name) != typed_) continue;
    const Symbol* shown = binary.symbol_at(function.start);
    if (shown == nullptr || shown->name != name) continue;
    aliases_.emplace(name);
    if (!function.resolver) continue;
    caveat_ =
        printable(fmt::format("{0} in {1} only chooses an implementation when the program starts; "
                              "for the calls of that, give '__{0}_*'",
                              typed_, binary.path()));
  }
}

bool FunctionSearch::offer(const BinaryPtr& binary, std::string_view name) {
  if (name.find(typed_) != std::string_view::npos) look_up_in(*binary, name);
  if (matches(name)) {
    has_matched_ = true;
    binaries_.clear();
    return true;
  }
  if (has_matched_) return false;
  nearest_.consider(name);
  if (binaries_.size() < kMostBinaries) binaries_.try_emplace(binary->path(), binary);
  return false;
}

FunctionSearch::Absence FunctionSearch::explain_absence() const {
  NearestNames nearest = nearest_;
  for (const auto& [path, binary] : binaries_) {
    bool exists = false;
    for_each_function(*binary, [&](const Symbol& symbol) {
      exists = exists || matches(symbol.name);
      nearest.consider(symbol.name);
    });
    if (!exists) continue;
    return {true,
            printable(fmt::format("{} is in {}, but was not called; a call that was inlined leaves no trace",
                                  typed_, path))};
  }
  return {false, printable(fmt::format("no binary that ran has a function named {}{}", typed_,
                                       nearest.suggestion()))};
}

}  // namespace tracepipe
