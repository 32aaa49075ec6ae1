#pragma once

#include <map>
#include <set>
#include <string>

#include "base/names.hpp"
#include "decode/model/binary.hpp"

namespace tracepipe {

// A function's name as a user typed it, and what there is to say if no call matches it.
class FunctionSearch {
 public:
  // The name can be mangled, have parameters, or have `*` in it. It takes in the compiler's copies, such as
  // "f.isra.0", but not the parts of a function, "f.part.0" and "f.cold".
  explicit FunctionSearch(std::string typed);

  [[nodiscard]] const std::string& typed() const { return typed_; }
  [[nodiscard]] bool matches(std::string_view name) const;

  // The same, for a function that was called or ran.
  [[nodiscard]] bool offer(const BinaryPtr& binary, std::string_view name);
  [[nodiscard]] bool has_matched() const { return has_matched_; }
  [[nodiscard]] bool has_binaries() const { return !binaries_.empty(); }

  // A warning if the function that matched is not the one that does the work; else nothing.
  [[nodiscard]] const std::string& caveat() const { return caveat_; }

  struct Absence {
    bool exists = false;  // A binary that ran has the function, which was not called.
    std::string text;
  };
  // Reads every symbol of the binaries that ran.
  [[nodiscard]] Absence explain_absence() const;

 private:
  void look_up_in(const Binary& binary, std::string_view name);

  std::string typed_;
  std::string pattern_;
  NearestNames nearest_;  // Of those that were offered.
  std::set<std::string, std::less<>> aliases_;
  std::string caveat_;
  bool has_matched_ = false;
  std::map<std::string, BinaryPtr> binaries_;  // By path; only until a match.
};

}  // namespace tracepipe
