#pragma once

#include <functional>

#include "decode/binaries/declarations.hpp"
#include "decode/binaries/elf_file.hpp"
#include "decode/binaries/lazy.hpp"

namespace tracepipe {

// What the bytes of an executable section are.
enum class CodeKind : std::uint8_t { a64, a32, t32, x86_64, data, unknown };

// All that an ELF file holds, where a Binary answers for one place in the code. Each table is loaded on
// first use. Any thread may ask. Addresses are the linker's.
class ElfContents {
 public:
  struct Stretch {
    FileOffset start = 0;
    std::uint64_t size = 0;
    CodeKind kind = CodeKind::unknown;
  };

  struct Named {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    std::string name;       // As the linker knows it, so perhaps mangled.
    bool resolver = false;  // Of an IFUNC: it only tells the loader which function is to have its name.
  };

  struct Extent {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
  };

  // `segments` say where the code is in the Binary. `find_debug` gives the split-off debug file, or null.
  ElfContents(ElfFilePtr file, std::vector<LoadSegment> segments, std::function<ElfFilePtr()> find_debug);

  // These three are sorted by their starts.
  [[nodiscard]] const std::vector<Stretch>& code() const { return code_tables().stretches; }
  [[nodiscard]] const std::vector<Named>& functions() const { return code_tables().functions; }  // By offset.
  [[nodiscard]] const std::vector<Named>& variables() const;  // By address.

  // The memory that the loader gives it, with .bss.
  [[nodiscard]] const std::vector<Extent>& image() const;

  [[nodiscard]] const std::vector<LoadSegment>& segments() const { return segments_; }
  [[nodiscard]] bool has_dwarf() const;
  [[nodiscard]] const Declarations& declarations() const;

 private:
  struct CodeTables {
    std::vector<Stretch> stretches;
    std::vector<Named> functions;
  };

  [[nodiscard]] const CodeTables& code_tables() const;
  // The debug file if there is one, else the file itself.
  [[nodiscard]] const ElfFilePtr& fullest_file() const;

  ElfFilePtr file_;
  std::vector<LoadSegment> segments_;
  std::function<ElfFilePtr()> find_debug_;
  Lazy<ElfFilePtr> fullest_file_;
  Lazy<CodeTables> code_;
  Lazy<std::vector<Named>> variables_;
  Lazy<std::vector<Extent>> image_;
  Lazy<Declarations> declarations_;
};

}  // namespace tracepipe
