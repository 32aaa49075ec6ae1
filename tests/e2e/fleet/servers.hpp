// ClickHouse on loopback: Debian's server, the embedded current engine, and stand-ins that fail.
#pragma once

#include <thread>

#include "base/descriptor.hpp"
#include "sinks/export/clickhouse/http_client.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/text.hpp"

#define SKIP_WITHOUT_CLICKHOUSE()                                                                       \
  SKIP_UNLESS(support::has_tool("clickhouse-server") || support::exists("/usr/sbin/clickhouse-server"), \
              "clickhouse-server is not installed")
#define SKIP_WITHOUT_CHDB()                                                                         \
  SKIP_UNLESS(std::getenv("TRACEPIPE_CHDB") != nullptr,                                             \
              support::has_tool("npm") ? "chdb is not installed; scripts/test-heavy.sh installs it" \
                                       : "chdb comes from npm, which is not installed")

namespace fleet_test {

using Request = tracepipe::clickhouse::HttpClient::Request;
using Response = tracepipe::clickhouse::HttpClient::Response;

// Stays bound, so that the kernel gives it to nobody else, not even while its server is down.
class Port {
 public:
  Port();

  [[nodiscard]] const std::string& port() const { return number_; }
  [[nodiscard]] std::string url(const std::string& database = "db") const {
    return "clickhouse:http://127.0.0.1:" + number_ + "/" + database;
  }
  [[nodiscard]] Response post(Request request) const;
  // The answer, without its last newline. It must succeed.
  std::string sql(const std::string& statement) const;

  // From here on the kernel takes connections, which nothing answers.
  void listen() const;

 protected:
  tracepipe::tpz::Descriptor socket_;

 private:
  std::string number_;
};

// See server.sh. Its files outlast a kill.
class Server : public Port {
 public:
  void start(const support::Strings& shard_ports = {});
  void kill() { child_.reset(); }

  support::TempDir folder;
  Port native;

 private:
  std::optional<support::Child> child_;
};

// Answers requests one at a time, on a thread. It hangs up on those that get no response.
class MockServer : public Port {
 public:
  using Answer = std::function<std::optional<Response>(Request request)>;

  explicit MockServer(Answer answer);
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer();

 private:
  std::thread thread_;
};

// Each is started once for all the tests, which use databases of their own.
[[nodiscard]] const Port& debian_server();
// The library that $TRACEPIPE_CHDB names, behind HTTP.
[[nodiscard]] const Port& current_engine();

}  // namespace fleet_test
