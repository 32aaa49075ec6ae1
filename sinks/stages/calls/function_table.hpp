#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "base/hash.hpp"
#include "decode/model/run.hpp"

namespace tracepipe {

enum class CalleeId : std::uint32_t {};
inline constexpr CalleeId kNoCallee{~std::uint32_t{0}};

// An exception is timed like a call, of a function that stands for its kind.
[[nodiscard]] constexpr CalleeId function_for(ExceptionKind kind) { return CalleeId{raw(kind)}; }
[[nodiscard]] constexpr bool is_exception(CalleeId id) { return raw(id) <= raw(ExceptionKind::fault); }

struct CalledFunction {
  std::string name;    // Without a symbol, the address that the linker gave, as "0x4002d0".
  std::string binary;  // Its path.
};

// Numbers the functions that are wanted. One build's function has one number in all processes and inputs.
class FunctionTable {
 public:
  using Choice = std::function<bool(const BinaryPtr&, std::string_view name)>;

  // With `all`, exceptions and all functions are wanted, but `choice` still hears of each function.
  explicit FunctionTable(Choice choice, bool all = false);

  [[nodiscard]] bool wants_all() const { return all_; }
  [[nodiscard]] const CalledFunction& operator[](CalleeId id) const { return functions_[raw(id)]; }

  // The function that a call to this place enters; kNoCallee if it is not wanted.
  [[nodiscard]] CalleeId called_at(const BinaryPtr& binary, FileOffset offset);

 private:
  CalleeId add(const BinaryPtr& binary, FileOffset offset);

  Choice choice_;
  bool all_;
  std::deque<CalledFunction> functions_;
  WordMap<2, CalleeId> by_place_;  // By Binary::serial(), which a long run gives out without end.
  std::map<std::tuple<std::string, std::string, FileOffset>, CalleeId> by_build_;
};

// The name of the function that holds a place, or else the place's own address.
[[nodiscard]] std::string function_name_at(const Binary& binary, FileOffset offset);

}  // namespace tracepipe
