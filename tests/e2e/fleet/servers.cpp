#include "tests/e2e/fleet/servers.hpp"

#include <dlfcn.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "base/error.hpp"
#include "tests/support/checked_run.hpp"

namespace fleet_test {
namespace {

using namespace support;
using tracepipe::tpz::Descriptor;

// tracepipe's requests all have a Content-Length.
std::optional<Request> read_request(const Descriptor& connection) {
  std::string bytes;
  std::string piece(65536, '\0');
  for (ssize_t count = 0; (count = ::read(connection.get(), piece.data(), piece.size())) > 0;) {
    bytes.append(piece, 0, static_cast<std::size_t>(count));
    const std::size_t end = bytes.find("\r\n\r\n");
    if (end == std::string::npos) continue;
    const std::string head = bytes.substr(0, end);
    if (bytes.size() - end - 4 == std::stoull(head.substr(head.find("Content-Length:") + 15)))
      return Request{words_of(head).at(1), bytes.substr(end + 4), contains(head, "Content-Encoding: gzip")};
  }
  return std::nullopt;
}

std::string query_in(const std::string& target) {
  std::string query;
  for (std::size_t at = std::min(target.find("&query="), target.size()) + 7; at < target.size(); ++at) {
    const bool escaped = target[at] == '%';
    query += escaped ? static_cast<char>(std::stoi(target.substr(at + 1, 2), nullptr, 16)) : target[at];
    at += escaped ? 2 : 0;
  }
  return query;
}

// chdb has no HTTP of its own, and takes an insert's rows from a file.
class Chdb {
 public:
  explicit Chdb(const TempDir& folder)
      : folder_(folder), library_(::dlopen(std::getenv("TRACEPIPE_CHDB"), RTLD_NOW)) {
    REQUIRE(library_ != nullptr);
    call<void>("chdb_set_signal_handlers_enabled", 0);
    const std::string path = "--path=" + folder_ / "data";
    std::array arguments{"clickhouse", path.c_str()};
    connection_ = call<void**>("chdb_connect", 2, arguments.data());
    REQUIRE(connection_ != nullptr);
  }

  Response answer(const Request& request) {
    std::string query = query_in(request.target);
    const std::string body =
        request.gzipped ? run({"gzip", "-d"}, synth::view_of(request.body)).out : request.body;
    if (query.empty()) {
      query = body;
    } else {
      query.insert(query.rfind(" FORMAT "), " FROM INFILE '" + folder_.write("rows", body) + "'");
    }
    void* result = call<void*>("chdb_query", *connection_, query.c_str(),
                               query.ends_with("RowBinary") ? "RowBinary" : "TabSeparated");
    const char* error = call<const char*>("chdb_result_error", result);
    Response response{500, error != nullptr ? error : ""};
    if (error == nullptr) {
      response.status = 200;
      if (const auto size = call<std::size_t>("chdb_result_length", result); size != 0)
        response.body.assign(call<const char*>("chdb_result_buffer", result), size);
    }
    call<void>("chdb_destroy_query_result", result);
    return response;
  }

 private:
  template <class Result, class... Arguments>
  Result call(const char* name, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(library_, name))(arguments...);
  }

  const TempDir& folder_;
  void* library_;
  void** connection_ = nullptr;
};

void serve(const Descriptor& socket, const MockServer::Answer& answer) {
  while (const Descriptor connection{::accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    const std::optional request = read_request(connection);
    const std::optional response = request ? answer(*request) : std::nullopt;
    if (!response) continue;
    const std::string bytes =
        "HTTP/1.1 " + std::to_string(response->status) +
        " Mock\r\nConnection: close\r\nContent-Length: " + std::to_string(response->body.size()) +
        "\r\n\r\n" + response->body;
    ::send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
}

// In a process of its own that is killed, as chdb can crash the one that it is in when that exits.
class ChdbServer : public Port {
 public:
  ChdbServer() {
    listen();
    process_ = ::fork();
    REQUIRE(process_ >= 0);
    if (process_ == 0) serve_until_killed();
    socket_ = Descriptor();
  }
  ChdbServer(const ChdbServer&) = delete;
  ChdbServer& operator=(const ChdbServer&) = delete;
  ~ChdbServer() {
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

 private:
  [[noreturn]] void serve_until_killed() {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      Chdb engine(folder_);
      serve(socket_, [&](const Request& request) { return engine.answer(request); });
    } catch (...) {
      ::_exit(1);
    }
    ::_exit(0);
  }

  TempDir folder_;
  pid_t process_ = 0;
};

}  // namespace

Port::Port() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const int yes = 1;
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  REQUIRE(::bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(::getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
  number_ = std::to_string(ntohs(address.sin_port));
}

void Port::listen() const { REQUIRE(::listen(socket_.get(), 16) == 0); }

Response Port::post(Request request) const {
  const auto waiting = [](std::chrono::nanoseconds silent_for) {
    if (silent_for > kPatience) throw tracepipe::Error(tracepipe::ExitStatus::system_failed, "no answer");
  };
  return tracepipe::clickhouse::HttpClient({.host = "127.0.0.1", .port = number_}, "", waiting)
      .post(std::move(request));
}

std::string Port::sql(const std::string& statement) const {
  Response response = post({"/", statement});
  INFO(statement << '\n' << response.body);
  REQUIRE(response.status == 200);
  if (response.body.ends_with('\n')) response.body.pop_back();
  return response.body;
}

void Server::start(const Strings& shard_ports) {
  Command command{in_source("tests/e2e/fleet/server.sh"), folder.path(), port(), native.port()};
  command.insert(command.end(), shard_ports.begin(), shard_ports.end());
  child_.emplace(command);
  const std::string scheme = exists(folder / "server.pem") ? "https" : "http";
  const bool up = eventually([&] {
    return !child_->running() ||
           run({"curl", "-sk", "--noproxy", "*", scheme + "://127.0.0.1:" + port() + "/ping"}).out == "Ok.\n";
  });
  INFO(child_->err());
  REQUIRE((up && child_->running()));
}

MockServer::MockServer(Answer answer) {
  listen();
  thread_ = std::thread([this, answer = std::move(answer)] { serve(socket_, answer); });
}

MockServer::~MockServer() {
  ::shutdown(socket_.get(), SHUT_RDWR);
  thread_.join();
}

const Port& debian_server() {
  static const std::unique_ptr<Server> server = [] {
    auto started = std::make_unique<Server>();
    started->start();
    return started;
  }();
  return *server;
}

const Port& current_engine() {
  static const ChdbServer server;
  return server;
}

}  // namespace fleet_test
