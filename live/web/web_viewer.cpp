#include "live/web/web_viewer.hpp"

namespace tracepipe {

class WebViewer::Inlet final : public Viewer {
 public:
  explicit Inlet(WebViewer& owner) : owner_(owner) {}

  [[nodiscard]] bool ready() const override { return owner_.mailbox_.has_room(); }
  [[nodiscard]] bool demands() const override { return owner_.collecting_.load(std::memory_order_relaxed); }

  void show(Update update) override {
    if (update.last) {
      owner_.last_ = std::move(update);
    } else {
      owner_.mailbox_.post(std::move(update));
      owner_.server_.wake();
    }
  }

 private:
  WebViewer& owner_;
};

WebViewer::WebViewer(const ListenAddress& address, AccessRules rules, const Grouping& grouping,
                     std::optional<Archive> archive)
    : site_(std::in_place, std::move(rules), grouping, std::chrono::steady_clock::now(), std::move(archive)),
      server_(address.ip, address.port, *this) {}

WebViewer::~WebViewer() {
  server_.stop();
  site_.reset();
}

std::unique_ptr<Viewer> WebViewer::inlet() { return std::make_unique<Inlet>(*this); }

void WebViewer::end(std::string failure) {
  if (!last_.last) {
    const auto nothing = std::make_shared<const Profile>();
    last_ = {.at = std::chrono::steady_clock::now(), .profile = nothing, .details = nothing, .last = true};
  }
  last_.failure = std::move(failure);
  mailbox_.post(std::move(last_));
  server_.wake();
  server_.wait_until_done();
}

void WebViewer::handle(const HttpRequest& request, HttpReplyPtr reply, Instant now) {
  take_updates();
  site_->handle(request, std::move(reply), now);
  collecting_ = site_->is_collecting_profiles();
}

bool WebViewer::advance(Instant now) {
  take_updates();
  const bool serving = site_->advance(now);
  collecting_ = site_->is_collecting_profiles();
  return serving;
}

void WebViewer::take_updates() {
  while (const auto update = mailbox_.take()) site_->add(*update);
}

}  // namespace tracepipe
