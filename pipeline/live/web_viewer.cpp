#include "pipeline/live/web_viewer.hpp"

namespace tracepipe {

WebViewer::WebViewer(const ListenAddress& address, AccessRules rules, const Grouping& grouping,
                     HttpLimits limits)
    : site_(std::in_place, std::move(rules), grouping, std::chrono::steady_clock::now()),
      server_(address.ip, address.port, *this, limits) {}

WebViewer::~WebViewer() {
  server_.stop();
  site_.reset();
}

void WebViewer::show(Update update) {
  const bool last = update.last;
  mailbox_.post(std::move(update));
  server_.wake();
  if (last) server_.wait_until_done();
}

void WebViewer::handle(const HttpRequest& request, HttpReplyPtr reply, Instant now) {
  take_updates();
  site_->handle(request, std::move(reply), now);
}

bool WebViewer::advance(Instant now) {
  take_updates();
  return site_->advance(now);
}

void WebViewer::take_updates() {
  while (const auto update = mailbox_.take()) site_->add(*update);
}

}  // namespace tracepipe
