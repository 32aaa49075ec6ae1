#pragma once

#include "base/error.hpp"
#include "cli/options.hpp"
#include "decode/model/sink.hpp"
#include "live/web/access.hpp"

namespace tracepipe {

class WebViewer;

// Where --listen binds, and who may ask. Throws an Error for options that do not go together.
struct Listening {
  explicit Listening(const Options& options);

  // Says where to point a browser.
  void announce(std::uint16_t port, const Options& options) const;

  ListenAddress address;
  AccessRules rules;
};

// A session's --listen. Without that option it does nothing.
class WebView {
 public:
  // Starts the server, and returns the sinks that feed it, which may not outlive this.
  [[nodiscard]] std::vector<std::unique_ptr<Sink>> start(const Options& options);
  // Tells the open pages how the session went, and returns once they know.
  void end(const std::vector<Error>& faults);

 private:
  std::shared_ptr<WebViewer> viewer_;
};

}  // namespace tracepipe
