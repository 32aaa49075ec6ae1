#include "record/address_filter.hpp"

#include <fmt/core.h>

#include "decode/binaries/demangle.hpp"
#include "decode/binaries/elf_contents.hpp"

namespace tracepipe {

// Releases of perf differ in how they spell C++ names, so those are given as places in the file.
Words address_filters_for(const std::string& function, const std::string& file, bool file_is_here) {
  Words filters;
  int error = 0;
  if (const ElfFilePtr elf = file_is_here ? open_elf(file, PathFrom::user, error) : nullptr) {
    const ElfContents contents(elf, elf->segments, [] { return nullptr; });
    for (const ElfContents::Named& each : contents.functions()) {
      const std::string shown = demangle(each.name);
      if (each.name != function && without_copy_suffix(shown) != function) continue;
      filters.push_back(each.name == function && shown == function
                            ? fmt::format("filter {} @ {}", function, file)
                            : fmt::format("filter {:#x}/{:#x} @ {}", each.start, each.size, file));
    }
  }
  if (filters.empty()) filters.push_back(fmt::format("filter {} @ {}", function, file));
  return filters;
}

}  // namespace tracepipe
