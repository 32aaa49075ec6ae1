#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decode/model/binary.hpp"

namespace tracepipe {

// Where the user says that source files are.
struct SourcePlaces {
  std::vector<std::string> folders;  // Each may hold a file under any end of its path.
  std::vector<std::string> roots;    // Each mirrors the machine that built the program.
};

// Finds and reads the files that line tables name.
class SourceFiles {
 public:
  explicit SourceFiles(SourcePlaces places = {}) : places_(std::move(places)) {}

  // Its path on this machine.
  [[nodiscard]] std::optional<std::string> find(const std::string& file) const;
  // The same as absolute paths. Of the files that would end up at one, those keep it whose paths end most
  // alike.
  [[nodiscard]] std::map<std::string, std::optional<std::string>> find_each(
      const std::vector<std::string>& files) const;

  // Without its indentation. Nothing if the file was not found, or is shorter.
  [[nodiscard]] std::optional<std::string> text_of(const SourceLine& line);

 private:
  SourcePlaces places_;
  std::map<std::string, std::vector<std::string>> lines_;
};

}  // namespace tracepipe
