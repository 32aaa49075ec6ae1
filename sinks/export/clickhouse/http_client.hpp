#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

namespace tracepipe::clickhouse {

struct Endpoint {
  bool secure = false;
  std::string host;  // Without the brackets of an IPv6 address.
  std::string port;

  [[nodiscard]] std::string authority() const {
    return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + port;
  }
};

// Posts to one server, over a connection that it keeps for requests in quick succession.
class HttpClient {
 public:
  // Called ten times a second while the server is silent. It ends the request by throwing an Error.
  using Waiting = std::function<void(std::chrono::nanoseconds silent_for)>;

  struct Request {
    std::string target;
    std::string body;
    bool gzipped = false;
  };
  struct Response {
    unsigned status = 0;
    std::string body;
  };

  // `credentials` are USER:PASSWORD, or empty.
  HttpClient(Endpoint endpoint, const std::string& credentials, Waiting waiting);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Throws an Error with just the cause if there is no whole answer.
  [[nodiscard]] Response post(Request request);

 private:
  class Connection;

  Endpoint endpoint_;
  std::string authorization_;
  Waiting waiting_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace tracepipe::clickhouse
