#include "live/web/page_routes.hpp"

#include <fmt/format.h>

#include <random>

#include "base/quoting.hpp"

namespace tracepipe {
namespace {

// The policy lets the page run its own scripts only, and load nothing from elsewhere.
void put_page_in(HttpResponse& response) {
  std::random_device random;
  const std::string nonce = fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  response.content_type = "text/html; charset=utf-8";
  response.body = embedded_page();
  for (std::size_t at = 0; (at = response.body.find(kNoncePlaceholder, at)) != std::string::npos;) {
    response.body.replace(at, kNoncePlaceholder.size(), nonce);
  }
  response.headers.emplace_back(
      "Content-Security-Policy",
      fmt::format("default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
                  "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
                  nonce));
}

}  // namespace

PageRoutes::PageRoutes(AccessRules rules, std::optional<Archive> archive) : rules_(std::move(rules)) {
  if (archive) queries_.emplace(std::move(*archive));
}

bool PageRoutes::handle(const HttpRequest& request, const HttpReplyPtr& reply) {
  if (auto refusal = rules_.refusal(request)) {
    // A browser cannot send a token to get the page. The page itself holds no data, and asks for one.
    if (refusal->status == 401 && request.path() == "/") put_page_in(*refusal);
    reply->send(std::move(*refusal));
  } else if (request.method != "GET" && request.method != "HEAD") {
    reply->send(
        {.status = 405, .body = "Only GET and HEAD are served.\n", .headers = {{"Allow", "GET, HEAD"}}});
  } else if (request.path() == "/") {
    HttpResponse response;
    put_page_in(response);
    reply->send(std::move(response));
  } else if (request.path() == "/internal/query" && queries_) {
    queries_->ask(request.query(), reply);
  } else {
    return false;
  }
  return true;
}

void PageRoutes::advance() {
  if (queries_) queries_->advance();
}

std::string PageRoutes::archive_json() const {
  if (!queries_) return "null";
  const Archive& archive = queries_->archive();
  return JsonList::object()
      .add("name", json_string(archive.name))
      .add("grows", fmt::to_string(archive.grows))
      .text();
}

void StoredSite::handle(const HttpRequest& request, HttpReplyPtr reply, Instant /*now*/) {
  if (routes_.handle(request, reply)) return;
  if (request.path() != "/internal/page-state")
    return reply->send({.status = 404, .body = "Not found. `tracepipe view` serves only the page, at /.\n"});
  reply->send(
      {.content_type = "application/json",
       .body = JsonList::object().add("archive", routes_.archive_json()).add("capture", "null").text()});
}

bool StoredSite::advance(Instant /*now*/) {
  routes_.advance();
  return true;
}

}  // namespace tracepipe
