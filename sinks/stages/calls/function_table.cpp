#include "sinks/stages/calls/function_table.hpp"

#include <fmt/core.h>

namespace tracepipe {
namespace {

constexpr std::size_t kMostPlaces = std::size_t{1} << 18U;

}  // namespace

std::string function_name_at(const Binary& binary, FileOffset offset) {
  if (const Symbol* symbol = binary.symbol_at(offset)) return symbol->name;
  return fmt::format("{:#x}", linked_address(binary.identity().segments, offset).value_or(offset));
}

FunctionTable::FunctionTable(Choice choice, bool all)
    : choice_(std::move(choice)),
      all_(all),
      functions_{
          {.name = "[unknown]"}, {.name = "[system call]"}, {.name = "[interrupt]"}, {.name = "[fault]"}} {}

CalleeId FunctionTable::called_at(const BinaryPtr& binary, FileOffset offset) {
  if (const auto known = by_place_.find({binary->serial(), offset}); known != by_place_.end())
    return known->second;
  if (by_place_.size() >= kMostPlaces) by_place_.clear();
  return by_place_[{binary->serial(), offset}] = add(binary, offset);
}

CalleeId FunctionTable::add(const BinaryPtr& binary, FileOffset offset) {
  std::string name = function_name_at(*binary, offset);
  if (choice_ && !choice_(binary, name) && !all_) return kNoCallee;
  const Symbol* symbol = binary->symbol_at(offset);
  const auto [entry, added] = by_build_.try_emplace(
      {binary->path(), binary->identity().build_id, symbol != nullptr ? symbol->start : offset},
      CalleeId{static_cast<std::uint32_t>(functions_.size())});
  if (added) functions_.push_back({std::move(name), binary->path()});
  return entry->second;
}

}  // namespace tracepipe
