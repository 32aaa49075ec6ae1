#include "decode/binaries/demangle.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

// Otherwise it declares basename() anew, and differently from the C library.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace tracepipe {
namespace {

// The demangler keeps its work on the stack, in proportion to the name.
constexpr std::size_t kLongestMangledName = 4096;

// Empty if `mangled` is not a whole, valid name.
std::string in_full(std::string_view mangled) {
  char* text = abi::__cxa_demangle(std::string(mangled).c_str(), nullptr, nullptr, nullptr);
  if (text == nullptr) return {};
  std::string result = text;
  std::free(text);
  return result;
}

void strip_qualifiers(std::string& name) {
  for (const std::string_view qualifier : {" &&", " &", " restrict", " volatile", " const"}) {
    if (name.ends_with(qualifier)) name.resize(name.size() - qualifier.size());
  }
}

// Empty unless it is in one of Rust's two schemes. The older is C++'s, with escapes and a hash at the end.
std::string as_rust(std::string_view name) {
  char* text = rust_demangle(std::string(name.substr(0, name.find(".llvm."))).c_str(), DMGL_NO_OPTS);
  if (text == nullptr) return {};
  std::string result = text;
  std::free(text);
  return result;
}

// A mangled function is its name followed by its types, and the name alone is a valid mangling too.
// Finding that prefix is safer than cutting up the text, in which < > ( ) also spell operators.
std::string without_types(std::string_view mangled, const std::string& full) {
  const bool nested = mangled.starts_with("_ZN");
  for (std::size_t length = 4; length < mangled.size(); ++length) {
    if (nested && mangled[length - 1] != 'E') continue;
    if (mangled[length] == 'I' || mangled[length] == 'B') continue;  // Template arguments or a tag follow.
    std::string name = in_full(mangled.substr(0, length));
    strip_qualifiers(name);
    if (!name.empty() && full.find(name + '(') != std::string::npos) return name;
  }
  return full;
}

}  // namespace

std::string demangle(std::string_view name) {
  if (!(name.starts_with("_Z") || name.starts_with("_R")) || name.size() > kLongestMangledName)
    return std::string(name);
  const std::size_t ending = std::min(name.find('@'), name.size());
  std::string_view mangled = name.substr(0, ending);
  std::string result = as_rust(mangled);
  if (!result.empty()) return result.append(name.substr(ending));
  result = in_full(mangled);
  if (result.empty() || result.ends_with(']')) {
    // The compiler's copies of a function, such as ".cold" and ".isra.0", go by its name.
    mangled = mangled.substr(
        0, mangled.rfind("E.llvm.") == std::string_view::npos ? mangled.find('.') : mangled.rfind(".llvm."));
    result = in_full(mangled);
  }
  if (result.empty()) return std::string(name);
  // A thunk or a clone is described in words, and keeps the parameters of its function.
  const bool special = mangled.starts_with("_ZT") || mangled.starts_with("_ZG");
  if (!special && result.find('(') != std::string::npos) result = without_types(mangled, result);
  return result.append(name.substr(ending));
}

std::string_view without_copy_suffix(std::string_view name) {
  for (const std::string_view suffix : {".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".__uniq.", "@@"})
    name = name.substr(0, name.find(suffix));
  return name;
}

std::string_view without_part_suffix(std::string_view name) {
  return name.substr(0, std::min(name.find(".cold"), name.find(".part.")));
}

}  // namespace tracepipe
