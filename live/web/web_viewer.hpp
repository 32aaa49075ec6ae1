#pragma once

#include "live/model/mailbox.hpp"
#include "live/web/http_server.hpp"
#include "live/web/site.hpp"

namespace tracepipe {

// --listen: serves a LiveSite from the moment it is made until its clients know of the end().
class WebViewer final : private HttpHandler {
 public:
  // Throws an Error if the address cannot be bound.
  WebViewer(const ListenAddress& address, AccessRules rules, const Grouping& grouping,
            std::optional<Archive> archive);
  ~WebViewer() override;

  [[nodiscard]] std::uint16_t port() const { return server_.port(); }

  // For the feed. It may not outlive this.
  [[nodiscard]] std::unique_ptr<Viewer> inlet();
  // Passes the last update on, with what went wrong if anything did, and waits for the last answers.
  void end(std::string failure);

 private:
  class Inlet;

  void handle(const HttpRequest& request, HttpReplyPtr reply, Instant now) override;
  bool advance(Instant now) override;
  void take_updates();

  Mailbox mailbox_;
  Update last_;  // An input that is no recording gives none, and this stays empty.
  std::atomic<bool> collecting_ = false;
  std::optional<LiveSite> site_;
  HttpServer server_;  // Last, as its thread uses the others.
};

}  // namespace tracepipe
