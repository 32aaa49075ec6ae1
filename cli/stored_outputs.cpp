#include "cli/outputs.hpp"

namespace tracepipe {

std::unique_ptr<Sink> make_stored_output(const OutputSpec& /*output*/, const Options& /*options*/) {
  return nullptr;
}

}  // namespace tracepipe
