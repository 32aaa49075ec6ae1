#include "cli/outputs.hpp"

namespace tracepipe {

std::vector<std::unique_ptr<Sink>> make_live_views(const Options& /*options*/,
                                                   const std::function<void()>& /*quit*/) {
  return {};
}

}  // namespace tracepipe
