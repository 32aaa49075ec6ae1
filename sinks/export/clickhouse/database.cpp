#include "sinks/export/clickhouse/database.hpp"

#include <fmt/core.h>

#include <fstream>

#include "base/gzip.hpp"
#include "base/names.hpp"
#include "base/printable.hpp"

namespace tracepipe::clickhouse {
namespace {

constexpr std::string_view kHowToLogIn =
    "set CLICKHOUSE_USER and CLICKHOUSE_PASSWORD, or give --credentials a file that holds USER:PASSWORD";

bool is_plain(char letter, std::string_view also) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || also.find(letter) != std::string_view::npos;
}

bool is_all_plain(std::string_view text, std::string_view also) {
  return std::ranges::all_of(text, [also](char letter) { return is_plain(letter, also); });
}

// Every other byte is spelled as `prefix` and two hex digits.
std::string escaped(std::string_view text, std::string_view also, std::string_view prefix) {
  std::string result;
  for (const char letter : text) {
    if (is_plain(letter, also)) {
      result += letter;
    } else {
      result += fmt::format("{}{:02X}", prefix, static_cast<std::uint8_t>(letter));
    }
  }
  return result;
}

std::string read_credentials(const std::string& file) {
  if (file.empty()) {
    const char* user = std::getenv("CLICKHOUSE_USER");
    const char* password = std::getenv("CLICKHOUSE_PASSWORD");
    if (user == nullptr && password == nullptr) return {};
    return fmt::format("{}:{}", user != nullptr && *user != '\0' ? user : "default",
                       password != nullptr ? password : "");
  }
  // The name is left out, as it may be the password itself.
  std::ifstream in(file);
  if (!in) throw os_error("cannot read the file that --credentials names", errno, ExitStatus::bad_usage);
  std::array<char, 4096> buffer{};
  in.getline(buffer.data(), buffer.size());
  std::string_view line = buffer.data();
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (!in || line.find(':') == std::string_view::npos)
    throw Error(ExitStatus::bad_usage, "the first line of " + file + " must be USER:PASSWORD");
  return std::string(line);
}

std::optional<Endpoint> parse_endpoint(std::string_view text, bool secure) {
  const bool bracketed = text.starts_with('[');
  const std::size_t end = std::min(text.find(bracketed ? ']' : ':'), text.size());
  if (bracketed && end == text.size()) return std::nullopt;
  const std::string_view host = bracketed ? text.substr(1, end - 1) : text.substr(0, end);
  text.remove_prefix(bracketed ? end + 1 : end);
  std::uint16_t port = secure ? 8443 : 8123;
  if (!text.empty()) {
    const auto [stop, fault] = std::from_chars(text.data() + 1, text.data() + text.size(), port);
    if (text.front() != ':' || fault != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  }
  if (host.empty() || port == 0 || !is_all_plain(host, "-._:%")) return std::nullopt;
  return Endpoint{secure, std::string(host), std::to_string(port)};
}

}  // namespace

Url Url::parse(std::string_view url, const std::string& credentials_file) {
  if (url.find_first_of("@?#") != std::string_view::npos) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("a ClickHouse URL takes no user, password or parameters, since others can see a "
                            "command line; name a database as in http://HOST:8123/DATABASE, and {}",
                            kHowToLogIn));
  }
  const auto refuse = [](std::string_view fault) {
    return Error(
        ExitStatus::bad_usage,
        fmt::format("the ClickHouse URL {}; give it as clickhouse:http://HOST:8123/DATABASE", fault));
  };
  if (url.starts_with("//")) url.remove_prefix(2);
  std::string scheme = "http";
  if (const std::size_t end = url.find("://"); end != std::string_view::npos) {
    scheme = lower_case(url.substr(0, end));
    url.remove_prefix(end + 3);
  }
  if (scheme != "http" && scheme != "https") throw refuse("must start with http:// or https://");
  while (url.ends_with('/')) url.remove_suffix(1);
  const std::size_t slash = std::min(url.find('/'), url.size());
  const std::optional endpoint = parse_endpoint(url.substr(0, slash), scheme == "https");
  if (!endpoint) throw refuse("has no valid host and port");
  const std::string_view path = slash == url.size() ? "/tracepipe" : url.substr(slash);
  const std::size_t name = path.rfind('/') + 1;
  if (!is_all_plain(path.substr(name), "_-") || !is_all_plain(path, "_-./~%"))
    throw refuse("may have only letters, digits, _ and - in the name of its database");
  return {*endpoint, std::string(path.substr(0, name)), std::string(path.substr(name)),
          read_credentials(credentials_file)};
}

std::string Url::name() const {
  return fmt::format("http{}://{}{}{}", endpoint.secure ? "s" : "", endpoint.authority(), path, database);
}

std::string literal(std::string_view text) { return "'" + escaped(text, "_-./%", "\\x") + "'"; }

Database::Database(Url url, HttpClient::Waiting waiting)
    : url_(std::move(url)), client_(url_.endpoint, url_.credentials, std::move(waiting)) {}

std::string Database::table(std::string_view name) const {
  return fmt::format("`{}`.{}", url_.database, name);
}

Error Database::error(std::string_view cause) const {
  return {ExitStatus::system_failed, fmt::format("ClickHouse at {}: {}", url_.name(), cause)};
}

std::string Database::refusal(const HttpClient::Response& response) const {
  constexpr std::size_t kMostShown = 400;
  const std::string& body = response.body;
  // Those for an unknown user, and for a wrong or missing password.
  const auto has_code = [&body](int code) { return body.starts_with(fmt::format("Code: {}", code)); };
  if (response.status == 401 || std::ranges::any_of(std::array{192, 193, 194, 516}, has_code))
    return fmt::format("it refused the user or the password; {}", kHowToLogIn);
  if (!body.starts_with("Code: ")) {
    // A proxy's page can repeat the request's headers.
    return fmt::format("the answer has HTTP status {} and is not ClickHouse's; is that its HTTP address?",
                       response.status);
  }
  const auto message_at = [&body](std::size_t start) {
    return body.substr(start, std::min(body.find('\n', start), body.find(", e.what() =", start)) - start);
  };
  std::string text = message_at(0);
  // The lines that follow name the shard.
  if (const std::size_t cause = body.find("Code: ", 1); has_code(279) && cause != std::string::npos)
    text = "a shard does not answer: " + message_at(cause);
  const std::string password = url_.credentials.substr(url_.credentials.find(':') + 1);
  for (std::size_t at = 0; !password.empty() && (at = text.find(password, at)) != std::string::npos; at += 3)
    text.replace(at, password.size(), "***");
  return printable(text.substr(0, kMostShown));
}

// Rows go in the body, and then the query goes in the address.
std::string Database::post(const std::string& query, std::string body) {
  // Otherwise a query that fails halfway has status 200, and its error among the rows.
  HttpClient::Request request{url_.path + "?wait_end_of_query=1" + settings_, gzipped(std::move(body)), true};
  if (!query.empty()) request.target += "&query=" + escaped(query, "_-.,", "%");
  const std::size_t size = request.target.size() + request.body.size();
  HttpClient::Response response;
  try {
    response = client_.post(std::move(request));
  } catch (const Error& cause) {
    throw error(cause.what());
  }
  sent_bytes_ += size;
  if (response.status != 200 || (!query.empty() && !response.body.empty())) throw error(refusal(response));
  return std::move(response.body);
}

void Database::execute(const std::string& statement) { post({}, statement); }

void Database::select(const std::string& query, const EachRow& each) {
  const std::string answer = post({}, query + " FORMAT RowBinary");
  RowReader rows(answer);
  while (!rows.empty()) each(rows);
  if (!rows.ok())
    throw error("the answer makes no sense; is that its HTTP address, and are the tables intact?");
}

void Database::look_up(std::string_view table_name, std::span<const std::uint64_t> ids,
                       std::string_view columns, const EachRow& each) {
  constexpr std::size_t kMostIds = 8000;  // A query may have 256 KiB.
  while (!ids.empty()) {
    const std::span some = ids.first(std::min(ids.size(), kMostIds));
    ids = ids.subspan(some.size());
    std::string list;
    for (const std::uint64_t id : some) list += (list.empty() ? "" : ",") + std::to_string(id);
    select(fmt::format("SELECT id{}{} FROM {} WHERE id IN ({}) LIMIT 1 BY id", columns.empty() ? "" : ", ",
                       columns, table(table_name), list),
           each);
  }
}

void Database::insert(std::string_view table_name, std::string_view columns, const RowWriter& rows) {
  if (!rows.bytes().empty())
    post(fmt::format("INSERT INTO {} ({}) FORMAT RowBinary", table(table_name), columns), rows.bytes());
}

}  // namespace tracepipe::clickhouse
