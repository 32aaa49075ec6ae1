#include "decode/binaries/elf_contents.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "decode/binaries/elf_sections.hpp"

namespace tracepipe {
namespace {

using Named = ElfContents::Named;

CodeKind usual_kind(std::uint16_t machine) {
  if (machine == EM_AARCH64) return CodeKind::a64;
  if (machine == EM_ARM) return CodeKind::a32;
  return machine == EM_X86_64 ? CodeKind::x86_64 : CodeKind::unknown;
}

// Arm's mapping symbols: $x, $d.1 and so on.
std::optional<CodeKind> kind_marked_by(std::string_view name) {
  using enum CodeKind;
  name = name.substr(0, name.find('.'));
  for (const auto& [mark, kind] : {std::pair{"$x", a64}, {"$a", a32}, {"$t", t32}, {"$d", data}}) {
    if (name == mark) return kind;
  }
  return std::nullopt;
}

std::optional<FileOffset> offset_in(std::span<const LoadSegment> segments, std::uint64_t address) {
  for (const LoadSegment& segment : segments) {
    if (address - segment.address < segment.size) return address - segment.address + segment.offset;
  }
  return std::nullopt;
}

// Sorts them, and keeps of several names for one place the one that people know: "stdout", not "_IO_stdout".
void sort_out(std::vector<Named>& symbols) {
  std::ranges::sort(symbols, {}, [](const Named& symbol) {
    return std::tuple(symbol.start, ~symbol.size, symbol.name.find_first_not_of('_'),
                      std::string_view(symbol.name));
  });
  const auto same_place = [](const Named& one, const Named& other) { return one.start == other.start; };
  symbols.erase(std::unique(symbols.begin(), symbols.end(), same_place), symbols.end());
  symbols.shrink_to_fit();
}

}  // namespace

ElfContents::ElfContents(ElfFilePtr file, std::vector<LoadSegment> segments,
                         std::function<ElfFilePtr()> find_debug)
    : file_(std::move(file)), segments_(std::move(segments)), find_debug_(std::move(find_debug)) {}

const ElfFilePtr& ElfContents::fullest_file() const {
  return fullest_file_.get([this] {
    const ElfFilePtr debug = find_debug_();
    return std::make_unique<ElfFilePtr>(debug ? debug : file_);
  });
}

const ElfContents::CodeTables& ElfContents::code_tables() const {
  return code_.get([this] {
    auto tables = std::make_unique<CodeTables>();
    const ElfHandle elf = fullest_file()->parse();
    const std::vector<ElfSection> sections = sections_of(elf.get());
    std::map<std::uint64_t, CodeKind> marks;
    for_each_symbol(elf.get(), sections, [&](const GElf_Sym& symbol, std::string_view name) {
      if (symbol.st_shndx >= sections.size() || !sections[symbol.st_shndx].executable()) return;
      if (const std::optional<CodeKind> kind = kind_marked_by(name)) marks[symbol.st_value] = *kind;
      const int type = GELF_ST_TYPE(symbol.st_info);
      if (type != STT_FUNC && type != STT_GNU_IFUNC) return;
      std::uint64_t address = symbol.st_value;
      if (file_->machine == EM_ARM) {
        address &= ~std::uint64_t{1};
        marks.try_emplace(address, address == symbol.st_value ? CodeKind::a32 : CodeKind::t32);
      }
      if (const auto offset = offset_in(segments_, address); offset && symbol.st_size != 0)
        tables->functions.push_back({*offset, symbol.st_size, std::string(name), type == STT_GNU_IFUNC});
    });
    sort_out(tables->functions);

    for (const ElfSection& section : sections) {
      const std::uint64_t first = section.header.sh_addr;
      const std::optional<FileOffset> offset = offset_in(segments_, first);
      if (!section.executable() || !offset) continue;
      const FileOffset end = *offset + section.header.sh_size;
      Stretch open{*offset, 0, usual_kind(file_->machine)};
      const auto close_at = [&](FileOffset at) {
        if (at > open.start) tables->stretches.push_back({open.start, at - open.start, open.kind});
      };
      for (auto mark = marks.lower_bound(first);
           mark != marks.end() && mark->first - first < section.header.sh_size; ++mark) {
        if (mark->second == open.kind) continue;
        close_at(mark->first - first + *offset);
        open = {mark->first - first + *offset, 0, mark->second};
      }
      close_at(end);
    }
    std::ranges::sort(tables->stretches, {}, &Stretch::start);
    return tables;
  });
}

const std::vector<Named>& ElfContents::variables() const {
  return variables_.get([this] {
    auto variables = std::make_unique<std::vector<Named>>();
    const ElfHandle elf = fullest_file()->parse();
    const std::vector<ElfSection> sections = sections_of(elf.get());
    for_each_symbol(elf.get(), sections, [&](const GElf_Sym& symbol, std::string_view name) {
      const bool loaded =
          symbol.st_shndx < sections.size() && (sections[symbol.st_shndx].header.sh_flags & SHF_ALLOC) != 0;
      // A version can follow the name, as in "stderr@GLIBC_2.17".
      name = name.substr(0, name.find('@'));
      if (loaded && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size != 0 && !name.empty())
        variables->push_back({symbol.st_value, symbol.st_size, std::string(name)});
    });
    sort_out(*variables);
    // One that lies inside another would hide the rest of that.
    std::uint64_t end = 0;
    std::erase_if(*variables, [&end](const Named& variable) {
      if (variable.start < end) return true;
      end = variable.start + std::min(variable.size, ~variable.start);
      return false;
    });
    return variables;
  });
}

const std::vector<ElfContents::Extent>& ElfContents::image() const {
  return image_.get([this] {
    auto image = std::make_unique<std::vector<Extent>>();
    const ElfHandle elf = file_->parse();
    GElf_Phdr header{};
    for (int index = 0; gelf_getphdr(elf.get(), index, &header) != nullptr; ++index) {
      if (header.p_type == PT_LOAD) image->push_back({header.p_vaddr, header.p_memsz});
    }
    return image;
  });
}

bool ElfContents::has_dwarf() const {
  const ElfHandle elf = fullest_file()->parse();
  return std::ranges::any_of(sections_of(elf.get()), [](const ElfSection& section) {
    return section.name == ".debug_line" || section.name == ".zdebug_line";
  });
}

const Declarations& ElfContents::declarations() const {
  return declarations_.get([this] { return std::make_unique<Declarations>(fullest_file()); });
}

}  // namespace tracepipe
