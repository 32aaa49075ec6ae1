#include "live/web/http_server.hpp"

#include <fmt/core.h>

// clang-format off
#include <utility>  // Boost 1.74 needs this first.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
// clang-format on

#include <atomic>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/gzip.hpp"
#include "base/names.hpp"
#include "base/quiet_thread.hpp"

namespace tracepipe {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Clock = std::chrono::steady_clock;
using Failure = boost::system::error_code;
// A named executor compiles much faster than Asio's polymorphic one.
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Acceptor = asio::basic_socket_acceptor<asio::ip::tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

constexpr std::size_t kLeastCompressed = 1024;

bool takes_gzip(std::string_view accepted) {
  return std::ranges::any_of(split_list(lower_case(accepted)), [](const std::string& coding) {
    const std::size_t weight = coding.find("q=");
    return coding.starts_with("gzip") &&
           (weight == std::string::npos || coding.find_first_of("123456789", weight) != std::string::npos);
  });
}

// Reads a request, waits for the handler's answer, writes it, and starts again.
class Connection final : public HttpReply, public std::enable_shared_from_this<Connection> {
 public:
  enum class State : std::uint8_t { reading, handling, writing, draining, closed };

  Connection(Socket socket, HttpHandler& handler, const HttpLimits& limits, std::function<void()> wake)
      : socket_(std::move(socket)),
        handler_(handler),
        limits_(limits),
        wake_(std::move(wake)),
        buffer_(limits.request_bytes) {}

  void read_request() {
    enter(State::reading);
    parser_.emplace();
    parser_->header_limit(limits_.request_bytes);
    http::async_read_header(
        socket_, buffer_, *parser_,
        [self = shared_from_this()](Failure failure, std::size_t) { self->on_request(failure); });
  }

  void send(HttpResponse answer) override {
    if (state_ != State::handling) return;
    enter(State::writing);
    response_ = {};
    response_.result(answer.status);
    response_.set(http::field::content_type, answer.content_type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : answer.headers) response_.set(name, value);
    if (takes_gzip_ && answer.body.size() >= kLeastCompressed &&
        answer.content_type != "application/octet-stream") {
      answer.body = gzipped(std::move(answer.body));
      response_.set(http::field::content_encoding, "gzip");
    }
    response_.keep_alive(keep_alive_);
    response_.content_length(answer.body.size());
    if (!head_only_) response_.body() = std::move(answer.body);
    http::async_write(socket_, response_, [self = shared_from_this()](Failure failure, std::size_t) {
      self->on_written(failure);
    });
  }

  [[nodiscard]] bool client_gone() const override { return state_ == State::closed; }
  void wake_server() override { wake_(); }
  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] Instant since() const { return since_; }

  // `usual`, and more while it writes a long answer.
  [[nodiscard]] std::chrono::milliseconds patience(std::chrono::milliseconds usual) const {
    return std::min(usual + time_on_slow_link(response_.body().size()), 15 * usual);
  }

  void close() {
    enter(State::closed);
    Failure ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
  }

  // A client that has hung up should not keep its place while its answer is being prepared.
  void close_if_abandoned() {
    char byte = 0;
    const ssize_t got = recv(socket_.native_handle(), &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) close();
  }

 private:
  void enter(State state) {
    state_ = state;
    since_ = Clock::now();
  }

  void on_request(Failure failure) {
    if (state_ == State::closed) return;
    enter(State::handling);
    keep_alive_ = head_only_ = false;
    if (failure == http::error::header_limit || failure == http::error::buffer_overflow) {
      return send(
          {.status = 431, .body = fmt::format("A request has at most {} bytes.\n", limits_.request_bytes)});
    }
    if (failure == http::error::body_limit || (!failure && !parser_->is_done())) {
      return send({.status = 413, .body = "No request here takes a body.\n"});
    }
    if (failure == http::error::end_of_stream) return close();
    const auto& request = parser_->get();
    if (failure || request.count(http::field::host) > 1) {
      return send({.status = 400, .body = "That is no valid HTTP request.\n"});
    }
    keep_alive_ = request.keep_alive();
    head_only_ = request.method() == http::verb::head;
    takes_gzip_ = takes_gzip(std::string(request[http::field::accept_encoding]));
    try {
      handler_.handle({.method = std::string(request.method_string()),
                       .target = std::string(request.target()),
                       .host = std::string(request[http::field::host]),
                       .authorization = std::string(request[http::field::authorization])},
                      shared_from_this(), Clock::now());
    } catch (const std::exception& error) {
      send(tracepipe::failure(error));
    }
  }

  void on_written(Failure failure) {
    response_ = {};
    if (failure || state_ == State::closed) return close();
    if (keep_alive_) return read_request();
    // Closing with bytes unread would reset the connection, and the client might never see the answer.
    enter(State::draining);
    shutdown(socket_.native_handle(), SHUT_WR);
    drain();
  }

  void drain() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(buffer_.max_size()),
                            [self = shared_from_this()](Failure failure, std::size_t size) {
                              constexpr std::size_t kMostDrained = std::size_t{1} << 20U;
                              self->drained_ += size;
                              if (failure || self->drained_ > kMostDrained) return self->close();
                              self->drain();
                            });
  }

  Socket socket_;
  HttpHandler& handler_;
  HttpLimits limits_;
  std::function<void()> wake_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::empty_body>> parser_;
  http::response<http::string_body> response_;
  State state_ = State::reading;
  Instant since_;
  std::size_t drained_ = 0;
  bool keep_alive_ = false;
  bool head_only_ = false;
  bool takes_gzip_ = false;
};

}  // namespace

class HttpServer::Impl {
 public:
  Impl(const std::string& ip, std::uint16_t port, HttpHandler& handler, HttpLimits limits)
      : handler_(handler), limits_(limits) {
    try {
      const asio::ip::tcp::endpoint endpoint(asio::ip::make_address(ip), port);
      acceptor_.open(endpoint.protocol());
      acceptor_.set_option(Acceptor::reuse_address(true));
      acceptor_.bind(endpoint);
      acceptor_.listen();
      port_ = acceptor_.local_endpoint().port();
    } catch (const boost::system::system_error& error) {
      throw Error(ExitStatus::system_failed,
                  fmt::format("cannot listen on port {} of {}: {}; give --listen another port or address",
                              port, ip, error.code().message()));
    }
    accept();
    tick();
    thread_ = start_quiet_thread([this] { run(); });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() { stop(); }

  void stop() {
    context_.stop();
    wait_until_done();
    for (const auto& connection : connections_) connection->close();
  }

  [[nodiscard]] std::uint16_t port() const { return port_; }

  void wake() {
    if (woken_.exchange(true)) return;
    asio::post(context_, [this] {
      woken_ = false;
      advance();
    });
  }

  void wait_until_done() {
    if (thread_.joinable()) thread_.join();
  }

 private:
  using State = Connection::State;

  // Nothing that goes wrong here may end the capture. It is not known whose work failed, so each request
  // that waits is ended.
  void run() {
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (const std::exception&) {
        for (const auto& connection : connections_) {
          if (connection->state() == State::handling) connection->close();
        }
      }
    }
  }

  void accept() {
    accepting_ = true;
    acceptor_.async_accept([this](Failure failure, Socket socket) {
      accepting_ = false;
      if (failure) return;  // As when out of descriptors: the next tick tries again.
      if (make_room()) {
        connections_.push_back(
            std::make_shared<Connection>(std::move(socket), handler_, limits_, [this] { wake(); }));
        connections_.back()->read_request();
      }
      accept();
    });
  }

  // Clients that say nothing or read nothing must not lock out the others.
  bool make_room() {
    std::erase_if(connections_, [](const auto& connection) { return connection->client_gone(); });
    if (connections_.size() < limits_.connections) return true;
    Connection* idlest = nullptr;
    for (const auto& connection : connections_) {
      if (connection->state() == State::handling) continue;
      if (idlest == nullptr || connection->since() < idlest->since()) idlest = connection.get();
    }
    if (idlest != nullptr) idlest->close();
    return idlest != nullptr;
  }

  void tick() {
    timer_.expires_after(std::chrono::milliseconds(done_at_ ? 10 : 250));
    timer_.async_wait([this](Failure failure) {
      if (failure) return;
      tick();
      if (!accepting_) accept();
      advance();
    });
  }

  void advance() {
    const Instant now = Clock::now();
    for (const auto& connection : connections_) {
      if (connection->state() == State::handling) {
        connection->close_if_abandoned();
      } else if (now - connection->since() > connection->patience(limits_.idle)) {
        connection->close();
      }
    }
    if (!done_at_ && !handler_.advance(now)) {
      done_at_ = Clock::now();
      tick();
    }
    if (!done_at_) return;
    const bool writing = std::ranges::any_of(connections_, [&](const auto& connection) {
      return connection->state() == State::writing &&
             now - *done_at_ <= connection->patience(limits_.farewell);
    });
    if (!writing) context_.stop();
  }

  HttpHandler& handler_;
  HttpLimits limits_;
  asio::io_context context_{1};
  Acceptor acceptor_{context_.get_executor()};
  Timer timer_{context_.get_executor()};
  std::vector<std::shared_ptr<Connection>> connections_;
  std::uint16_t port_ = 0;
  bool accepting_ = false;
  std::optional<Instant> done_at_;
  std::atomic<bool> woken_ = false;
  std::thread thread_;
};

HttpServer::HttpServer(const std::string& ip, std::uint16_t port, HttpHandler& handler, HttpLimits limits)
    : impl_(std::make_unique<Impl>(ip, port, handler, limits)) {}
HttpServer::~HttpServer() = default;

std::uint16_t HttpServer::port() const { return impl_->port(); }
void HttpServer::stop() { impl_->stop(); }
void HttpServer::wake() { impl_->wake(); }
void HttpServer::wait_until_done() { impl_->wait_until_done(); }

}  // namespace tracepipe
