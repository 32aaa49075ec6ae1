#pragma once

#include <optional>

#include "live/web/access.hpp"
#include "live/web/query_pool.hpp"

namespace tracepipe {

// page/index.html with its style and scripts inside it, each marked with this nonce.
[[nodiscard]] std::string_view embedded_page();
inline constexpr std::string_view kNoncePlaceholder = "{nonce}";

// What a capture and `view` serve alike: refusals, the page, and its queries.
class PageRoutes {
 public:
  PageRoutes(AccessRules rules, std::optional<Archive> archive);

  // False if the request may be served, and is for another route.
  [[nodiscard]] bool handle(const HttpRequest& request, const HttpReplyPtr& reply);
  void advance();
  void close() { queries_.reset(); }

  // What the page is told of the archive: an object, or null.
  [[nodiscard]] std::string archive_json() const;

 private:
  AccessRules rules_;
  std::optional<QueryPool> queries_;
};

// The routes of `view`.
class StoredSite final : public HttpHandler {
 public:
  StoredSite(AccessRules rules, Archive archive) : routes_(std::move(rules), std::move(archive)) {}

  void handle(const HttpRequest& request, HttpReplyPtr reply, Instant now) override;
  bool advance(Instant now) override;
  // Ends the queries, which hold on to the server. Call it once that has stopped.
  void close() { routes_.close(); }

 private:
  PageRoutes routes_;
};

}  // namespace tracepipe
