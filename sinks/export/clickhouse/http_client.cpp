#include "sinks/export/clickhouse/http_client.hpp"

// clang-format off
#include <utility>  // Boost 1.74 needs this first.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
// clang-format on

#include <openssl/evp.h>
#include <openssl/x509v3.h>

#include "base/byte_cursor.hpp"
#include "base/error.hpp"

namespace tracepipe::clickhouse {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Fault = boost::system::error_code;
using Message = http::request<http::string_body>;

// A blocking stream for Beast, made of asynchronous calls so that waiting can be given up.
// Each of those has one type of buffer and of handler, since every further one takes seconds to compile.
class HttpClient::Connection {
 public:
  Connection(const Endpoint& endpoint, const Waiting& waiting) : waiting_(waiting) {
    connect(endpoint);
    if (endpoint.secure) shake_hands(endpoint.host);
  }

  Response exchange(const Message& request) {
    constexpr std::uint64_t kMostAnswerBytes = std::uint64_t{1} << 30U;
    constexpr std::uint32_t kMostHeaderBytes = 1U << 20U;  // A server can report its progress there.
    Fault unsent;
    http::write(*this, request, unsent);
    // A server that refuses a request says why and hangs up, without reading the rest.
    http::response_parser<http::string_body> parser;
    parser.body_limit(kMostAnswerBytes);
    parser.header_limit(kMostHeaderBytes);
    boost::beast::flat_buffer buffer;
    buffer.reserve(kPieceBytes);
    Fault fault;
    http::read(*this, buffer, parser, fault);
    if (fault == http::error::body_limit) fail("the answer exceeds 1 GiB; ask for less time or fewer keys");
    if (fault == http::error::bad_version) fail("it does not speak HTTP; is that its HTTP port?");
    if (fault) fail("the connection broke: " + (unsent ? unsent : fault).message());
    reusable_ = !unsent && parser.keep_alive();
    used_ = Clock::now();
    return {parser.get().result_int(), std::move(parser.get().body())};
  }

  // Servers close idle connections after a few seconds.
  [[nodiscard]] bool is_fresh() const { return reusable_ && Clock::now() - used_ < std::chrono::seconds(1); }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, Fault& fault) {
    const asio::mutable_buffer room = *asio::buffer_sequence_begin(buffers);
    tls_ ? tls_->async_read_some(room, Done{this}) : socket_.async_read_some(room, Done{this});
    fault = wait();
    return moved_;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, Fault& fault) {
    const asio::const_buffer piece(piece_.data(), asio::buffer_copy(asio::buffer(piece_), buffers));
    tls_ ? tls_->async_write_some(piece, Done{this}) : socket_.async_write_some(piece, Done{this});
    fault = wait();
    return moved_;
  }

  // Beast requires these to be declared, and does not call them.
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers);
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers);

 private:
  using Clock = std::chrono::steady_clock;
  using Tcp = asio::ip::tcp;
  static constexpr std::size_t kPieceBytes = 65536;

  struct Done {
    Connection* connection;

    void operator()(Fault fault, std::size_t moved = 0) const {
      connection->outcome_ = fault;
      connection->moved_ = moved;
    }
  };

  [[noreturn]] static void fail(const std::string& cause) { throw Error(ExitStatus::system_failed, cause); }

  Fault wait() {
    constexpr std::chrono::milliseconds kTick{100};
    const Clock::time_point start = Clock::now();
    io_.restart();
    for (io_.run_for(kTick); !outcome_; io_.run_for(kTick)) waiting_(Clock::now() - start);
    return *std::exchange(outcome_, std::nullopt);
  }

  void connect(const Endpoint& endpoint) {
    Tcp::resolver resolver(io_);
    Tcp::resolver::results_type addresses;
    resolver.async_resolve(endpoint.host, endpoint.port, Tcp::resolver::numeric_service,
                           [&](Fault fault, Tcp::resolver::results_type found) {
                             outcome_ = fault;
                             addresses = std::move(found);
                           });
    Fault fault = wait();
    for (const auto& address : addresses) {
      socket_ = Tcp::socket(io_);
      socket_.async_connect(address.endpoint(), Done{this});
      if (fault = wait(); !fault) break;
    }
    if (fault) fail("cannot connect: " + fault.message());
    ::fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
    std::ignore = socket_.set_option(Tcp::no_delay(true), fault);
  }

  void shake_hands(std::string host) {
    asio::ssl::context context(asio::ssl::context::tls_client);
    SSL_CTX_set_default_verify_paths(context.native_handle());
    SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
    SSL* session = tls_.emplace(socket_, context).native_handle();
    SSL_set_verify(session, SSL_VERIFY_PEER, nullptr);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str()) != 1) {
      if (SSL_set1_host(session, host.c_str()) != 1) fail("that is no name for a certificate");
      SSL_ctrl(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data());
    }
    tls_->async_handshake(asio::ssl::stream_base::client, Done{this});
    const Fault fault = wait();
    if (const long verdict = SSL_get_verify_result(session); verdict != X509_V_OK) {
      fail(std::string("its certificate is not trusted: ") + X509_verify_cert_error_string(verdict) +
           ". SSL_CERT_FILE can name the file of a private authority");
    }
    if (fault) fail("TLS failed: " + fault.message() + "; is that its HTTPS port?");
  }

  const Waiting& waiting_;
  asio::io_context io_{1};
  Tcp::socket socket_{io_};
  std::optional<asio::ssl::stream<Tcp::socket&>> tls_;
  std::vector<char> piece_ = std::vector<char>(kPieceBytes);
  std::optional<Fault> outcome_;
  std::size_t moved_ = 0;
  bool reusable_ = false;
  Clock::time_point used_;
};

HttpClient::HttpClient(Endpoint endpoint, const std::string& credentials, Waiting waiting)
    : endpoint_(std::move(endpoint)), waiting_(std::move(waiting)) {
  if (credentials.empty()) return;
  std::vector<std::uint8_t> base64((credentials.size() * 2) + 4);
  base64.resize(static_cast<std::size_t>(
      EVP_EncodeBlock(base64.data(), as_bytes(credentials).data(), static_cast<int>(credentials.size()))));
  authorization_ = "Basic " + std::string(as_text(base64));
}

HttpClient::~HttpClient() = default;

HttpClient::Response HttpClient::post(Request request) {
  constexpr unsigned kHttp11 = 11;
  Message message(http::verb::post, request.target, kHttp11, std::move(request.body));
  message.set(http::field::host, endpoint_.authority());
  message.set(http::field::user_agent, "tracepipe");
  message.set(http::field::content_type, "application/octet-stream");
  if (request.gzipped) message.set(http::field::content_encoding, "gzip");
  if (!authorization_.empty()) message.set(http::field::authorization, authorization_);
  message.prepare_payload();

  // One that fails is not kept.
  std::unique_ptr connection = std::move(connection_);
  try {
    if (!connection || !connection->is_fresh())
      connection = std::make_unique<Connection>(endpoint_, waiting_);
    Response response = connection->exchange(message);
    if (response.status == raw(http::status::ok)) connection_ = std::move(connection);
    return response;
  } catch (const boost::system::system_error& error) {
    throw Error(ExitStatus::system_failed, error.what());
  }
}

}  // namespace tracepipe::clickhouse
