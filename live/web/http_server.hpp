#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "live/web/http.hpp"

namespace tracepipe {

struct HttpLimits {
  std::uint32_t request_bytes = 8192;
  std::size_t connections = 64;  // One more takes the place of the one that has been idle longest.
  std::chrono::milliseconds idle = std::chrono::seconds(30);  // To send a request, or to read an answer.
  // To read the last answers. Either time grows, up to 15-fold, by what an answer needs on a slow link.
  std::chrono::milliseconds farewell = std::chrono::seconds(1);
};

// Serves HTTP/1.1 on a thread of its own, which makes every call to the handler.
class HttpServer {
 public:
  // Throws an Error if the address cannot be bound. No HttpReply may outlive the server.
  HttpServer(const std::string& ip, std::uint16_t port, HttpHandler& handler, HttpLimits limits = {});
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  [[nodiscard]] std::uint16_t port() const;

  // Has the handler's advance() called soon. Any thread may call this, and it never waits for a client.
  void wake();

  // Returns once advance() has returned false and the last answers are out.
  void wait_until_done();
  // Cuts off whatever is under way, and calls the handler no more.
  void stop();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tracepipe
