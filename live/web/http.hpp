// What the live routes see of HTTP. The server itself is in http_server.hpp.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "live/model/update.hpp"

namespace tracepipe {

struct HttpRequest {
  std::string method;
  std::string target;
  std::string host;
  std::string authorization;

  [[nodiscard]] std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
  [[nodiscard]] std::string_view query() const {
    return std::string_view(target).substr(std::min(path().size() + 1, target.size()));
  }
};

struct HttpResponse {
  unsigned status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

[[nodiscard]] HttpResponse too_many(std::size_t limit, std::string_view what);
[[nodiscard]] HttpResponse failure(const std::exception& error);
// `format` is "svg" or "pprof".
[[nodiscard]] HttpResponse download(std::string_view format, std::string contents);

// How long `bytes` take on the slowest link that the end of a capture waits for: 200 kbit/s.
[[nodiscard]] constexpr std::chrono::milliseconds time_on_slow_link(std::size_t bytes) {
  return std::chrono::milliseconds(bytes / 25);
}

// The way back to a client, which can be kept to answer later.
class HttpReply {
 public:
  virtual ~HttpReply() = default;
  virtual void send(HttpResponse response) = 0;
  [[nodiscard]] virtual bool client_gone() const = 0;
  // Has the handler's advance() called soon. This alone may be called by any thread.
  virtual void wake_server() {}
};

using HttpReplyPtr = std::shared_ptr<HttpReply>;

// One thread makes all the calls.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  virtual void handle(const HttpRequest& request, HttpReplyPtr reply, Instant now) = 0;
  // Called whenever the server is woken. False once there is nothing more to serve.
  virtual bool advance(Instant now) = 0;
};

}  // namespace tracepipe
