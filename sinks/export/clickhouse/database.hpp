// One database of a ClickHouse server, over HTTP.
#pragma once

#include <span>

#include "base/error.hpp"
#include "sinks/export/clickhouse/http_client.hpp"
#include "sinks/export/clickhouse/row_binary.hpp"

namespace tracepipe::clickhouse {

struct Url {
  Endpoint endpoint;
  std::string path;  // Under which a proxy serves it, with a slash at each end.
  std::string database;
  std::string credentials;  // USER:PASSWORD, or empty.

  // Without a file, the credentials are those of the environment. Throws an Error, which repeats no secret.
  [[nodiscard]] static Url parse(std::string_view url, const std::string& credentials_file);

  [[nodiscard]] std::string name() const;  // For messages.
};

// A string literal that holds exactly these bytes.
[[nodiscard]] std::string literal(std::string_view text);

// Failures throw an Error that names the server.
class Database {
 public:
  using EachRow = std::function<void(RowReader& row)>;

  Database(Url url, HttpClient::Waiting waiting);

  [[nodiscard]] const Url& url() const { return url_; }
  [[nodiscard]] std::string table(std::string_view name) const;  // As SQL.
  [[nodiscard]] std::uint64_t sent_bytes() const { return sent_bytes_; }

  void execute(const std::string& statement);
  // `each` must read all of its row.
  void select(const std::string& query, const EachRow& each);
  // One row for each of those `ids` that the table has: the id, and then these further columns.
  void look_up(std::string_view table_name, std::span<const std::uint64_t> ids, std::string_view columns,
               const EachRow& each);
  void insert(std::string_view table_name, std::string_view columns, const RowWriter& rows);

  // From now on, an insert into a Distributed table succeeds only once the shards have it.
  void wait_for_shards() { settings_ = "&insert_distributed_sync=1"; }

  [[nodiscard]] Error error(std::string_view cause) const;

 private:
  std::string post(const std::string& query, std::string body);
  [[nodiscard]] std::string refusal(const HttpClient::Response& response) const;

  Url url_;
  HttpClient client_;
  std::string settings_;
  std::uint64_t sent_bytes_ = 0;
};

}  // namespace tracepipe::clickhouse
