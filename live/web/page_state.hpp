#pragma once

#include <string>

#include "live/model/rolling_profile.hpp"
#include "live/model/vitals.hpp"
#include "live/web/http.hpp"

namespace tracepipe {

// What the built-in page shows.
class PageState {
 public:
  explicit PageState(std::uint32_t stack_depth);

  void add(const Update& update);

  // The `Capture` of page/types.js.
  [[nodiscard]] std::string to_json(Scope scope, std::uint64_t sequence) const;
  // The same counts as a download(). Throws an Error if there are none.
  [[nodiscard]] HttpResponse file(std::string_view format, Scope scope, std::string_view event) const;

 private:
  Vitals vitals_;
  RollingProfile functions_;
  RollingProfile stacks_;
};

}  // namespace tracepipe
